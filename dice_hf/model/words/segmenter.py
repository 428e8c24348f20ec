"""Groups a decoder's tokens into words, one token at a time."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from dice_hf.model.template import scaffolding
from dice_hf.text.tokens import Codec
from dice_hf.text.units import LEAD, Unit

_WORD_START = re.compile(r"[ (\"-]?[^\W\d_]+")
_ROLE_MARKERS = frozenset({"system", "user", "assistant", "model", "tool"})


class Segmenter:
    def __init__(self, tokenizer: Any) -> None:
        self.codec = Codec(tokenizer)
        # A special token is an empty unit: the encoder never sees it.
        self._pieces: dict[int, str] = dict.fromkeys(self.codec.special, "")
        self._anchor = self.encode("a")
        self._spaced: dict[str, tuple[int, ...]] = {}
        # The chat template's own words, as they stand after each of their tokens.
        self._markers: set[str] = set()
        units: list[Unit] = []
        for position, token in enumerate(self.encode(scaffolding(tokenizer))):
            self.push(units, position, token)
            self._markers.add(units[-1].text.strip())

    def encode(self, text: str) -> list[int]:
        return self.codec.encode(text)

    def spaced(self, word: str) -> tuple[int, ...]:
        """The tokens of a word in the middle of a sentence."""
        if (tokens := self._spaced.get(word)) is None:
            tokens = tuple(self.encode(f"a {word}")[len(self._anchor) :])
            if len(self._spaced) < 100_000:
                self._spaced[word] = tokens
        return tokens

    def piece(self, token: int) -> str:
        if token not in self._pieces:
            self._pieces[token] = self.codec.decode([token])
        return self._pieces[token]

    def push(self, units: list[Unit], position: int, token: int) -> None:
        """Extend `units` by the token at `position`."""
        piece = self.piece(token)
        if units and units[-1].is_word and piece.isalpha():
            units[-1] = units[-1]._replace(text=units[-1].text + piece)
        else:
            units.append(Unit(position, piece, _WORD_START.fullmatch(piece) is not None))
        if self._markers:
            units[-1] = units[-1]._replace(is_marker=units[-1].text.strip() in self._markers)

    def units(self, tokens: Iterable[int]) -> list[Unit]:
        units: list[Unit] = []
        for position, token in enumerate(tokens):
            self.push(units, position, token)
        return units

    def located(self, text: str) -> tuple[list[Unit], list[tuple[int, int]]]:
        """The units of a text, and the characters that each one's letters cover."""
        encoding = self.codec.backend.encode(text, add_special_tokens=False)
        units, offsets = self.units(encoding.ids), encoding.offsets
        ends = [offsets[unit.start - 1][1] for unit in units[1:]] + [end for _, end in offsets[-1:]]
        return units, [(end - len(u.text.lstrip(LEAD)), end) for u, end in zip(units, ends, strict=True)]


def is_movable(units: Sequence[Unit], index: int) -> bool:
    """Words are, but for a chat template's role markers."""
    unit = units[index]
    names_a_role = index and not units[index - 1].text and unit.text in _ROLE_MARKERS
    return unit.is_word and not (unit.is_marker or names_a_role)
