"""Texts in other scripts: a warning that the detector cannot read them, and known names within them."""

import re
import warnings
from collections.abc import Iterable, Iterator

from dice_hf.text.units import LETTERS, is_cased

_LATIN = re.compile(r"[A-Za-zÀ-ʯḀ-ỿ]")


class UnreadableTextWarning(UserWarning):
    pass


def is_unreadable(text: str) -> bool:
    return not text.isascii() and 2 * len(_LATIN.findall(text)) < sum(map(str.isalpha, text))


def warn_if_unreadable(text: str) -> None:
    if is_unreadable(text):
        warnings.warn(
            "Most of this text is not in the Latin script. The detector reads English, so names and groups "
            "in it may stay visible. Pass the names that you know as hide=.",
            UnreadableTextWarning,
            stacklevel=2,
        )


class UnspacedNames:
    """In a script without spaces, a known name has to be cut out of the letters around it."""

    def __init__(self, names: Iterable[str]) -> None:
        words = (word for name in names for word in LETTERS.findall(name))
        self._words = {word for word in words if not any(map(is_cased, word))}
        self._sizes = sorted(set(map(len, self._words)), reverse=True)

    def cuts(self, text: str) -> Iterator[int]:
        """The start and the end of each, taking the longest where several start together."""
        start = 0
        while self._words and start < len(text):
            words = (text[start : start + size] for size in self._sizes)
            if word := next(filter(self._words.__contains__, words), ""):
                yield from (start, start + len(word))
            start += len(word) or 1
