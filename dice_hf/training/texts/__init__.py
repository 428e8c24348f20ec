"""Whole documents whose names and group words are known: generated ones, and public labelled text."""
