"""What hiding asks of a detector, and the form of its answers."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from dice_hf.text.units import Finding, Passage

PERSON, ORGANISATION, PLACE, THING = "person", "organisation", "place", "thing"
AGREES, IS, HAS = "agrees", "is", "has"
PURPOSES = ("other", "decision", "clinical", "discrimination", "faith", "writing")


class Tag(NamedTuple):
    """What the tagger says of a unit, whether or not it moves."""

    kind: str = ""
    """The likeliest kind of name that it is part of, or "" for none."""
    person: float = 0.0
    """The probability that it is part of a person's name."""
    joins: bool = False
    """Whether it continues the person's name of the word before it. A title is no part of a name."""
    verb: str = ""
    """`AGREES` on a verb that changes when "he" or "she" becomes "they". `IS` or `HAS` on their "'s"."""
    asks: str = ""
    """The attribute that it asks for, as part of a form's label."""


class Tags(NamedTuple):
    """What the tagger says of a passage, by the units' numbers."""

    findings: dict[int, Finding]
    doubts: set[int]
    """The units that it is not sure to be neutral, whether or not they move."""
    tags: dict[int, Tag]
    """Only those that differ from `Tag()`."""


class Tagger(Protocol):
    """What hiding needs of a detector."""

    def tag(self, passages: Sequence[Passage]) -> list[Tags]: ...

    def is_ordinary(self, word: str) -> bool:
        """Whether a word may have a sense besides being a name, as "young" and "Georgia" have."""

    def purposes(self, passages: Sequence[Passage]) -> list[str]:
        """For each message, one of `PURPOSES`, or "" where it is in doubt and nothing may be kept."""
