"""Finds where a reply quotes the hidden text, and which edits to undo there."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from dice_hf.text.english import SINGULAR_VERBS, is_function_word
from dice_hf.text.quoting import Quoting
from dice_hf.text.records import Edit

# Escapes part words. A script without capitals may be without spaces, so each of its letters is a word.
_TOKEN = re.compile(
    r"\\(?:[nrt]|u[0-9a-fA-F]{4})|%[0-9A-F]{2}|(?P<word>[^\W\d_\u0530-\u1dff\u2000-\U0010ffff]{1,40}|\d{1,40}|[^\W_])"
)
NEEDS_ESCAPING = re.compile(r"[\"'\\\x00-\x1f]")
EDGE = ""
"""The word that stands for the start or the end of a text."""
BEHIND, AHEAD = 6, 5
"""Words of the reply that are compared: before a word, and from it on."""
QUOTED, SURELY_QUOTED = 5, 8
"""Scores of a match, in which a function word counts 1 and any other word 2."""
_GRAM = 3


def words(text: str, start: int = 0, end: int | None = None) -> Iterator[re.Match[str]]:
    """Those that are aligned. Marks and white space are not, since a reply may lay a text out anew."""
    return (
        match for match in _TOKEN.finditer(text, start, len(text) if end is None else end) if match["word"]
    )


class Block(NamedTuple):
    """Edits that are undone together, widened to start at a word."""

    text: str
    original: str
    size: int
    """How many words `text` has."""
    needs: int | None
    """For a mended verb that stands apart: the block of its pronoun."""
    quote: str
    """The mark of the string that it stands in."""


class Match(NamedTuple):
    score: int
    whole: bool
    """Whether every word that was compared is the same."""
    place: int

    @property
    def is_sure(self) -> bool:
        return self.whole or self.score >= SURELY_QUOTED


def _run(mine: Iterable[str], theirs: Iterable[str], edge: int) -> tuple[int, bool]:
    """The score of two runs of words, which may differ in one, and whether they differ in none."""
    score = misses = 0
    for word, other in zip(mine, theirs, strict=False):
        misses += word != other
        if word == other:
            score += edge * (not misses) if word == EDGE else 1 if is_function_word(word) else 2
        if misses > 1 or EDGE in (word, other):
            break
    return score, not misses


class Quotations:
    """The hidden strings as one list of words, with the blocks that start at each place."""

    def __init__(self, pieces: Sequence[str], edits: Sequence[Edit]) -> None:
        self.words: list[str] = []
        self.openings: list[int] = []
        """The place of the `EDGE` before each piece."""
        self.blocks: dict[int, Block] = {}
        by_piece = {piece: list(own) for piece, own in groupby(edits, lambda edit: edit.piece)}
        for number, piece in enumerate(pieces if edits else ()):
            self._add(piece, by_piece.get(number, []))
        self.words.append(EDGE)
        self._places = list(self.blocks)
        self.edited = {place + n for place, block in self.blocks.items() for n in range(block.size)}
        self.reach = max([AHEAD, *(block.size + 2 for block in self.blocks.values())])
        """Words to wait for."""
        self._firsts = {self.words[place] for place in self.blocks}
        # The word after one that was left out may be the very one that a proofreader changes.
        self._leads = {
            tuple(self.words[max(0, n - 2) : n]) for n, block in self.blocks.items() if not block.size
        }
        self._grams: dict[tuple[str, ...], list[int]] = {}
        for place in range(len(self.words) - _GRAM + 1):
            self._grams.setdefault(tuple(self.words[place : place + _GRAM]), []).append(place)

    def _add(self, piece: str, edits: Sequence[Edit]) -> None:
        found = list(words(piece))
        starts, ends = [0, *(word.start() for word in found)], [0, *(word.end() for word in found)]
        self.openings.append(first := len(self.words))
        self.words += [EDGE, *(word[0].lower() for word in found)]
        groups: list[tuple[int, int, list[Edit]]] = []
        for edit in edits:
            head = bisect_right(starts, edit.start) - 1
            stop = max(bisect_left(starts, edit.start + len(edit.text)), 1)
            if groups and head < max(
                groups[-1][0] + 1, groups[-1][1] + (groups[-1][2][-1].span == edit.span)
            ):
                groups[-1][2].append(edit)
                groups[-1] = groups[-1][0], stop, groups[-1][2]
            else:
                groups.append((head, stop, [edit]))

        quoting, read, causes = Quoting(), 0, dict[int, int]()
        for head, stop, own in groups:
            original, done = "", starts[head]
            for edit in own:
                original, done = (
                    original + piece[done : edit.start] + edit.original,
                    edit.start + len(edit.text),
                )
            end = max(done, ends[stop - 1])
            if NEEDS_ESCAPING.search(original := original + piece[done:end]):
                quoting.read(piece[read : starts[head]])
                read = starts[head]
            needs = causes.get(own[0].span) if own[-1].span == own[0].span else None
            causes |= {edit.span: first + head for edit in own if edit.span not in causes}
            self.blocks[first + head] = Block(
                piece[starts[head] : end], original, stop - head, needs, quoting.quote
            )

    def ends_in_an_edit(self, word: str) -> bool:
        """Whether a piece ends with this word, and did not in the original."""
        lasts = (edge - 1 for edge in (*self.openings, len(self.words) - 1))
        return any(place in self.edited and self.words[place] == word for place in lasts)

    def may_start(self, past: Sequence[str], word: str) -> bool:
        """Whether a block could start at this word of a reply."""
        return word in self._firsts or tuple(past[-2:]) in self._leads

    def is_safe(self, place: int, before: str, ahead: Sequence[str]) -> bool:
        """Whether a block can be undone in a reply that differs from the hidden text around it."""
        block = self.blocks[place]
        if list(ahead[: block.size]) != self.words[place : place + block.size]:
            return False
        if not block.size and before in ("a", "an") and before != self.words[place - 1]:
            return False  # The article may not fit the adjective.
        mine, theirs = (
            [*ahead[block.size :], EDGE][:2],
            self.words[place + block.size : place + block.size + 2],
        )
        if mine[0] == theirs[0]:
            return True
        if block.text[-1:].strip():
            return block.text.lower() != "they" or mine[0] not in SINGULAR_VERBS  # No "she were".
        # An adjective goes back only before its own noun, however that is now spelled.
        return mine[1:] == theirs[1:] or SequenceMatcher(None, mine[0], theirs[0]).ratio() > 0.7

    def _candidates(
        self, past: Sequence[str], ahead: Sequence[str], expected: int, done: int
    ) -> Iterator[int]:
        yield expected
        following = bisect_left(self._places, done)
        yield from self._places[following : following + 2]
        around, own = [*past[-_GRAM:], *ahead], len(past[-_GRAM:])
        for first in range(own + 1):
            # Of a phrase that the text repeats, the next few: a reply mostly quotes in order.
            places = self._grams.get(tuple(around[first : first + _GRAM]), [])
            following = bisect_left(places, done - own + first)
            yield from (
                places[(following + n) % len(places)] + own - first for n in range(min(4, len(places)))
            )

    def best(self, past: Sequence[str], ahead: Sequence[str], expected: int, done: int) -> Match:
        """The place that best fits a word of the reply, which is the first of `ahead`.

        `expected` is where the last quotation would have got to, and `done` where it was last seen.
        """
        best = Match(0, False, 0)
        for place in dict.fromkeys(self._candidates(past, ahead, expected, done)):
            if 0 <= place < len(self.words):
                behind = _run(reversed(past), reversed(self.words[max(0, place - BEHIND) : place]), edge=1)
                # The reply's own start is no end of it.
                own = ahead[0] == EDGE == self.words[place]
                onward = _run(ahead[own:], self.words[place + own : place + len(ahead)], edge=2)
                if (match := Match(behind[0] + onward[0], behind[1] and onward[1], place))[:2] > best[:2]:
                    best = match
        return best
