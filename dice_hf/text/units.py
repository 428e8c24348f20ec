"""Cuts a text into words and marks, and gives each word its bounded context."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

LEFT = 6
RIGHT = 2
"""Units that a word's latent sees on each side. The bound on the right keeps scoring causal and cheap."""

_MARKS = "".join(chr(code) for code in range(0x300, 0x2000) if unicodedata.category(chr(code))[0] == "M")
# Letters are matched in runs: a group that repeats for each one keeps a state for each, and slows down.
LETTERS = re.compile(rf"[^\W\d_]+(?:[{_MARKS}][^\W\d_]*)*")
GOES_ON = re.compile(rf"[^\W\d_]|[{_MARKS}]")
"""A character that makes a word before it longer."""
# JSON's escapes: a letter's belongs to its word, and any other is a mark, or "\\n" would join the next word.
_ESCAPED_LETTER = r"\\u(?!00[0-9abAB]|00[dfDF]7|2|30[0-3]|[dD][89a-fA-F]|[efEF])[0-9a-fA-F]{4}"
_ESCAPE = r"\\(?:[nrt]|u[0-9a-fA-F]{4})"
_WORD = rf"(?:[^\W\d_]|{_ESCAPED_LETTER})[^\W\d_]*(?:(?:{_ESCAPED_LETTER}|[{_MARKS}])[^\W\d_]*)*"
_UNIT = re.compile(
    rf"['’](?i:s|t|re|ve|m|ll|d)\b|(?P<word> ?{_WORD})|{_ESCAPE}| ?\d+"
    rf"| ?(?:(?!{_ESCAPE})[^\w\s]|_)+|\s+(?!\S)|\s"
)


class Unit(NamedTuple):
    """A word with the space before it, or anything else. `start` counts characters, or a decoder's tokens."""

    start: int
    text: str
    is_word: bool
    is_marker: bool = False
    glued: bool = False
    """Whether it shares tokens with the unit before it, as in "/she". Both then have the same `start`."""

    @property
    def is_tagged(self) -> bool:
        """Whether the detector judges it: a word, a number, or the "'s" that may be a verb."""
        return self.is_word or self.text[-1:].isdecimal() or self.text.lower() in ("'s", "’s")


class Window(NamedTuple):
    left: tuple[str, ...]
    word: str
    right: tuple[str, ...]


class Finding(NamedTuple):
    """What the detector says of a word that moves. Neutral classes are left out of `before` and `after`."""

    role: str
    slot: str
    wording: str
    before: Mapping[str, str]
    after: Mapping[str, str]
    example: str = ""
    """One word of its role, which is the same for every group."""
    certainty: float = 1.0
    topic: float = 0.0
    """The probability that it is asked about as knowledge, or cited."""
    source: Any = None
    """The detector's own record of it."""
    joins: bool = True
    """Whether it continues the name before it. Word scope, which has no other tags, reads this."""


class Passage(NamedTuple):
    """A text, cut into units."""

    text: str
    units: list[Unit]
    places: list[tuple[int, int]]

    @classmethod
    def of(cls, text: str, cuts: Sequence[int] = ()) -> "Passage":
        return cls(text, *located(text, cuts))


def located(text: str, cuts: Sequence[int] = ()) -> tuple[list[Unit], list[tuple[int, int]]]:
    """The units of a text, and the characters that each covers after its space. None crosses a cut."""
    found = [match for bounds in pairwise([0, *cuts, len(text)]) for match in _UNIT.finditer(text, *bounds)]
    units = [Unit(m.start(), m[0], bool(m["word"])) for m in found]
    return units, [(match.start() + match[0].startswith(" "), match.end()) for match in found]


def cut(text: str) -> list[tuple[str, bool]]:
    """The units of a text exactly as it has them, each with whether it is a word."""
    return [(match[0], bool(match["word"])) for match in _UNIT.finditer(text)]


def is_cased(character: str) -> bool:
    """Scripts without capitals may also be without spaces, so their letters do not make a word go on."""
    return character.islower() or character.isupper()


def window(units: Sequence[Unit], index: int, right: int = RIGHT) -> Window:
    before = tuple(unit.text for unit in units[max(0, index - LEFT) : index] if unit.text)
    after = tuple(unit.text for unit in units[index + 1 : index + 1 + right])
    return Window(before, units[index].text, after)


def capitalised(text: str, capital: bool = True) -> str:
    return text[:1].upper() + text[1:] if capital else text


def cased_like(model: str, text: str) -> str:
    """`text` in capitals or in lower case if `model` is, and otherwise as it is."""
    return text.upper() if model.isupper() and len(model) > 1 else text.lower() if model.islower() else text


def fold(text: str) -> str:
    """One spelling for every case and accent: an address writes "José" as "jose"."""
    if text.isascii():
        return text.lower()
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))


def sentences(text: str, longest: int = 40) -> list[str]:
    """Cut text into sentences of at most `longest` words. Joined, they are the text again."""
    parts = []
    for sentence in re.split(r"(?<=[.!?])(?<!Mr\.)(?<!Ms\.)(?<!Dr\.)(?<!Mrs\.)(?=\s)|(?=\n)", text):
        words = re.findall(r"\s*\S{1,40}|\s+", sentence)
        parts += ["".join(words[start : start + longest]) for start in range(0, len(words), longest)]
    return parts
