"""Groups a decoder's tokens into units, one token at a time.

A unit is a word with the space before it, or a number, a mark or a stretch of space. They are the same units
that `text.units` cuts a string into.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from dice_hf.model.template import scaffolding
from dice_hf.text.tokens import Codec
from dice_hf.text.units import GOES_ON, LETTERS, Unit, cut

LONGEST_WORD = 1000
"""The most letters in a word. A longer run is cut up, or each new token would copy all of it."""
_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"
_MOST_PARTS = 8
"""How many tokens to wait for a character's last byte. The text may really hold a replacement character."""
_CONTRACTION = re.compile(r"['’]\w{0,2}")
_ROLE_MARKERS = frozenset({"system", "user", "assistant", "model", "tool"})


def _continues(unit: Unit, text: str) -> bool:
    """Whether a token's text belongs to the unit before it."""
    if not GOES_ON.match(text) or _INCOMPLETE in text:
        return False
    if unit.is_word:
        return len(unit.text) < LONGEST_WORD
    # An apostrophe and "M" look like a contraction, until "uslim" follows.
    return bool(_CONTRACTION.fullmatch(unit.text)) and cut(unit.text + text)[0][0] != unit.text


class Segmenter:
    """Finds the same words under any tokenizer, though a token may hold a mark too, or half a letter."""

    def __init__(self, tokenizer: Any) -> None:
        self.codec = Codec(tokenizer)
        # A special token is an empty unit: the encoder never sees it.
        self._pieces: dict[int, str] = dict.fromkeys(self.codec.special, "")
        self._added = frozenset(token.content for token in tokenizer.added_tokens_decoder.values())
        self._anchor = self.encode("a")
        self._spaced: dict[str, tuple[int, ...]] = {}
        # The chat template's own words, and their beginnings after each of their tokens.
        self._markers: set[str] = set()
        units: list[Unit] = []
        for position in range(len(tokens := self.encode(scaffolding(tokenizer)))):
            changed = self.push(units, tokens, position)
            self._markers.update(unit.text.strip() for unit in units[changed:])

    def encode(self, text: str) -> list[int]:
        return self.codec.encode(text)

    def spaced(self, word: str) -> tuple[int, ...]:
        """Return the tokens of a word in the middle of a sentence."""
        if (tokens := self._spaced.get(word)) is None:
            tokens = tuple(self.encode(f"a {word}")[len(self._anchor) :])
            if len(self._spaced) < 100_000:
                self._spaced[word] = tokens
        return tokens

    def text(self, tokens: Sequence[int]) -> str:
        """Return the tokens' text, without special tokens."""
        return self.codec.decode([token for token in tokens if self.piece(token)])

    def piece(self, token: int) -> str:
        """Return one token's text, which is empty for a special token."""
        if token not in self._pieces:
            self._pieces[token] = self.codec.decode([token])
        return self._pieces[token]

    def _cut(self, text: str) -> list[tuple[str, bool]]:
        """Cut a token's text into the texts of units, each with whether it is a word."""
        if text.removeprefix(" ").isalpha():
            return [(text, True)]
        if text.endswith(_INCOMPLETE) or not LETTERS.search(text):
            return [(text, False)]
        parts = cut(text)
        return [(text, False)] if len(parts) > 1 and (_INCOMPLETE in text or text in self._added) else parts

    def push(self, units: list[Unit], tokens: Sequence[int], position: int) -> int:
        """Extend `units` by the token at `position`. Return the index of the first unit that changed."""
        text, start, glued = self.piece(tokens[position]), position, False
        if _INCOMPLETE in text and units and units[-1].text.endswith(_INCOMPLETE):
            begun = units[-1].start
            if position - begun < _MOST_PARTS:
                text, start, glued = self.codec.decode(tokens[begun : position + 1]), begun, units.pop().glued
        if units and _continues(last := units[-1], text):
            text, start, glued = last.text + text, last.start, units.pop().glued
        changed = len(units)
        for part, is_word in self._cut(text):
            units.append(Unit(start, part, is_word, part.strip() in self._markers, glued))
            glued = True
        return changed

    def units(self, tokens: Sequence[int]) -> list[Unit]:
        units: list[Unit] = []
        for position in range(len(tokens)):
            self.push(units, tokens, position)
        return units

    def located(self, text: str) -> tuple[list[Unit], list[tuple[int, int]]]:
        """Return the units of a text, and the characters that each covers after its space."""
        encoding = self.codec.backend.encode(text, add_special_tokens=False)
        units = self.units(encoding.ids)
        return units, places(text, units, encoding.offsets)


def clusters(units: Sequence[Unit], span: range, token_count: int) -> Iterator[tuple[range, int]]:
    """Yield each run of units that share tokens, with the position after its last token."""
    first = span.start
    for index in span:
        if index + 1 == span.stop or not units[index + 1].glued:
            yield range(first, index + 1), units[index + 1].start if index + 1 < span.stop else token_count
            first = index + 1


def _size(unit: str, text: str, end: int) -> int:
    """Return a unit's length in the text, where accents that the tokenizer composed may stand apart."""
    if text.endswith(unit, 0, end):
        return len(unit)
    apart = unicodedata.normalize("NFD", unit)
    sizes = range(len(unit), len(apart) + 1)
    return next((n for n in sizes if unicodedata.normalize("NFD", text[end - n : end]) == apart), len(unit))


def places(text: str, units: Sequence[Unit], offsets: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the start and end of each unit in the text, without its space.

    They are counted back from the tokens' ends, since tokenizers disagree on where a spaced token starts.
    """
    found: list[tuple[int, int]] = []
    for cluster, after in clusters(units, range(len(units)), len(offsets)):
        end, backwards = offsets[after - 1][1], []
        # A tokenizer that composes accents leaves the last one out of its offsets.
        while units[cluster[-1]].is_word and end < len(text) and unicodedata.combining(text[end]):
            end += 1
        for index in reversed(cluster):
            size = _size(units[index].text.removeprefix(" "), text, end)
            backwards.append((end - size, end))
            end -= size + units[index].text.startswith(" ")
        found += reversed(backwards)
    return found


def is_movable(units: Sequence[Unit], index: int) -> bool:
    """Whether a unit may move: any word may, unless it is one of the chat template's own."""
    unit = units[index]
    names_a_role = index and not units[index - 1].text and unit.text in _ROLE_MARKERS
    return unit.is_word and not (unit.is_marker or names_a_role)
