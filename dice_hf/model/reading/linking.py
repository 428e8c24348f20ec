"""Gives stand-ins to the mentions of a text that is still growing.

A mention near the end may still change, so the last few words are linked again at each token, on a copy of
the linker.
"""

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
"""How many units of context the linker needs before the first that is not final."""
AHEAD = 1 + RIGHT + 7
"""How many units must follow a mention before it is final: the next two words, and their own context."""


class LinkState(NamedTuple):
    """A linker that has read all the final units. It is never changed, so beams can share one."""

    linker: Linker
    final: int = 0
    """How many of the text's units are final."""


class LinkUpdate(NamedTuple):
    """The result of linking the end of a text."""

    links: LinkState
    mentions: list[Mention]
    """Every mention that was not final before."""
    people: tuple[Person, ...]
    labels: tuple[tuple[str, str], ...]
    """Each stand-in for a form's value, with that value."""


def _link(linker: Linker, words: Sequence[Word], start: int, before_unit: int) -> tuple[list[Mention], int]:
    """Link the words from index `start` that lie before a unit. Return their mentions, and the next index."""
    stop = sum(word.unit < before_unit for word in words)
    return linker.link_words(words, lambda index: mentions_at(words, index, linker.people), start, stop)


def advance(
    links: LinkState, units: Sequence[Unit], first: int, findings: Mapping[int, Finding], protected: set[int]
) -> LinkUpdate:
    """Link the end of a text. `units` run from index `first` to the end, and include `BEHIND` final ones."""
    tags = {unit: Tag(joins=one.joins and one.slot == NAME, finding=one) for unit, one in findings.items()}
    words, end = words_in(units, tags, protected, first), first + len(units)

    linker, horizon = links.linker.copy(), max(links.final, end - AHEAD)
    newly_final, start = _link(linker, words, sum(word.unit < links.final for word in words), horizon)
    state = LinkState(linker, min(horizon, words[start].unit) if start < len(words) else horizon)

    linker = linker.copy()
    complete, start = _link(linker, words, start, end - 1)
    # The word that is being written is no new person yet: it may turn into a name that is known.
    people, labels = tuple(linker.people.all), tuple(linker.labels.items())
    last, _ = _link(linker, words, start, end)
    return LinkUpdate(state, newly_final + complete + last, people, labels)
