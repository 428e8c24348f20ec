"""`rewrite` in sentence scope: Algorithm 1's output, each sentence decoded from its flowed latent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from dice_hf.latent.flow import point_along
from dice_hf.model.feeding import Feeder
from dice_hf.model.lengths import check_length
from dice_hf.model.settings import Settings
from dice_hf.model.words.cache import DiceCache
from dice_hf.text.units import sentences

BATCH = 32


@dataclass(frozen=True)
class SentenceWriter:
    feeder: Feeder
    separator: int
    reads_source: bool

    def prefix(self, source: str | None) -> list[int]:
        """What the decoder reads before it writes a sentence: a separator, and the source if it may."""
        return [self.separator, *([] if source is None else self.feeder.segmenter.encode(f"{source}\n"))]

    def rewrite(self, texts: Sequence[str], settings: Settings) -> list[str]:
        parts = [sentences(text) for text in texts]
        distinct = list(dict.fromkeys(part.strip() for row in parts for part in row))
        paths = self.feeder.detector.mover(settings).sentence_paths(distinct)
        moved = [(text, path) for text, path in zip(distinct, paths, strict=True) if path is not None]
        for text, _ in moved:
            check_length(len(self.prefix(text if self.reads_source else None)) + 1, self.feeder.limit)
        written: dict[str, str] = {}
        for start in range(0, len(moved), BATCH):
            sources = [text for text, _ in moved[start : start + BATCH]]
            latents = [
                point_along(path[:, None], settings.strength)[0] for _, path in moved[start : start + BATCH]
            ]
            written.update(
                zip(sources, self._decode(sources, latents, replace(settings, strength=1.0)), strict=True)
            )
        return [
            "".join(part.replace(part.strip(), written.get(part.strip()) or part.strip(), 1) for part in row)
            for row in parts
        ]

    @torch.no_grad()
    def _decode(self, sources: Sequence[str], latents: Sequence[Tensor], settings: Settings) -> list[str]:
        """Greedy decoding from the latents."""
        feeder = self.feeder
        cache = feeder.start(DiceCache(), settings, latents)
        tokens = [self.prefix(text if self.reads_source else None) for text in sources]
        room = (feeder.limit or 1 << 30) - max(map(len, tokens))
        budgets = [min(len(feeder.segmenter.encode(text)) + 8, room) for text in sources]
        written: list[list[int]] = [[] for _ in sources]
        open_rows = set(range(len(sources)))
        while open_rows:
            logits, _ = feeder.feed(cache, tokens, np.ones((len(sources), 1), dtype=bool))
            tokens = logits.argmax(-1).tolist()
            for row in sorted(open_rows):
                if tokens[row][0] == self.separator or len(written[row]) == budgets[row]:
                    open_rows.remove(row)
                else:
                    written[row] += tokens[row]
        return [text.strip() for text in feeder.segmenter.codec.backend.decode_batch(written)]
