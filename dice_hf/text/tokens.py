"""Between a tokenizer's ids and exactly the characters that they stand for."""

import copy
from collections.abc import Sequence
from typing import Any


def private_backend(tokenizer: Any) -> Any:
    """A copy that neither pads nor truncates. Each call of the original rewrites those settings."""
    backend = copy.deepcopy(tokenizer.backend_tokenizer)
    backend.no_padding()
    backend.no_truncation()
    return backend


class Codec:
    """For any stretch of a text. Left to itself, SentencePiece adds and drops a space at the start."""

    def __init__(self, tokenizer: Any) -> None:
        self.backend = private_backend(tokenizer)
        added = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
        self.special = frozenset({*tokenizer.all_special_ids, *added})
        self._anchor = self.encode("a")
        self._lead = "\n" if self.decode(self._anchor) == " a" else ""
        self._lead_tokens = len(self.encode(self._lead))

    def encode(self, text: str) -> list[int]:
        """The tokens of a text that stands at the start."""
        return self.backend.encode(text, add_special_tokens=False).ids

    def decode(self, tokens: Sequence[int]) -> str:
        return self.backend.decode([*self._anchor, *tokens])[len(self.backend.decode(self._anchor)) :]

    def spell(self, text: str) -> list[int]:
        """The inverse of `decode`. Text that only looks like a special token stays text."""
        tokens = self.encode(self._lead + text)[self._lead_tokens :]
        if len(text) > 1 and not self.special.isdisjoint(tokens):
            names = (self.backend.id_to_token(token) for token in tokens if token in self.special)
            if cuts := sorted({text.find(name) + 1 for name in names} - {0}):
                return self.spell(text[: cuts[0]]) + self.spell(text[cuts[0] :])
        return tokens
