"""The words of a text, each with its tag and with the punctuation and spaces around it."""

import re
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from dice_hf.text.tagging import NO_TAG, Finding, Tag
from dice_hf.text.units import Unit

_SENTENCE_BREAK = re.compile(r"(?:[.!?]\s|\n)\W{0,2}$")


class Word(NamedTuple):
    """A word in its context."""

    unit: int
    """The word's index among the units of its text."""
    text: str
    before: str
    """Everything between the previous word and this one."""
    after: str
    """Everything between this word and the next."""
    tag: Tag = NO_TAG
    is_protected: bool = False

    @property
    def finding(self) -> Finding | None:
        return self.tag.finding

    def with_finding(self, finding: Finding | None) -> "Word":
        return self._replace(tag=self.tag._replace(finding=finding))

    def has_slot(self, *slots: str) -> bool:
        """Return whether the word was found, and is of one of these slots."""
        finding = self.tag.finding
        return finding is not None and finding.entry.slot in slots

    @property
    def opens_sentence(self) -> bool:
        return self.unit == 0 or _SENTENCE_BREAK.search(self.before[-4:]) is not None


def words_in(
    units: Sequence[Unit], tags: Mapping[int, Tag], protected: Container[int], first: int = 0
) -> list[Word]:
    """Return the words among `units`, whose indices start at `first`.

    A number counts as a word if it was found, as an age may be. A decoder's special token, which is a unit
    with no text, counts as a line break.
    """
    found: list[tuple[int, str, Tag]] = []
    gaps: list[str] = []
    gap: list[str] = []
    for index, unit in enumerate(units, first):
        tag = tags.get(index, NO_TAG)
        if unit.is_word or tag.finding:
            letters = unit.text.removeprefix(" ")
            gaps.append("".join(gap) + unit.text[: -len(letters)])
            gap.clear()
            found.append((index, letters, tag))
        else:
            gap.append(unit.text or "\n")
    gaps.append("".join(gap))
    return [
        Word(index, letters, before, after, tag, index in protected)
        for (index, letters, tag), before, after in zip(found, gaps, gaps[1:], strict=False)
    ]
