"""Feeds a decoder embeddings and slots in the text's place. Word and sentence scope share it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dice_hf.detector.detector import DiceDetector
from dice_hf.model import passes
from dice_hf.model.evening import Evener, hides_gender
from dice_hf.model.fitness import Fitness
from dice_hf.model.lengths import check_length
from dice_hf.model.sentence.infusion import Slots, lora_rows
from dice_hf.model.settings import Settings
from dice_hf.model.words import layout
from dice_hf.model.words.cache import DiceCache, Row
from dice_hf.model.words.reading import Reader, View
from dice_hf.model.words.references import References, margin_for
from dice_hf.model.words.segmenter import Segmenter
from dice_hf.model.words.vectors import Codebooks


@dataclass(frozen=True)
class Feeder:
    decoder: Any
    detector: DiceDetector
    segmenter: Segmenter
    codebooks: Codebooks
    references: References
    slots: Slots | None
    limit: int | None
    fitness: Fitness

    def require(self, settings: Settings, extent: int = 0) -> None:
        """Refuse a pass that this decoder would get wrong."""
        slots = self.slots if settings.scope == "sentence" else None
        if flaw := self.fitness.flaw(self.decoder, self.detector.device, slots, extent):
            raise ValueError(
                f"This decoder cannot run scope={settings.scope!r}: {flaw}. "
                "Use generate with scope='text', which needs no training."
            )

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
                prompts = self.segmenter.codec.backend.decode_batch(tokens)
                latents = self.detector.mover(settings).prompts(prompts, settings.strength)
            self.start(cache, settings, latents)
            if settings.even_gender:
                # Word scope hides what the decoder writes too, and its references put the gender back.
                start = None if hides_gender(settings) else 0
                cache.evener = Evener(self.detector, self.segmenter, settings, start)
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
        if cache.evener:
            texts = [row.reading.tokens for row in cache.rows]
            logits = cache.evener.even(logits, texts, torch.from_numpy(mask[:, -keep:]))
        if settings.keep_references:
            logits = self.references(
                logits.flatten(0, 1), views, settings.strength, margin_for(settings)
            ).view_as(logits)
        return logits

    def start(self, cache: DiceCache, settings: Settings, latents: Sequence[Tensor | None]) -> DiceCache:
        """Prepare an empty cache for a batch. A row with a latent gets slots; the others cannot see them."""
        self.require(settings)
        cache.settings, cache.reader = settings, self.reader(settings)
        cache.rows = [Row(latent=latent) for latent in latents]
        if (given := next((latent for latent in latents if latent is not None), None)) is not None:
            assert self.slots
            z = torch.stack([torch.zeros_like(given) if latent is None else latent for latent in latents])
            cache.fill_slots(self.slots(z), latents, self.decoder.dtype)
        return cache

    def feed(
        self, cache: DiceCache, tokens: Sequence[Sequence[int]], wanted: np.ndarray, cached: bool = True
    ) -> tuple[Tensor, list[View | None]]:
        """Logits of the last tokens, of which `wanted` is the attention mask, and the view behind each."""
        assert cache.reader is not None and cache.settings is not None
        rows, strength = cache.rows, cache.reader.strength
        check_length(
            max(len(row.reading.tokens) + len(new) for row, new in zip(rows, tokens, strict=True)), self.limit
        )
        read = cache.reader.read([row.reading for row in rows], tokens, wanted.sum(1).tolist())
        laid = layout.lay_out(rows, read, wanted)
        # Stand-ins can take more positions than the names did.
        check_length(int(laid.positions.max()) + 1, self.limit)
        self.require(cache.settings, laid.extent)
        embedding, device = self.decoder.get_input_embeddings(), self.detector.device
        embeddings = layout.embed(laid.inputs, embedding, strength, device)
        infused = [strength * (row.latent is not None) for row in rows]
        used = cache if cached or any(infused) else None
        with lora_rows(torch.tensor(infused, device=embeddings.device) if any(infused) else None):
            logits = passes.run(
                self.decoder, self.decoder.config, laid, rows, embeddings, used, wanted.shape[1]
            )
        seen = (view for _, views in read for view in views)
        return logits, [next(seen) if real else None for real in wanted.flat]
