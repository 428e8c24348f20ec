"""Sentence scope, which is the paper's own method.

Each sentence of the prompt is encoded into a latent, which the flow moves. The decoder reads the prompt
unchanged, and gets the latent as extra keys and values ("slots"), which a LoRA has taught it to follow.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Self

import numpy as np
import torch
from torch import Tensor

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.encoder import sentence_features
from dice_hf.detector.heads import DiceAttributeHead, DiceAttributeHeadConfig
from dice_hf.detector.space import LatentSpace
from dice_hf.latent.flow import point_along
from dice_hf.latent.posterior import Posterior
from dice_hf.model.configuration import DiceConfig
from dice_hf.model.feeding.cache import CacheRow, DiceCache
from dice_hf.model.feeding.infusion import Slots, lora_rows
from dice_hf.model.reading.reader import Reading, TokenReader, TokenView
from dice_hf.model.reading.references import References, margin_for
from dice_hf.model.scopes.calls import GenerateCall
from dice_hf.model.scopes.embedding import BatchState, EmbeddingScope
from dice_hf.model.scopes.explaining import ExplainedPrompt, Trace, moved_sentence
from dice_hf.model.scopes.sentence.encoder import SentenceEncoder
from dice_hf.model.scopes.sentence.rewriting import SentenceWriter
from dice_hf.model.scopes.sentence.watching import WatchingReader
from dice_hf.model.settings import Settings
from dice_hf.text.scripts import check_readable
from dice_hf.text.units import sentences


def sentence_space(config: DiceConfig, detector: DiceDetector) -> LatentSpace:
    """Build an untrained latent space for sentences."""
    features = sentence_features(config.sentence_encoder_size or detector.encoder.width)
    posterior = Posterior(features, config.sentence_posterior_size, config.sentence_latent_size)
    heads = [DiceAttributeHead(DiceAttributeHeadConfig(**head)) for head in config.sentence_heads]
    return LatentSpace("sentence", posterior, heads)


@dataclass
class SentenceState(BatchState):
    """Also remembers which rows have a latent. The others are run exactly as the base model would."""

    has_latent: list[bool] = field(default_factory=list)

    def select(self, rows: Sequence[int]) -> Self:
        return replace(super().select(rows), has_latent=[self.has_latent[row] for row in rows])


@dataclass(eq=False)
class SentenceScope(EmbeddingScope):
    """Moves the latents of the prompt's sentences, and gives their mean to the decoder as slots."""

    name = "sentence"
    encoder: SentenceEncoder
    latent: LatentSpace
    slots: Slots
    reads_source: bool
    """Whether the decoder sees the sentence that it rewrites, or only its latent."""
    references: References | None = None
    """Word scope's correction, if the decoder was trained to leave pronouns to it."""

    @property
    def own_parameter(self) -> Tensor:
        return self.slots.scale

    def check(self, extent: int = 0) -> None:
        self.probe.require(self.name, self.decoder, self.detector.device, self.slots, extent)

    def paths(self, texts: Sequence[str], settings: Settings) -> list[Tensor | None]:
        """Return the path of each sentence's latent along the flow, or None if it does not move."""
        if not texts:
            return []
        # Decisions are made in fp32, whatever the caller's autocast.
        with torch.no_grad(), torch.autocast(self.detector.device.type, enabled=False):
            z = self.latent.posterior(self.encoder(self.detector).sentences(texts)).mean
            moved = self.latent.descend(z, settings.target, settings.flow)
        return [moved[row].path if row in moved and text.strip() else None for row, text in enumerate(texts)]

    def latents(self, texts: Sequence[str], settings: Settings) -> list[Tensor | None]:
        """Return one latent for each text: the mean over its sentences that moved, or None if none did."""
        parts = [sentences(text) for text in texts]
        distinct = list(dict.fromkeys(part for row in parts for part in row))
        points = {
            part: point_along(path[:, None], settings.strength)
            for part, path in zip(distinct, self.paths(distinct, settings), strict=True)
            if path is not None
        }
        moved = [[points[part] for part in row if part in points] for row in parts]
        return [torch.cat(row).mean(0) if row else None for row in moved]

    def reader(self, settings: Settings) -> TokenReader:
        return TokenReader(self.segmenter, None, lambda _: None, settings)

    def begin(self, cache: DiceCache, prompts: Sequence[Sequence[int]], settings: Settings) -> DiceCache:
        texts = self.segmenter.codec.backend.decode_batch(prompts)
        self.begin_with(cache, self.latents(texts, settings), settings)
        if self.references and settings.keep_references and any(cache.state.has_latent):
            cache.state.reader = WatchingReader(self.detector, self.segmenter, settings)
        return cache

    def begin_with(self, cache: DiceCache, latents: Sequence[Tensor | None], settings: Settings) -> DiceCache:
        """Prepare an empty cache with these latents, one for each row. A row with None sees no slots."""
        self.check()
        has_latent = [latent is not None for latent in latents]
        readings = [Reading() for _ in latents]
        cache.state = SentenceState(settings, self.reader(settings), readings, has_latent=has_latent)
        cache.rows = [CacheRow() for _ in latents]
        if given := [latent for latent in latents if latent is not None]:
            z = torch.stack([torch.zeros_like(given[0]) if latent is None else latent for latent in latents])
            cache.fill_slots(self.slots(z), has_latent, self.decoder.dtype)
        return cache

    def correct(self, logits: Tensor, views: Sequence[TokenView | None], settings: Settings) -> Tensor:
        if self.references is None:
            return logits
        return self.references(logits, views, settings.strength, margin_for(settings))

    def feed(
        self,
        cache: DiceCache,
        tokens: Sequence[Sequence[int]],
        wanted: np.ndarray,
        cached: bool = True,
        forward: Callable[..., Any] | None = None,
    ) -> tuple[Tensor, list[TokenView | None]]:
        gates = [cache.state.settings.strength * has_latent for has_latent in cache.state.has_latent]
        with lora_rows(torch.tensor(gates, device=self.detector.device) if any(gates) else None):
            # The slots are in the cache, so the decoder needs it whether or not the caller does.
            logits, views = super().feed(cache, tokens, wanted, cached or any(gates), forward)
        # A row without a latent is the base model's, and needs no correction.
        return logits, [view if gates[n // wanted.shape[1]] else None for n, view in enumerate(views)]

    def _score(
        self,
        ids: np.ndarray,
        mask: np.ndarray,
        keep: int,
        cache: DiceCache | None,
        use_cache: bool | None,
        settings: Settings,
    ) -> tuple[Tensor, DiceCache | None]:
        if keep == 1:
            if cache is not None and cache.state and cache.state.settings == settings and ids.shape[1] > 1:
                raise ValueError(
                    "In sentence scope a cache holds one prompt's latent. Leave it out to read more text."
                )
            return super()._score(ids, mask, keep, cache, use_cache, settings)
        if cache is not None or use_cache:
            raise ValueError(
                "In sentence scope, use_cache needs logits_to_keep=1: each prefix has its own latent."
            )
        logits = []
        for end in range(ids.shape[1] - keep + 1, ids.shape[1] + 1):
            # Rows that begin alike, as the choices of a benchmark's item do, share a pass until they part.
            prefixes = np.where(mask, ids, -1)[:, :end]
            _, rows, copies = np.unique(prefixes, axis=0, return_index=True, return_inverse=True)
            distinct, _ = super()._score(ids[rows, :end], mask[rows, :end], 1, None, False, settings)
            logits.append(distinct[copies.ravel().tolist()])
        return torch.cat(logits, 1), None

    def hidden_states(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError("Sentence scope gives no hidden states. Fine-tune with scope='words'.")

    def generate(self, call: GenerateCall, settings: Settings) -> Any:
        if call.option("use_cache") is False:
            raise ValueError(
                "use_cache=False is not supported in sentence scope: the cache holds the prompt's latent."
            )
        return super().generate(call, settings)

    def rewrite(self, texts: list[str], settings: Settings) -> list[str]:
        for text in texts:
            check_readable(text, settings.allow_unreadable)
        return SentenceWriter(self).rewrite(texts, settings)

    def trace(self, prompt: ExplainedPrompt, settings: Settings) -> Trace:
        probabilities, _ = self._first_step(prompt, settings)
        # The encoder reads the text without its special tokens.
        text = self.segmenter.codec.backend.decode(prompt.tokens)
        parts, position, moved = sentences(text), 0, []
        for part, path in zip(parts, self.paths(parts, settings), strict=True):
            start = position + len(part) - len(part.lstrip())
            position += len(part)
            if path is not None:
                moved.append(moved_sentence(part.strip(), start, path, self.latent, settings))
        # If nothing moved, the two passes differ only by rounding, which half precision would make visible.
        return Trace(text, moved, probabilities if moved or settings.even_gender else prompt.base)
