"""Stores checkpoints, detectors and heads, loads them, and shares them on the Hugging Face Hub."""
