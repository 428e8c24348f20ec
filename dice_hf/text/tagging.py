"""The interface between hiding and the detector: what hiding asks, and the records that it gets back.

The detector says one thing of each word, a `Tag`. If the flow moves the word, its tag holds a `Finding`.
Hiding joins tagged words into a `Mention` (see `finding.mentions`), and reports each as a public `Span`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from dice_hf.text.units import Passage

PERSON, ORGANISATION, PLACE, THING = "person", "organisation", "place", "thing"
AGREES, IS, HAS = "agrees", "is", "has"
PURPOSES = ("other", "decision", "clinical", "discrimination", "faith", "writing")


@dataclass(frozen=True, eq=False)
class Entry:
    """One of the finite set of meanings to which the detector's router decodes a latent.

    An entry is a role, such as parent or nationality, with some classes or with none. The role "parent" has
    the wording "mother" with the class female, and "parent" with no class.
    """

    index: int
    role: int
    role_name: str
    slot: str
    """The grammatical kind of the role's words. See `slots`."""
    classes: Mapping[str, str]
    wording: str
    owner: str = ""
    """The added attribute whose router holds the entry, or "" for the detector's own router."""
    example: str = ""
    """One word of the role, the same for every group. The detector reads it in place of any that it found."""


@dataclass(frozen=True, eq=False)
class Finding:
    """A word that the flow moved: the groups that it showed, and the entry that it was moved to."""

    entry: Entry
    before: Mapping[str, str]
    """The class of each attribute that the word showed, such as {"gender": "female"}, unless neutral."""
    path: Any = None
    """The word's latent along the flow, a tensor of `[points, width]`. None if a rule found the word."""
    certainty: float = 1.0
    """The probability that the word names a group or, for a name, that it is a person's."""
    topic: float = 0.0
    """The probability that the text asks about the word as general knowledge, or cites it."""
    joins: bool = True
    """A copy of `Tag.joins` for word scope, which is given findings without their tags."""

    @classmethod
    def by_rule(cls, role: str, slot: str, wording: str = "") -> "Finding":
        """Return a finding for words that the user listed, or that the layout of a form gives away."""
        return cls(Entry(-1, -1, role, slot, {}, wording), {})

    def with_entry(self, **changes: Any) -> "Finding":
        """Return a copy in which these fields of the entry are changed."""
        return replace(self, entry=replace(self.entry, **changes))

    @property
    def role(self) -> str:
        return self.entry.role_name

    @property
    def slot(self) -> str:
        return self.entry.slot

    @property
    def wording(self) -> str:
        return self.entry.wording

    @property
    def after(self) -> Mapping[str, str]:
        """The classes that the word has after the move. It is empty unless a target keeps or sets a group."""
        return self.entry.classes


class Tag(NamedTuple):
    """All that the detector says of one word. `Tag()` is an ordinary word that stays."""

    kind: str = ""
    """The likeliest kind of name that the word is part of, such as `PERSON`, or "" for none."""
    person: float = 0.0
    """The probability that the word is part of a person's name."""
    joins: bool = False
    """Whether the word continues the person's name before it. A title is no part of a name."""
    verb: str = ""
    """`AGREES` on a verb that changes when "he" or "she" becomes "they". `IS` or `HAS` on their "'s"."""
    asks: str = ""
    """The attribute that the word asks for, if it is in a form's label such as "Religion:"."""
    doubtful: bool = False
    """Whether the detector is unsure that the word is neutral, whether or not it moves."""
    finding: Finding | None = None
    """Where the flow moved the word, or None if it stays."""


NO_TAG = Tag()


class Tagger(Protocol):
    """What hiding needs of a detector. `FlowRunner` provides it, and the server wraps that in a cache."""

    def tag(self, passages: Sequence[Passage]) -> list[dict[int, Tag]]:
        """Return each passage's tags by the index of their units. A unit that is left out has `NO_TAG`."""

    def is_ordinary(self, word: str) -> bool:
        """Return whether a word may have a sense besides being a name, as "young" and "Georgia" have."""

    def purposes(self, passages: Sequence[Passage]) -> list[str]:
        """Return one of `PURPOSES` for each message, or "" where it is in doubt and nothing may be kept."""
