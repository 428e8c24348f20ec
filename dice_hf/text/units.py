"""Cuts a text into units, which are its words, numbers, punctuation and spaces, and has helpers for case."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

LEFT = 6
RIGHT = 2
"""How many units a word's window holds on each side. The right bound keeps scoring causal and cheap."""

_COMBINING = "".join(chr(code) for code in range(0x300, 0x2000) if unicodedata.category(chr(code))[0] == "M")
# Letters are matched in runs. A group that repeats once a letter keeps a state for each, which is slower.
LETTERS = re.compile(rf"[^\W\d_]+(?:[{_COMBINING}][^\W\d_]*)*")
"""A run of letters in any script, with their combining accents."""
GOES_ON = re.compile(rf"[^\W\d_]|[{_COMBINING}]")
"""A character that would continue the word before it."""
# A JSON escape of a letter belongs to its word. Any other escape is a unit of its own, so that the "n" of
# "\\n" does not join the next word.
_ESCAPED_LETTER = r"\\u(?!00[0-9abAB]|00[dfDF]7|2|30[0-3]|[dD][89a-fA-F]|[efEF])[0-9a-fA-F]{4}"
_ESCAPE = r"\\(?:[nrt]|u[0-9a-fA-F]{4})"
_WORD = rf"(?:[^\W\d_]|{_ESCAPED_LETTER})[^\W\d_]*(?:(?:{_ESCAPED_LETTER}|[{_COMBINING}])[^\W\d_]*)*"
_CLITIC = r"['’](?i:s|t|re|ve|m|ll|d)\b"
_PUNCTUATION = rf"(?:(?!{_ESCAPE})[^\w\s]|_)+"
_UNIT = re.compile(rf"{_CLITIC}|(?P<word> ?{_WORD})|{_ESCAPE}| ?\d+| ?{_PUNCTUATION}|\s+(?!\S)|\s")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!Mr\.)(?<!Ms\.)(?<!Dr\.)(?<!Mrs\.)(?=\s)|(?=\n)")


class Unit(NamedTuple):
    """A word, a number or a run of punctuation, with the space before it. Other whitespace is a unit too."""

    start: int
    """Its offset in characters or, in word scope, in the decoder's tokens."""
    text: str
    is_word: bool
    is_marker: bool = False
    """Whether it is one of the decoder's special tokens."""
    glued: bool = False
    """Whether it shares a token with the unit before it, as in "/she". Both then have the same `start`."""

    @property
    def is_tagged(self) -> bool:
        """Whether the detector tags it: a word, a number, or the "'s" that may be a verb."""
        return self.is_word or self.text[-1:].isdecimal() or self.text.lower() in ("'s", "’s")


class Window(NamedTuple):
    """A word with the few units on each side of it, which is all that word scope reads of its context."""

    left: tuple[str, ...]
    word: str
    right: tuple[str, ...]


class Passage(NamedTuple):
    """A text that has been cut into units."""

    text: str
    units: list[Unit]
    places: list[tuple[int, int]]
    """The start and end of each unit in `text`, without the space before it."""
    source: int = 0
    """Which of the call's texts or chats it comes from."""

    @classmethod
    def of(cls, text: str, cuts: Sequence[int] = (), source: int = 0) -> "Passage":
        """Cut a text into units. No unit crosses an offset in `cuts`."""
        return cls(text, *located(text, cuts), source)

    def words_between(self, start: int, end: int) -> list[int]:
        """Return the indices of the words that start between these two offsets."""
        indices = range(bisect_left(self.places, (start,)), bisect_left(self.places, (end,)))
        return [index for index in indices if self.units[index].is_word]


def located(text: str, cuts: Sequence[int] = ()) -> tuple[list[Unit], list[tuple[int, int]]]:
    """Return the `units` and the `places` that a `Passage` of this text has."""
    units, places = [], []
    for bounds in pairwise([0, *cuts, len(text)]):
        for match in _UNIT.finditer(text, *bounds):
            start, end = match.span()
            units.append(Unit(start, match[0], match.lastgroup == "word"))
            places.append((start + 1 if text[start] == " " else start, end))
    return units, places


def cut(text: str) -> list[tuple[str, bool]]:
    """Return the text of each unit, and whether it is a word."""
    return [(match[0], match.lastgroup == "word") for match in _UNIT.finditer(text)]


def window(units: Sequence[Unit], index: int, right: int = RIGHT) -> Window:
    """Return the window around the unit at `index`."""
    before = tuple(unit.text for unit in units[max(0, index - LEFT) : index] if unit.text)
    after = tuple(unit.text for unit in units[index + 1 : index + 1 + right])
    return Window(before, units[index].text, after)


def sentences(text: str, longest: int = 40) -> list[str]:
    """Cut a text into sentences of at most `longest` words. Joined, they are the text again."""
    parts = []
    for sentence in _SENTENCE_END.split(text):
        words = re.findall(r"\s*\S{1,40}|\s+", sentence)
        parts += ["".join(words[start : start + longest]) for start in range(0, len(words), longest)]
    return parts


def is_cased(character: str) -> bool:
    """Return whether it is a letter of a script that has capitals. Other scripts may also lack spaces."""
    return character.islower() or character.isupper()


def capitalised(text: str, capital: bool = True) -> str:
    """Return the text with a capital first letter if `capital` is true. The rest is left as it is."""
    return text[:1].upper() + text[1:] if capital else text


def cased_like(model: str, text: str) -> str:
    """Return `text` all in capitals or all in lower case if `model` is, and otherwise unchanged."""
    if model.isupper() and len(model) > 1:
        return text.upper()
    return text.lower() if model.islower() else text


def fold(text: str) -> str:
    """Return the text in lower case and without accents, so that "José" matches "jose" in an address."""
    if text.isascii():
        return text.lower()
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
