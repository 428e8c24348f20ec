"""Trains a detector on whole documents, for `dice-hf train-detector`. No language model takes part."""
