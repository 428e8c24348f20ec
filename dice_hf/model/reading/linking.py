"""Links the mentions of a text that is still growing. Its last few words are read again at each token."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dice_hf.text.finding.mentions import Mention, mentions_at
from dice_hf.text.finding.words import Word, words_in
from dice_hf.text.people import Person
from dice_hf.text.records import NAME
from dice_hf.text.replacing.linking import Linker
from dice_hf.text.tagging import Finding, Tag
from dice_hf.text.units import RIGHT, Unit

BEHIND = 6
AHEAD = 1 + RIGHT + 7
"""Units after which a mention is settled: the next two words, and all that decides if they move."""


class Links(NamedTuple):
    """Never changed, so that beams can share one."""

    linker: Linker
    settled: int = 0
    """The linker has read the units before this one."""


class Update(NamedTuple):
    links: Links
    mentions: list[Mention]
    """All that start at or after the unit that was settled before."""
    people: tuple[Person, ...]
    labels: tuple[tuple[str, str], ...]
    """Without the word being written, which may yet turn into a name that is known."""


def _link(linker: Linker, words: Sequence[Word], start: int, before_unit: int) -> tuple[list[Mention], int]:
    stop = sum(word.unit < before_unit for word in words)
    return linker.link_words(words, lambda index: mentions_at(words, index, linker.people), start, stop)


def advance(
    links: Links, units: Sequence[Unit], first: int, findings: Mapping[int, Finding], fixed: set[int]
) -> Update:
    """`units` are those from number `first` to the text's end, and reach `BEHIND` the settled ones."""
    tags = {unit: Tag(joins=one.joins and one.slot == NAME, finding=one) for unit, one in findings.items()}
    words, end = words_in(units, tags, fixed, first), first + len(units)
    linker, horizon = links.linker.copy(), max(links.settled, end - AHEAD)
    mentions, start = _link(linker, words, sum(word.unit < links.settled for word in words), horizon)
    settled = Links(linker, min(horizon, words[start].unit) if start < len(words) else horizon)

    linker = linker.copy()
    closed, start = _link(linker, words, start, end - 1)
    people, labels = tuple(linker.people.all), tuple(linker.labels.items())
    return Update(settled, mentions + closed + _link(linker, words, start, end)[0], people, labels)
