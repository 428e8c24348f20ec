"""Text scope, which runs the base model's own `generate` on the hidden text."""
