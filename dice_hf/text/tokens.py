"""Converts between a tokenizer's ids and exactly the characters that they stand for."""

import copy
from collections.abc import Sequence
from typing import Any


def private_backend(tokenizer: Any) -> Any:
    """Return a copy of the tokenizer's Rust backend that neither pads nor truncates.

    The original cannot be used, since each call of the tokenizer changes those settings on it.
    """
    backend = copy.deepcopy(tokenizer.backend_tokenizer)
    backend.no_padding()
    backend.no_truncation()
    return backend


class Codec:
    """Encodes and decodes any part of a text exactly.

    SentencePiece adds or drops a space at the start of a text, so a known token is put in front and then
    taken off again.
    """

    def __init__(self, tokenizer: Any) -> None:
        self.backend = private_backend(tokenizer)
        added = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
        self.special = frozenset({*tokenizer.all_special_ids, *added})
        self._anchor = self.encode("a")
        self._prefix = "\n" if self.decode(self._anchor) == " a" else ""
        self._prefix_length = len(self.encode(self._prefix))

    def encode(self, text: str) -> list[int]:
        """Return the tokens of a text that stands at the start of a sequence."""
        return self.backend.encode(text, add_special_tokens=False).ids

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the characters that these tokens stand for in the middle of a sequence."""
        return self.backend.decode([*self._anchor, *tokens])[len(self.backend.decode(self._anchor)) :]

    def spell(self, text: str) -> list[int]:
        """Do the inverse of `decode`. Text that looks like a special token is cut, so it stays text."""
        tokens = self.encode(self._prefix + text)[self._prefix_length :]
        if len(text) > 1 and not self.special.isdisjoint(tokens):
            names = (self.backend.id_to_token(token) for token in tokens if token in self.special)
            if cuts := sorted({text.find(name) + 1 for name in names} - {0}):
                return self.spell(text[: cuts[0]]) + self.spell(text[cuts[0] :])
        return tokens
