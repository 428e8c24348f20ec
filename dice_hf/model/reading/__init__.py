"""Reads a decoder's tokens as words, one token at a time, and corrects references to hidden words."""
