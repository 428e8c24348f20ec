"""Trains word scope for one language model, on prompts that the model itself has continued."""
