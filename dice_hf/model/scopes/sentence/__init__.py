"""Sentence scope: one latent for the prompt, as key/value slots."""
