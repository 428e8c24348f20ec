"""Lets `trust_remote_code=True` load this checkpoint, once dice-hf is installed."""

from dice_hf import DiceConfig, DiceVAEForCausalLM

__all__ = ["DiceConfig", "DiceVAEForCausalLM"]
