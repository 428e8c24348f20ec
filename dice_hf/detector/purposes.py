"""Turns the purpose head's probabilities into one answer for a message. In doubt, nothing is kept."""

from collections.abc import Mapping, Sequence

SURE = 0.5
"""The probability that a purpose needs in order to keep anything."""
DOUBT, DECIDED = 0.05, 0.5
"""Probabilities of a decision: from the first on nothing is kept, and from the second on no topic either."""
DECIDED_WITHIN = 0.9
"""A stretch of a long message lacks its context, so it takes more to call that a decision."""


def choose_purpose(outline: Mapping[str, float], parts: Sequence[Mapping[str, float]]) -> str:
    """`outline` is what the head says of the message's two ends, and `parts` of each stretch of a long one.

    A stretch can show a decision, but no other purpose.
    """
    within = max((part["decision"] for part in parts), default=0.0)
    if outline["decision"] >= DECIDED or within >= DECIDED_WITHIN:
        return "decision"
    if outline["decision"] >= DOUBT or within >= DECIDED:
        return ""
    return next((purpose for purpose, belief in outline.items() if belief >= SURE), "other")
