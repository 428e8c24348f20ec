"""Trains a detector's reader on whole documents. No decoder takes part."""
