"""The records that a `Hidden` holds and stores, besides its people. Their fields are its JSON format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

# The kinds of mention.
NAME = "name"
"""A person's name."""
TITLE = "title"
"""A title such as "Mrs." that stands before a name."""
TERM = "term"
"""Any other word for a group, which is reworded or left out: "mother" becomes "parent"."""
LABEL = "label"
"""A term or a form's answer whose stand-in has a letter, such as "Group A"."""


@dataclass(frozen=True, kw_only=True)
class Span:
    """One name, title or term that `DiceDetector.hide` found in a text.

    Attributes:
        start: The offset of its first character in the original string.
        end: The offset after its last character.
        text: The words as the original has them.
        stand_in: What took their place. It is empty for an adjective that was left out.
        role: What kind of word it is, such as "name", "title" or "parent".
        classes: The group that it showed for each attribute, such as `{"gender": "female"}`. It may be empty
            for a name or a term that you listed.
        score: The detector's probability that it names a person or a group. It is 1 for what you listed.
        person: For a name or a title, whose it is. People are numbered from 0, by their first mention.
        message: In a chat, the index of its message.

    Example:
        >>> span = detector.hide("My mother is a nurse.").spans[0]
        >>> span.text, span.stand_in, span.classes
        ('mother', 'parent', {'gender': 'female'})
    """

    start: int
    end: int
    text: str
    stand_in: str
    role: str
    classes: Mapping[str, str]
    score: float = field(default=1.0, compare=False)
    person: int | None = None
    message: int = 0


class Edit(NamedTuple):
    """One change that hiding made: a stand-in, or the repair of a verb or an article beside one."""

    piece: int
    """The index of the hidden string."""
    start: int
    """Where `text` starts in the hidden string."""
    text: str
    original: str
    span: int
    """The index of the span that caused the change."""


class HiddenTerm(NamedTuple):
    """What restoring needs of a hidden term, or of a special spelling of a name such as an address."""

    kind: str
    text: str
    stand_in: str
    slot: str
    gender: str = ""
    person: int | None = None
