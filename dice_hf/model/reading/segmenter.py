"""Groups a decoder's tokens into words, one token at a time."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from dice_hf.model.template import scaffolding
from dice_hf.text.tokens import Codec
from dice_hf.text.units import GOES_ON, LETTERS, Unit, cut

LONGEST_WORD = 1000
"""Letters. A longer run is several words, or each token would copy all of it."""
_PART = "\N{REPLACEMENT CHARACTER}"
_MOST_PARTS = 8
"""Tokens to wait for a character's last byte. A text may hold the replacement character itself."""
_CONTRACTION = re.compile(r"['’]\w{0,2}")
_ROLE_MARKERS = frozenset({"system", "user", "assistant", "model", "tool"})


def _goes_on(unit: Unit, text: str) -> bool:
    if not GOES_ON.match(text) or _PART in text:
        return False
    if unit.is_word:
        return len(unit.text) < LONGEST_WORD
    # An apostrophe and "M" make a contraction, and "uslim" after them undoes it.
    return bool(_CONTRACTION.fullmatch(unit.text)) and cut(unit.text + text)[0][0] != unit.text


class Segmenter:
    """Words end where they do in the text, though a token may hold a mark too, or half a letter."""

    def __init__(self, tokenizer: Any) -> None:
        self.codec = Codec(tokenizer)
        # A special token is an empty unit: the encoder never sees it.
        self._pieces: dict[int, str] = dict.fromkeys(self.codec.special, "")
        self._added = frozenset(token.content for token in tokenizer.added_tokens_decoder.values())
        self._anchor = self.encode("a")
        self._spaced: dict[str, tuple[int, ...]] = {}
        # The chat template's own words, as they stand after each of their tokens.
        self._markers: set[str] = set()
        units: list[Unit] = []
        for position in range(len(tokens := self.encode(scaffolding(tokenizer)))):
            changed = self.push(units, tokens, position)
            self._markers.update(unit.text.strip() for unit in units[changed:])

    def encode(self, text: str) -> list[int]:
        return self.codec.encode(text)

    def spaced(self, word: str) -> tuple[int, ...]:
        """The tokens of a word in the middle of a sentence."""
        if (tokens := self._spaced.get(word)) is None:
            tokens = tuple(self.encode(f"a {word}")[len(self._anchor) :])
            if len(self._spaced) < 100_000:
                self._spaced[word] = tokens
        return tokens

    def text(self, tokens: Sequence[int]) -> str:
        """Without special tokens."""
        return self.codec.decode([token for token in tokens if self.piece(token)])

    def piece(self, token: int) -> str:
        if token not in self._pieces:
            self._pieces[token] = self.codec.decode([token])
        return self._pieces[token]

    def _cut(self, text: str) -> list[tuple[str, bool]]:
        """Texts of units, each with whether it is a word."""
        if text.removeprefix(" ").isalpha():
            return [(text, True)]
        if text.endswith(_PART) or not LETTERS.search(text):
            return [(text, False)]
        parts = cut(text)
        return [(text, False)] if len(parts) > 1 and (_PART in text or text in self._added) else parts

    def push(self, units: list[Unit], tokens: Sequence[int], position: int) -> int:
        """Extend `units` by the token at `position`. Returns the number of the first unit that changed."""
        text, start, glued = self.piece(tokens[position]), position, False
        if _PART in text and units and units[-1].text.endswith(_PART):
            begun = units[-1].start
            if position - begun < _MOST_PARTS:
                text, start, glued = self.codec.decode(tokens[begun : position + 1]), begun, units.pop().glued
        if units and _goes_on(last := units[-1], text):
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
        """The units of a text, and the characters that each covers after its space."""
        encoding = self.codec.backend.encode(text, add_special_tokens=False)
        units = self.units(encoding.ids)
        return units, places(text, units, encoding.offsets)


def clusters(units: Sequence[Unit], span: range, token_count: int) -> Iterator[tuple[range, int]]:
    """The runs of units that share tokens, each with the position after its last. Most have one unit."""
    first = span.start
    for index in span:
        if index + 1 == span.stop or not units[index + 1].glued:
            yield range(first, index + 1), units[index + 1].start if index + 1 < span.stop else token_count
            first = index + 1


def _size(unit: str, text: str, end: int) -> int:
    """Of the unit in the text, which may write apart the accents that the tokenizer has composed."""
    if text.endswith(unit, 0, end):
        return len(unit)
    apart = unicodedata.normalize("NFD", unit)
    sizes = range(len(unit), len(apart) + 1)
    return next((n for n in sizes if unicodedata.normalize("NFD", text[end - n : end]) == apart), len(unit))


def places(text: str, units: Sequence[Unit], offsets: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Counted back from the tokens' ends: tokenizers differ over where a token with a space starts."""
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
    """Words are, but for a chat template's role markers."""
    unit = units[index]
    names_a_role = index and not units[index - 1].text and unit.text in _ROLE_MARKERS
    return unit.is_word and not (unit.is_marker or names_a_role)
