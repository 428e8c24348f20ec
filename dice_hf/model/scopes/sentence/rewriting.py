"""`rewrite` in sentence scope: Algorithm 1's output, each sentence decoded from its flowed latent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dice_hf.latent.flow import point_along
from dice_hf.model.feeding.cache import DiceCache
from dice_hf.model.lengths import check_length
from dice_hf.model.settings import Settings
from dice_hf.text.units import sentences

BATCH = 32
LEAST_DOUBT = 0.03
"""A second draft needs a token of at least this probability to turn at."""


@dataclass
class _Draft:
    tokens: list[int]
    turn: list[int] | None = None
    """The tokens up to the likeliest one that was passed over, and that one."""
    doubt: float = LEAST_DOUBT


@dataclass(frozen=True)
class SentenceWriter:
    """Decodes sentences from their latents, greedily."""

    scope: Any
    """The `SentenceScope`."""

    @property
    def separator(self) -> int:
        return self.scope.tokenizer.eos_token_id

    def prefix(self, source: str | None) -> list[int]:
        """What the decoder reads before it writes a sentence: a separator, and the source if it may."""
        return [self.separator, *([] if source is None else self.scope.segmenter.encode(f"{source}\n"))]

    def rewrite(self, texts: Sequence[str], settings: Settings) -> list[str]:
        parts = [sentences(text) for text in texts]
        distinct = list(dict.fromkeys(part.strip() for row in parts for part in row))
        paths = self.scope.paths(distinct, settings)
        moved = [(text, path) for text, path in zip(distinct, paths, strict=True) if path is not None]
        for text, _ in moved:
            check_length(len(self.prefix(text if self.scope.reads_source else None)) + 1, self.scope.limit)
        written: dict[str, str] = {}
        for start in range(0, len(moved), BATCH):
            sources = [text for text, _ in moved[start : start + BATCH]]
            latents = [
                point_along(path[:, None], settings.strength)[0] for _, path in moved[start : start + BATCH]
            ]
            written.update(zip(sources, self._write(sources, latents, settings), strict=True))
        return [
            "".join(part.replace(part.strip(), written.get(part.strip()) or part.strip(), 1) for part in row)
            for row in parts
        ]

    def _write(self, sources: Sequence[str], latents: Sequence[Tensor], settings: Settings) -> list[str]:
        """The sentences. One whose own latent would still move is tried again, from its least sure token."""
        decode = self.scope.segmenter.codec.backend.decode
        full = replace(settings, strength=1.0)
        drafts = self._decode(sources, latents, [[] for _ in sources], full)
        texts = [decode(draft.tokens).strip() for draft in drafts]
        if settings.strength < 1 or not self.scope.reads_source:
            return texts
        paths = self.scope.paths(texts, settings)
        turns = {n: draft.turn for n, draft in enumerate(drafts) if draft.turn and paths[n] is not None}
        if turns:
            again = self._decode(
                [sources[n] for n in turns], [latents[n] for n in turns], [*turns.values()], full
            )
            others = [decode(draft.tokens).strip() for draft in again]
            for n, text, path in zip(turns, others, self.scope.paths(others, settings), strict=True):
                texts[n] = text if text and path is None else texts[n]
        return texts

    @torch.no_grad()
    def _decode(
        self,
        sources: Sequence[str],
        latents: Sequence[Tensor],
        starts: Sequence[list[int]],
        settings: Settings,
    ) -> list[_Draft]:
        """Greedy decoding from the latents, after each row's start."""
        scope = self.scope
        cache = scope.begin_with(DiceCache(), latents, settings)
        tokens = [self.prefix(text if self.scope.reads_source else None) for text in sources]
        room = (scope.limit or 1 << 30) - max(map(len, tokens))
        budgets = [min(len(scope.segmenter.encode(text)) + 8, room) for text in sources]
        drafts = [_Draft([]) for _ in sources]
        open_rows = set(range(len(sources)))
        while open_rows:
            logits, _ = scope.feed(cache, tokens, np.ones((len(sources), 1), dtype=bool))
            top = logits[:, 0].float().softmax(-1).topk(2)
            tokens, doubts = top.indices.tolist(), top.values[:, 1].tolist()
            for row, (draft, start) in enumerate(zip(drafts, starts, strict=True)):
                (best, second), size = tokens[row], len(draft.tokens)
                tokens[row] = [start[size] if size < len(start) else best]
                if tokens[row][0] == self.separator or size == budgets[row]:
                    open_rows.discard(row)
                if row in open_rows:
                    if doubts[row] > draft.doubt and second != self.separator:
                        draft.turn, draft.doubt = [*draft.tokens, second], doubts[row]
                    draft.tokens += tokens[row]
        return drafts
