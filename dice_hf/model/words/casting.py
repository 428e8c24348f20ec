"""Casts the people of a text that is still growing. Its last few words are read again at each token."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dice_hf.text.cast import Cast, Part
from dice_hf.text.people import Person
from dice_hf.text.units import RIGHT, Finding, Unit, words_in

BEHIND = 6
AHEAD = 1 + RIGHT + 7
"""A part is settled once this many units follow it: the next two words, and all that decides if they move."""


class Casting(NamedTuple):
    """Never changed, so that beams can share one."""

    cast: Cast
    settled: int = 0
    """The cast has read the units before this one."""


class Update(NamedTuple):
    casting: Casting
    parts: list[Part]
    """All that start at or after the unit that was settled before."""
    people: tuple[Person, ...]
    labels: tuple[tuple[str, str], ...]
    """Without the word being written, which may yet turn into a name that is known."""


def advance(
    casting: Casting, units: Sequence[Unit], first: int, findings: Mapping[int, Finding], fixed: set[int]
) -> Update:
    """`units` are those from number `first` to the text's end, and reach `BEHIND` the settled ones."""
    words, end = words_in(units, findings, fixed, first), first + len(units)
    start = sum(word.unit < casting.settled for word in words)
    cast, horizon = casting.cast.copy(), max(casting.settled, end - AHEAD)
    parts, start = cast.read(words, start, sum(word.unit < horizon for word in words))
    settled = Casting(cast, min(horizon, words[start].unit) if start < len(words) else horizon)

    cast = cast.copy()
    closed, start = cast.read(words, start, sum(word.unit < end - 1 for word in words))
    people, labels = tuple(cast.people.all.values()), tuple(cast.labels.items())
    return Update(settled, parts + closed + cast.read(words, start)[0], people, labels)
