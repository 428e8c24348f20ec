"""The state of a request while it is being hidden. Each step of `hiding` fills in more of it."""

from dataclasses import dataclass, field

from dice_hf.text.aligned import Aligned
from dice_hf.text.finding.mentions import Mention
from dice_hf.text.finding.words import Word, words_in
from dice_hf.text.people import People
from dice_hf.text.shapes import IDENTIFIER, KEY, Piece
from dice_hf.text.tagging import Finding, Tag
from dice_hf.text.units import Passage


@dataclass(eq=False)
class WorkingText:
    """One string of a request, with what has been found in it so far."""

    piece: Piece
    """The string as the user wrote it, and where it sits in the request."""
    view: Aligned
    """The cleaned string, aligned with the original."""
    passage: Passage
    """The cleaned string, cut into units. Every index below is that of one of these units."""
    protected: set[int]
    """The units that must stay as they are."""
    tags: dict[int, Tag] = field(default_factory=dict)
    """What the detector said of each unit. It starts with the terms in `hide_terms`."""
    topics: dict[tuple[int, int], bool] = field(default_factory=dict)
    """Whether a mention's placeholder was read as a topic, by the mention's first and last unit."""
    listed_names: dict[int, Finding] = field(default_factory=dict)
    """What the detector finds in each name from `hide` when it reads it alone, by the name's first unit."""
    words: list[Word] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    """The mentions that will be hidden."""
    kept: list[Mention] = field(default_factory=list)
    """The mentions that stay, as topics or because the request's purpose needs them."""

    @property
    def needs_tagging(self) -> bool:
        """Whether the detector reads this string."""
        # A JSON key such as "max" or "ruby" has no context, so it is hidden only if it is a known name.
        is_identifier = self.piece.kind == KEY and IDENTIFIER.fullmatch(self.piece.text)
        return len(self.protected) < len(self.passage.units) and not is_identifier

    def tagged_words(self) -> list[Word]:
        return words_in(self.passage.units, self.tags, self.protected)


@dataclass(eq=False)
class WorkingRequest:
    """The strings of one prompt or chat, which share their people and their stand-ins."""

    texts: list[WorkingText]
    people: People
    """The people whom the user listed. Linking adds everyone else who is named."""
    purpose: str
