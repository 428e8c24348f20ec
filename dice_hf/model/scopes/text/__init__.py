"""Text scope: the base model's own `generate`, on the hidden text."""
