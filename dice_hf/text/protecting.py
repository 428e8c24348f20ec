"""Finds the words that `protect` keeps: in a whole text, and in one that is still being written."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from dice_hf.text.units import LETTERS, RIGHT, Unit, Window, fold

Protected = str | re.Pattern[str]
EVERYTHING = re.compile(".+", re.DOTALL)


def spelled(text: str) -> list[str]:
    return LETTERS.findall(fold(text))


def protected(units: Sequence[Unit], phrases: Sequence[str]) -> set[int]:
    """The numbers of the words that are part of one of the phrases."""
    wanted = {tuple(spelled(phrase)) for phrase in phrases} - {()}
    found = [(n, word) for n, unit in enumerate(units) for word in spelled(unit.text)] if wanted else []
    words = tuple(word for _, word in found)
    return {
        number
        for size in {len(phrase) for phrase in wanted}
        for first in range(len(words))
        if words[first : first + size] in wanted
        for number, _ in found[first : first + size]
    }


def matched(text: str, places: Sequence[tuple[int, int]], patterns: Sequence[re.Pattern[str]]) -> set[int]:
    """The numbers of the units that a match touches."""
    found: set[int] = set()
    ends = [end for _, end in places] if patterns else []
    for match in (match for pattern in patterns for match in pattern.finditer(text) if match[0]):
        number = bisect_right(ends, match.start())
        while number < len(places) and places[number][0] < match.end():
            found.add(number)
            number += 1
    return found


def keeps(protect: Sequence[Protected], window: Window) -> bool:
    """In a text that is still being written. A pattern sees the window alone."""
    before = "".join(window.left)
    text, end = before + window.word + "".join(window.right), len(before + window.word)
    place = [(end - len(window.word.lstrip()), end)]
    return any(
        inside(spelled(p), window) if isinstance(p, str) else matched(text, place, [p]) for p in protect
    )


def inside(phrase: list[str], window: Window) -> bool:
    """Whether the word is part of the phrase, as far as its window can tell."""
    left, right = spelled("".join(window.left)), spelled("".join(window.right))
    ended = bool(right) and not window.right[-1][-1:].isalpha()
    for index, word in enumerate(phrase):
        if [word] == spelled(window.word) and (left or not index):
            before = zip(reversed(phrase[:index]), reversed(left), strict=False)
            rest = phrase[index + 1 :]
            # The last unit may be a word that is still growing; a full window with no word ends the phrase.
            begun = f"{' '.join(rest)} ".startswith(
                " ".join(right[: len(rest)]) + " " * (ended or len(right) > len(rest))
            )
            goes_on = not rest or (begun and (right or len(window.right) < RIGHT))
            if goes_on and all(a == b for a, b in before):
                return True
    return False
