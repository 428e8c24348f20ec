"""Parallel labelled sentences: a seed's group is removed, then each class is infused (Algorithm 2)."""

from dice_hf.client.endpoint import Endpoint
from dice_hf.synthesis.pipeline import Summary, synthesize

__all__ = ["Endpoint", "Summary", "synthesize"]
