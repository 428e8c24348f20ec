"""Finds the words that `protect` keeps: in a whole text, and in one that is still being written."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any
from zoneinfo import available_timezones

from dice_hf.text.units import LEFT, LETTERS, RIGHT, Unit, Window, fold

Protected = str | re.Pattern[str]
_END = ""
_ZONE = re.compile(r"\b[A-Z][a-z]+(?:/[A-Z][\w-]+){1,2}")
_zones = cache(available_timezones)


def spelled(text: str) -> list[str]:
    return LETTERS.findall(fold(text))


def _line(before: Sequence[str], word: str, after: Sequence[str], from_start: bool) -> str:
    """A word of a phrase with its neighbours, in a form that sorts by what comes before it."""
    return f"{'^' * from_start}{' '.join(before)}|{word}|{''.join(f'{one} ' for one in after)}"


class Phrases:
    """Finds phrases in any case. Indexed once, their number adds nothing to the cost of a word."""

    def __init__(self, phrases: Iterable[str], word: re.Pattern[str] = LETTERS) -> None:
        self._word = word
        self._trie: dict[str, Any] = {}
        for words in filter(None, (word.findall(fold(phrase)) for phrase in phrases)):
            node = self._trie
            for one in (*words, _END):
                node = node.setdefault(one, {})

    def units(self, units: Sequence[Unit]) -> Iterator[int]:
        """The numbers of those that are part of a phrase."""
        if not self._trie:
            return
        found = [(n, word) for n, unit in enumerate(units) for word in self._word.findall(fold(unit.text))]
        done = 0
        for first in range(len(found)):
            node, end = self._trie, first
            while end < len(found) and found[end][1] in node:
                node, end = node[found[end][1]], end + 1
                if _END in node and end > done:
                    yield from (number for number, _ in found[max(first, done) : end])
                    done = end


class Protection:
    """The phrases and patterns of `protect`."""

    def __init__(self, protect: Iterable[Protected] = ()) -> None:
        items = list(protect)
        self._patterns = [item for item in items if isinstance(item, re.Pattern)]
        self._phrases = {tuple(spelled(item)) for item in items if isinstance(item, str)} - {()}
        self._index = Phrases(map(" ".join, self._phrases))
        self._words = {word for phrase in self._phrases for word in phrase}

    def fixed(self, text: str, units: Sequence[Unit], places: Sequence[tuple[int, int]]) -> set[int]:
        """The numbers of a whole text's units that are part of a phrase, or that a match touches.

        A time zone such as "Europe/Sofia" is an identifier, and always stays.
        """
        zones = [match for match in _ZONE.finditer(text) if match[0] in _zones()]
        return {*self._index.units(units), *self._matched(text, places, zones)}

    def keeps(self, window: Window) -> bool:
        """In a text that is still being written. A pattern sees the window alone."""
        if self._phrases and self._inside(window):
            return True
        if not self._patterns:
            return False
        before = "".join(window.left)
        text, end = before + window.word + "".join(window.right), len(before + window.word)
        return next(self._matched(text, [(end - len(window.word.lstrip()), end)]), None) is not None

    def _matched(
        self, text: str, places: Sequence[tuple[int, int]], more: Sequence[re.Match[str]] = ()
    ) -> Iterator[int]:
        matches = [*more, *(one for pattern in self._patterns for one in pattern.finditer(text) if one[0])]
        ends = [end for _, end in places] if matches else []
        for match in matches:
            number = bisect_right(ends, match.start())
            while number < len(places) and places[number][0] < match.end():
                yield number
                number += 1

    @cached_property
    def _lines(self) -> list[str]:
        """Every way in which a window can show a word of a phrase."""
        return sorted(
            {
                _line(phrase[index - seen : index], word, phrase[index + 1 : index + 1 + LEFT], seen == index)
                for phrase in self._phrases
                for index, word in enumerate(phrase)
                for seen in range(min(index, 1), min(index, LEFT) + 1)
            }
        )

    def _line_from(self, start: str) -> str:
        place = bisect_left(self._lines, start)
        return self._lines[place] if place < len(self._lines) else ""

    def _inside(self, window: Window) -> bool:
        """Whether the word is part of a phrase, as far as its window can tell."""
        if len(own := spelled(window.word)) != 1 or own[0] not in self._words:
            return False
        left, right = spelled("".join(window.left))[-LEFT:], spelled("".join(window.right))
        # The last unit may be a word that is still growing; a full window with no word ends the phrase.
        growing = bool(right) and window.right[-1][-1:].isalpha()
        may_go_on = bool(right) or len(window.right) < RIGHT
        for before, from_start in [(left, False), *((left[n:], True) for n in range(len(left) + 1))]:
            *shorter, seen = (_line(before, own[0], right[:n], from_start) for n in range(len(right) + 1))
            if any(self._line_from(line) == line for line in (*shorter, seen)):
                return True
            begun = seen.rstrip() if growing else seen
            if may_go_on and self._line_from(begun).startswith(begun):
                return True
        return False
