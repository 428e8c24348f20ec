"""Measures a trained detector, for `dice-hf measure-detector`."""
