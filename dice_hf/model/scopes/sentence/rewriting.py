"""`rewrite` in sentence scope. As in the paper's Algorithm 1, a sentence is decoded from its moved latent."""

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
"""How many sentences are decoded together."""
LEAST_RUNNER_UP = 0.03
"""The probability that a second-best token needs for a second draft to start from it."""
EXTRA_TOKENS = 8
"""How much longer than its source a sentence may become."""


@dataclass
class _Draft:
    tokens: list[int]
    alternative: list[int] | None = None
    """The start of a second draft: the tokens up to the likeliest runner-up, and then that runner-up."""
    runner_up: float = LEAST_RUNNER_UP
    """The probability of that runner-up."""


@dataclass(frozen=True)
class SentenceWriter:
    """Decodes sentences from their latents, greedily."""

    scope: Any
    """The `SentenceScope`."""

    @property
    def separator(self) -> int:
        return self.scope.tokenizer.eos_token_id

    def prefix(self, source: str | None) -> list[int]:
        """Return what the decoder reads before it writes a sentence: a separator, and any source."""
        return [self.separator, *([] if source is None else self.scope.segmenter.encode(f"{source}\n"))]

    def rewrite(self, texts: Sequence[str], settings: Settings) -> list[str]:
        """Write each sentence whose latent moves again, and keep the others and the space between them."""
        parts = [sentences(text) for text in texts]
        distinct = list(dict.fromkeys(part.strip() for row in parts for part in row))
        paths = self.scope.paths(distinct, settings)
        moved = [(text, path) for text, path in zip(distinct, paths, strict=True) if path is not None]
        for text, _ in moved:
            check_length(len(self.prefix(text if self.scope.reads_source else None)) + 1, self.scope.limit)
        written: dict[str, str] = {}
        for start in range(0, len(moved), BATCH):
            batch = moved[start : start + BATCH]
            sources = [text for text, _ in batch]
            latents = [point_along(path[:, None], settings.strength)[0] for _, path in batch]
            written.update(zip(sources, self._write(sources, latents, settings), strict=True))

        def rewritten(part: str) -> str:
            sentence = part.strip()
            return part.replace(sentence, written.get(sentence) or sentence, 1)

        return ["".join(map(rewritten, row)) for row in parts]

    def _write(self, sources: Sequence[str], latents: Sequence[Tensor], settings: Settings) -> list[str]:
        """Decode the sentences. If the heads still see a group in one, try its alternative draft."""
        decode = self.scope.segmenter.codec.backend.decode
        full = replace(settings, strength=1.0)  # The strength has chosen the latent, and the LoRA is all on.
        drafts = self._decode(sources, latents, [[] for _ in sources], full)
        texts = [decode(draft.tokens).strip() for draft in drafts]
        if settings.strength < 1 or not self.scope.reads_source:
            return texts
        paths = self.scope.paths(texts, settings)
        retries = {
            n: draft.alternative
            for n, draft in enumerate(drafts)
            if draft.alternative and paths[n] is not None
        }
        if retries:
            again = self._decode(
                [sources[n] for n in retries], [latents[n] for n in retries], [*retries.values()], full
            )
            others = [decode(draft.tokens).strip() for draft in again]
            for n, text, path in zip(retries, others, self.scope.paths(others, settings), strict=True):
                if text and path is None:
                    texts[n] = text
        return texts

    @torch.no_grad()
    def _decode(
        self,
        sources: Sequence[str],
        latents: Sequence[Tensor],
        starts: Sequence[list[int]],
        settings: Settings,
    ) -> list[_Draft]:
        """Decode greedily from the latents. Each row is forced to begin with the tokens in `starts`."""
        scope = self.scope
        cache = scope.begin_with(DiceCache(), latents, settings)
        tokens = [self.prefix(text if scope.reads_source else None) for text in sources]
        budgets = [len(scope.segmenter.encode(text)) + EXTRA_TOKENS for text in sources]
        if scope.limit:
            room = scope.limit - max(map(len, tokens))
            budgets = [min(budget, room) for budget in budgets]
        drafts = [_Draft([]) for _ in sources]
        unfinished = set(range(len(sources)))
        while unfinished:
            logits, _ = scope.feed(cache, tokens, np.ones((len(sources), 1), dtype=bool))
            top = logits[:, 0].float().softmax(-1).topk(2)
            choices, runners_up = top.indices.tolist(), top.values[:, 1].tolist()
            for row, (draft, start) in enumerate(zip(drafts, starts, strict=True)):
                (best, second), size = choices[row], len(draft.tokens)
                token = start[size] if size < len(start) else best
                tokens[row] = [token]
                if token == self.separator or size == budgets[row]:
                    unfinished.discard(row)
                if row in unfinished:
                    if runners_up[row] > draft.runner_up and second != self.separator:
                        draft.alternative, draft.runner_up = [*draft.tokens, second], runners_up[row]
                    draft.tokens.append(token)
        return drafts
