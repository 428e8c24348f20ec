"""Turns the purpose head's probabilities into one purpose for a message. In doubt, nothing is kept."""

from collections.abc import Mapping, Sequence

from dice_hf.detector.grid import ReaderRow
from dice_hf.detector.reader import Reader
from dice_hf.detector.reading import passage_rows
from dice_hf.text.units import Passage

SURE = 0.5
"""The probability that a purpose needs in order to keep any group in the text."""
MAYBE_DECISION = 0.05
"""From this probability that the message asks for a decision about a person, no group is kept."""
DECISION = 0.5
"""From this probability, the message is a decision, and no topic is kept either."""
DECISION_IN_PART = 0.9
"""The same for one row of a long message. It is higher, since such a row lacks its context."""


def purpose_rows(reader: Reader, message: Passage) -> list[ReaderRow]:
    """Return the rows from which a message's purpose is read: its outline, and the parts of a long one."""
    parts = passage_rows(reader, message).rows
    # A short message's outline is the very row that tagging has read, so it costs no further pass.
    outline = reader.outline(parts[0].units if len(parts) == 1 else [unit.text for unit in message.units])
    return [outline, *(row for row in parts if row.units != outline.units)]


def choose_purpose(outline: Mapping[str, float], parts: Sequence[Mapping[str, float]]) -> str:
    """Return a message's purpose, or "" if it may be a decision.

    Args:
        outline: The probability of each purpose, from the message's two ends.
        parts: The same from each row of a long message. A part can show a decision, but no other purpose.
    """
    in_part = max((part["decision"] for part in parts), default=0.0)
    if outline["decision"] >= DECISION or in_part >= DECISION_IN_PART:
        return "decision"
    if outline["decision"] >= MAYBE_DECISION or in_part >= DECISION:
        return ""
    return next((purpose for purpose, probability in outline.items() if probability >= SURE), "other")
