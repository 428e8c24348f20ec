"""Trains sentence scope: first the paper's VAE, then its heads, and then a distillation from word scope."""
