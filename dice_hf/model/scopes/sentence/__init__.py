"""Sentence scope, which gives the decoder one latent for the prompt, as extra keys and values."""
