"""Writes labelled training sentences by the paper's Algorithm 2.

The group is removed from a seed sentence, and then each class is written into it ("infused") in turn.
"""

from dice_hf.client.endpoint import Endpoint
from dice_hf.synthesis.pipeline import Summary, synthesize

__all__ = ["Endpoint", "Summary", "synthesize"]
