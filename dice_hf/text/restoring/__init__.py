"""Puts the original words back into a model's reply. `restorer.Restorer` is the entry point."""
