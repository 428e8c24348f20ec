"""Cuts a hidden text or a reply into words, and says where its clauses, sentences and lines begin."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dice_hf.text.english import RANKS, REACH, TITLES

EDGE = ""
"""The key of the token that stands for the start or the end of a text."""
CLAUSE, SENTENCE, QUOTATION, LINE = range(1, 5)
"""The levels of a boundary between two words, from the weakest to the strongest. 0 is no boundary."""

# An escape such as "\\n" or "%20" separates words. A script without capitals may also be without spaces, so
# each of its letters counts as a word.
_WORD_OR_ESCAPE = re.compile(
    r"\\(?:[nrt]|u[0-9a-fA-F]{4})|%[0-9A-F]{2}"
    r"|(?P<word>[^\W\d_\u0530-\u1dff\u2000-\U0010ffff]{1,40}|\d{1,40}|[^\W_])"
)
_BOUNDARIES = {
    LINE: re.compile(rf"\n|\\n|.{{{REACH}}}"),
    QUOTATION: re.compile(r"[:\"“”`|<>\t]|.['‘]|['’]\S"),
    SENTENCE: re.compile(r"[.!?;]\S*\s"),
    CLAUSE: re.compile(r"[,()–—]| - "),
}
_CONJUNCTIONS = frozenset({"and", "but", "so", "because", "while", "although"})


class Token(NamedTuple):
    """A word as restoring compares it. Punctuation is not compared, since a reply may lay a text out anew."""

    key: str
    """The word in lower case."""
    start: int
    end: int
    level: int
    """The level of the boundary before it."""


def words(text: str, start: int = 0, end: int | None = None) -> Iterator[re.Match[str]]:
    """Yield a match for each word in `text[start:end]`."""
    matches = _WORD_OR_ESCAPE.finditer(text, start, len(text) if end is None else end)
    return (match for match in matches if match["word"])


def boundary_level(previous: str, gap: str, key: str) -> int:
    """Return the level of the boundary between two words in lower case, with the characters `gap` between."""
    if previous == EDGE:
        return LINE
    if gap == " " or (gap == ". " and (previous in TITLES or previous in RANKS)):
        return CLAUSE if previous in _CONJUNCTIONS or key in _CONJUNCTIONS else 0
    return next((level for level, marks in _BOUNDARIES.items() if marks.search(gap)), 0)


def tokens(text: str) -> Iterator[Token]:
    previous = Token(EDGE, 0, 0, LINE)
    for word in words(text):
        key = word[0].lower()
        previous = Token(
            key, *word.span(), boundary_level(previous.key, text[previous.end : word.start()], key)
        )
        yield previous


@dataclass
class SubjectTracker:
    """Follows whom a text is speaking of: the first hidden person in the last sentence that named one."""

    person: int | None = None
    sentences_ago: int = 2
    """It starts at a value that counts as long ago."""

    def read(self, level: int, person: int | None) -> None:
        """Take in the next word, given the boundary before it and the person whose stand-in it is."""
        if level >= SENTENCE:
            self.sentences_ago += 1
        if person is not None and self.sentences_ago > 0:
            self.person, self.sentences_ago = person, 0
