"""Feeds a decoder embeddings with DICE's own positions and masks, and checks that it handles them."""
