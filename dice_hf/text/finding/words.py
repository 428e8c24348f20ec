"""The words of a text, each with the marks around it and with what the tagger says of it."""

import re
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from dice_hf.text.tagging import Tag
from dice_hf.text.units import Finding, Unit

NO_TAG = Tag()
_OPENS = re.compile(r"(?:[.!?]\s|\n)\W{0,2}$")


class Word(NamedTuple):
    """`before` and `after` hold all that stands between it and its neighbour on that side."""

    unit: int
    text: str
    before: str
    after: str
    finding: Finding | None = None
    free: bool = True
    """False where it is protected."""
    tag: Tag = NO_TAG

    def has_slot(self, *slots: str) -> bool:
        return self.finding is not None and self.finding.slot in slots

    @property
    def opens_sentence(self) -> bool:
        return not self.unit or _OPENS.search(self.before[-4:]) is not None


def words_in(
    units: Sequence[Unit],
    findings: Mapping[int, Finding],
    tags: Mapping[int, Tag],
    fixed: Container[int],
    first: int = 0,
) -> list[Word]:
    """Return the words among `units`, which are numbered from `first`. A special token is a line break."""
    found = []
    between: list[list[str]] = [[]]
    for number, unit in enumerate(units, first):
        if unit.is_word or number in findings:
            letters = unit.text.removeprefix(" ")
            between[-1].append(unit.text[: -len(letters)])
            between.append([])
            found.append((number, letters))
        else:
            between[-1].append(unit.text or "\n")
    gaps = list(map("".join, between))
    return [
        Word(unit, text, gaps[n], gaps[n + 1], findings.get(unit), unit not in fixed, tags.get(unit, NO_TAG))
        for n, (unit, text) in enumerate(found)
    ]
