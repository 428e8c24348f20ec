"""Reads the files that users train on: labelled sentences and corpora."""
