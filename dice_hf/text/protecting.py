"""Finds the words that `protect` keeps: in a whole text, and in one that is still being written."""

from collections.abc import Sequence

from dice_hf.text.units import LETTERS, RIGHT, Unit, Window, fold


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
