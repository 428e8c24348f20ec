"""Feeds a decoder embeddings and slots in the text's place. Word and sentence scope share it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from dice_hf.detector.detector import DiceDetector
from dice_hf.model.sentence.infusion import Slots, lora_rows
from dice_hf.model.settings import Settings
from dice_hf.model.words import layout
from dice_hf.model.words.cache import DiceCache, Row
from dice_hf.model.words.reading import Reader, View
from dice_hf.model.words.references import References
from dice_hf.model.words.segmenter import Segmenter
from dice_hf.model.words.vectors import Codebooks


def check_length(tokens: int, limit: int | None) -> None:
    if limit is not None and tokens > limit:
        raise ValueError(
            f"The text reaches {tokens} tokens, and the decoder's limit is {limit}. "
            "Shorten the prompt, or ask for fewer new tokens."
        )


def _any_shape(device: torch.device) -> AbstractContextManager:
    """cuDNN's attention makes a plan for each shape that it meets, and branches keep bringing new ones."""
    if device.type != "cuda" or not torch.backends.cuda.cudnn_sdp_enabled():
        return nullcontext()
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


@dataclass(frozen=True)
class Feeder:
    decoder: Any
    detector: DiceDetector
    segmenter: Segmenter
    codebooks: Codebooks
    references: References
    slots: Slots | None
    limit: int | None

    def reader(self, settings: Settings) -> Reader:
        mover = self.detector.mover(settings) if settings.scope == "words" else None
        return Reader(self.segmenter, mover, self.codebooks, settings)

    def step(
        self, ids: np.ndarray, mask: np.ndarray, keep: int, cache: DiceCache, settings: Settings, cached: bool
    ) -> Tensor:
        """Read these tokens into the cache. Returns the corrected logits of the last `keep`."""
        tokens = [row[real].tolist() for row, real in zip(ids, mask, strict=True)]
        if cache.reader is None:
            latents: Sequence[Tensor | None] = [None] * len(tokens)
            if settings.scope == "sentence":
                texts = self.segmenter.codec.backend.decode_batch(tokens)
                latents = self.detector.mover(settings).prompts(texts, settings.strength)
            self.start(cache, settings, latents)
        elif (settings, len(tokens), self.segmenter) != (
            cache.settings,
            len(cache.rows),
            cache.reader.segmenter,
        ):
            raise ValueError(
                "This cache was filled with other settings, for another batch or by another model."
            )
        elif settings.scope == "sentence" and ids.shape[1] > 1:
            raise ValueError(
                "In sentence scope a cache holds one prompt's latent. Leave it out to read more text."
            )
        logits, views = self.feed(cache, tokens, mask[:, -keep:], cached)
        cache.length += ids.shape[1]
        if settings.keep_references:
            logits = self.references(logits.flatten(0, 1), views, settings.strength).view_as(logits)
        return logits

    def start(self, cache: DiceCache, settings: Settings, latents: Sequence[Tensor | None]) -> DiceCache:
        """Prepare an empty cache for a batch. A row with a latent gets slots; the others cannot see them."""
        cache.settings, cache.reader = settings, self.reader(settings)
        cache.rows = [Row(latent=latent) for latent in latents]
        if (given := next((latent for latent in latents if latent is not None), None)) is not None:
            assert self.slots
            z = torch.stack([torch.zeros_like(given) if latent is None else latent for latent in latents])
            for layer, (keys, values) in enumerate(self.slots(z)):
                cache.update(keys.to(self.decoder.dtype), values.to(self.decoder.dtype), layer)
            for row in cache.rows:
                row.visible = np.full(self.slots.count, row.latent is not None)
        return cache

    def feed(
        self, cache: DiceCache, tokens: Sequence[Sequence[int]], wanted: np.ndarray, cached: bool = True
    ) -> tuple[Tensor, list[View | None]]:
        """Logits of the last tokens, of which `wanted` is the attention mask, and the view behind each."""
        assert cache.reader is not None
        rows, strength = cache.rows, cache.reader.strength
        check_length(
            max(len(row.reading.tokens) + len(new) for row, new in zip(rows, tokens, strict=True)), self.limit
        )
        read = cache.reader.read([row.reading for row in rows], tokens, wanted.sum(1).tolist())
        inputs, positions, mask = layout.lay_out(rows, read, wanted)
        # Stand-ins can take more positions than the names did.
        check_length(int(positions.max()) + 1, self.limit)
        embeddings = layout.embed(inputs, self.decoder.get_input_embeddings(), strength, self.detector.device)
        infused = [strength * (row.latent is not None) for row in rows]
        cached = cached or any(infused)
        gate = torch.tensor(infused, device=embeddings.device) if any(infused) else None
        with lora_rows(gate), _any_shape(embeddings.device):
            logits = self.decoder(
                inputs_embeds=embeddings,
                attention_mask=layout.attention_mask(mask, embeddings),
                position_ids=torch.from_numpy(positions).to(embeddings.device),
                cache=cache if cached else None,
                use_cache=cached,
                logits_to_keep=wanted.shape[1],
            ).logits
        seen = (view for _, views in read for view in views)
        return logits, [next(seen) if real else None for real in wanted.flat]
