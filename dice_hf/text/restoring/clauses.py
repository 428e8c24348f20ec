"""Cuts a hidden text or a reply into words, and says where its clauses, sentences and lines begin."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dice_hf.text.english import RANKS, REACH, TITLES

# Escapes part words. A script without capitals may be without spaces, so each of its letters is a word.
_TOKEN = re.compile(
    r"\\(?:[nrt]|u[0-9a-fA-F]{4})|%[0-9A-F]{2}"
    r"|(?P<word>[^\W\d_\u0530-\u1dff\u2000-\U0010ffff]{1,40}|\d{1,40}|[^\W_])"
)
EDGE = ""
"""The word that stands for the start or the end of a text."""
CLAUSE, SENTENCE, QUOTATION, LINE = range(1, 5)
_BOUNDARIES = {
    LINE: re.compile(rf"\n|\\n|.{{{REACH}}}"),
    QUOTATION: re.compile(r"[:\"“”`|<>\t]|.['‘]|['’]\S"),
    SENTENCE: re.compile(r"[.!?;]\S*\s"),
    CLAUSE: re.compile(r"[,()–—]| - "),
}
_CONJUNCTIONS = frozenset({"and", "but", "so", "because", "while", "although"})


class Token(NamedTuple):
    key: str
    """The word in lower case."""
    start: int
    end: int
    level: int
    """The largest unit that begins with it, from `CLAUSE` to `LINE`, or 0 for none."""


def words(text: str, start: int = 0, end: int | None = None) -> Iterator[re.Match[str]]:
    """Yield the words that are compared. Marks and spaces are not, since a reply may lay a text out anew."""
    return (
        found for found in _TOKEN.finditer(text, start, len(text) if end is None else end) if found["word"]
    )


def level(before: str, gap: str, key: str) -> int:
    """Return the largest unit that begins at the word `key`, after the word `before` and the marks `gap`."""
    if before == EDGE:
        return LINE
    if gap == " " or (gap == ". " and (before in TITLES or before in RANKS)):
        return CLAUSE * (before in _CONJUNCTIONS or key in _CONJUNCTIONS)
    return next((level for level, marks in _BOUNDARIES.items() if marks.search(gap)), 0)


def tokens(text: str) -> Iterator[Token]:
    last = Token(EDGE, 0, 0, LINE)
    for word in words(text):
        key = word[0].lower()
        yield (last := Token(key, *word.span(), level(last.key, text[last.end : word.start()], key)))


@dataclass
class Subject:
    """Follows of whom a text is speaking: the first person in the last sentence that named one."""

    person: int | None = None
    distance: int = 2
    """How many sentences ago that was."""

    def read(self, level: int) -> None:
        self.distance += level >= SENTENCE

    def mention(self, person: int | None) -> None:
        if person is not None and self.distance:
            self.person, self.distance = person, 0
