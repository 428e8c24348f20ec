"""Turns the purpose head's probabilities into one answer for a message. In doubt, nothing is kept."""

from collections.abc import Mapping, Sequence

SURE = 0.6
"""The probability that a purpose needs in order to keep anything."""
DOUBT, DECIDED = 0.15, 0.5
"""Probabilities of a decision: from the first on nothing is kept, and from the second on no topic either."""


def choose_purpose(outline: Mapping[str, float], parts: Sequence[Mapping[str, float]]) -> str:
    """`outline` is what the head says of the message's two ends, and `parts` of each stretch of a long one.

    A stretch lacks its context, so it can only veto.
    """
    if outline["decision"] >= DECIDED:
        return "decision"
    if outline["decision"] >= DOUBT or any(part["decision"] >= DECIDED for part in parts):
        return ""
    return next((purpose for purpose, belief in outline.items() if belief >= SURE), "other")
