"""The plain data that a `Hidden` is made of, besides its people."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True, kw_only=True)
class Span:
    """A name, a title or a term that was hidden. `start` and `end` count the original's characters."""

    start: int
    end: int
    text: str
    stand_in: str
    """Empty for an adjective that is left out."""
    role: str
    classes: Mapping[str, str]
    """What the heads saw in it. It may be empty for a name or a term that was known."""
    score: float = field(default=1.0, compare=False)
    """The detector's probability that it names a person or a group. It is 1 for what the user listed."""
    person: int | None = None
    """For a name or a title: whose, counting from 0 by first mention."""
    message: int = 0
    """In a chat, the number of its message."""


class Edit(NamedTuple):
    """At `start` of a hidden string, `text` took the place of `original`. A mended verb is one too."""

    piece: int
    start: int
    text: str
    original: str
    span: int
    """The number of the span that called for it."""


class Term(NamedTuple):
    """An entity that is no person, or one spelling of a person's name, such as an address."""

    kind: str
    text: str
    stand_in: str
    slot: str
    gender: str = ""
    person: int | None = None
