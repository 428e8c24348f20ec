"""Finds the words that the `protect` dial keeps, in a whole text or in one that is still being generated."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any
from zoneinfo import available_timezones

from dice_hf.text.units import LEFT, LETTERS, RIGHT, Passage, Unit, Window, fold

Protected = str | re.Pattern[str]
_PHRASE_END = ""
_TIME_ZONE = re.compile(r"\b[A-Z][a-z]+(?:/[A-Z][\w-]+){1,2}")
_time_zones = cache(available_timezones)


class PhraseFinder:
    """Finds phrases whatever their case and accents. With a trie, their number adds nothing to the time."""

    def __init__(self, phrases: Iterable[str], word: re.Pattern[str] = LETTERS) -> None:
        """`word` matches the parts of a phrase that are compared. Everything between them is ignored."""
        self._word = word
        self._trie: dict[str, Any] = {}
        for phrase in phrases:
            if words := word.findall(fold(phrase)):
                node = self._trie
                for key in (*words, _PHRASE_END):
                    node = node.setdefault(key, {})

    def units(self, units: Sequence[Unit]) -> Iterator[int]:
        """Yield the indices of the units that are part of a phrase."""
        if not self._trie:
            return
        words = [(n, word) for n, unit in enumerate(units) for word in self._word.findall(fold(unit.text))]
        done = 0
        for first in range(len(words)):
            node, end = self._trie, first
            while end < len(words) and words[end][1] in node:
                node = node[words[end][1]]
                end += 1
                if _PHRASE_END in node and end > done:
                    yield from (index for index, _ in words[max(first, done) : end])
                    done = end


class Protection:
    """The phrases and patterns of `protect`."""

    def __init__(self, protect: Iterable[Protected] = ()) -> None:
        items = list(protect)
        self._patterns = [item for item in items if isinstance(item, re.Pattern)]
        self._phrases = {tuple(_folded_words(item)) for item in items if isinstance(item, str)} - {()}
        self._finder = PhraseFinder(map(" ".join, self._phrases))
        self._words = {word for phrase in self._phrases for word in phrase}

    def protected_units(self, passage: Passage) -> set[int]:
        """Return the indices of the units that are part of a phrase, or that a pattern's match touches.

        A time zone such as "Europe/Sofia" is an identifier, and is always protected.
        """
        zones = [match for match in _TIME_ZONE.finditer(passage.text) if match[0] in _time_zones()]
        matches = [*zones, *self._matches(passage.text)]
        protected = set(self._finder.units(passage.units))
        ends = [end for _, end in passage.places] if matches else []
        for match in matches:
            after = bisect_left(passage.places, (match.end(),))
            protected.update(range(bisect_right(ends, match.start()), after))
        return protected

    def keeps(self, window: Window) -> bool:
        """Return whether a word is protected, as far as its window shows. A pattern sees only the window."""
        if self._phrases and self._may_be_in_phrase(window):
            return True
        if not self._patterns:
            return False
        through_word = "".join(window.left) + window.word
        start, end = len(through_word) - len(window.word.lstrip()), len(through_word)
        matches = self._matches(through_word + "".join(window.right))
        return any(match.start() < end and start < match.end() for match in matches)

    def _matches(self, text: str) -> Iterator[re.Match[str]]:
        return (match for pattern in self._patterns for match in pattern.finditer(text) if match[0])

    def _may_be_in_phrase(self, window: Window) -> bool:
        """Return whether the window shows its word inside a phrase, or inside the start of one."""
        words = _folded_words(window.word)
        if len(words) != 1 or words[0] not in self._words:
            return False
        left, right = _folded_words("".join(window.left))[-LEFT:], _folded_words("".join(window.right))
        last_is_growing = bool(right) and window.right[-1][-1:].isalpha()
        may_go_on = bool(right) or len(window.right) < RIGHT  # A full window with no word ends the phrase.
        # The phrase may have begun before the window, or at any word in it.
        beginnings = [(left, False), *((left[n:], True) for n in range(len(left) + 1))]
        for before, at_start in beginnings:
            keys = [_context_key(before, words[0], right[:n], at_start) for n in range(len(right) + 1)]
            if any(self._first_context_from(key) == key for key in keys):
                return True
            prefix = keys[-1].rstrip() if last_is_growing else keys[-1]
            if may_go_on and self._first_context_from(prefix).startswith(prefix):
                return True
        return False

    @cached_property
    def _contexts(self) -> list[str]:
        """Every way in which a window can show a word of a phrase, sorted for a search by prefix."""
        contexts = set()
        for phrase in self._phrases:
            for index, word in enumerate(phrase):
                after = phrase[index + 1 : index + 1 + LEFT]
                for seen in range(min(index, 1), min(index, LEFT) + 1):
                    contexts.add(_context_key(phrase[index - seen : index], word, after, seen == index))
        return sorted(contexts)

    def _first_context_from(self, key: str) -> str:
        index = bisect_left(self._contexts, key)
        return self._contexts[index] if index < len(self._contexts) else ""


def _folded_words(text: str) -> list[str]:
    return LETTERS.findall(fold(text))


def _context_key(before: Sequence[str], word: str, after: Sequence[str], at_start: bool) -> str:
    """Write a word and its neighbours as "^the|black|sea ". The "^" marks the start of the phrase."""
    start = "^" if at_start else ""
    return f"{start}{' '.join(before)}|{word}|" + "".join(f"{following} " for following in after)
