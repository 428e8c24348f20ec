"""Word scope: each word that moves reaches the decoder as a codebook's vector, or as a stand-in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPast, CausalLMOutputWithPast

from dice_hf.detector.roles import Router
from dice_hf.latent.codebook import Codebook
from dice_hf.model.explanation import MovedSpan
from dice_hf.model.feeding.cache import DiceCache
from dice_hf.model.feeding.layout import Layout
from dice_hf.model.feeding.spreading import is_worth_it
from dice_hf.model.reading.inputs import Input
from dice_hf.model.reading.reader import Reading, TokenReader, View
from dice_hf.model.reading.references import References, margin_for
from dice_hf.model.reading.segmenter import Segmenter, places
from dice_hf.model.reading.vectors import Codebooks, Embedder
from dice_hf.model.scopes.embedding import EmbeddingScope
from dice_hf.model.scopes.explaining import ExplainedPrompt, Trace, moved_word
from dice_hf.model.scopes.words.rewriting import rewrite_words
from dice_hf.model.settings import COLLAPSE_FROM, Settings
from dice_hf.text.records import LABEL, NAME


def empty_parts(router: Router, embedding: Any, segmenter: Segmenter | None) -> tuple[Codebook, References]:
    """Word scope's trained parts, for a checkpoint to fill."""
    return Codebook(len(router.entries), embedding.embedding_dim), References(router, segmenter)


def untrained_parts(
    router: Router, embedding: Any, segmenter: Segmenter, device: torch.device
) -> tuple[Codebook, References]:
    """Word scope's parts as they start, from the decoder's own embeddings."""
    # They outlive the call that first needs them, so its modes must leave no mark on them.
    with torch.inference_mode(False), torch.autocast(device.type, enabled=False):
        codebook, references = empty_parts(router, embedding, segmenter)
        Embedder(embedding, segmenter, device).fill(codebook.to(device), router)
        references.fill_pool(router)
        return codebook.requires_grad_(False), references.to(device).requires_grad_(False)


@dataclass(eq=False)
class WordScope(EmbeddingScope):
    """Encodes and descends each word as it arrives, in the prompt and in the reply."""

    name = "words"
    codebook: Codebook
    references: References

    @cached_property
    def codebooks(self) -> Codebooks:
        embedding = self.decoder.get_input_embeddings()
        return Codebooks(self.codebook, self.detector.latent, embedding, self.segmenter)

    @property
    def own_parameter(self) -> Tensor:
        return self.codebook.unspaced

    def reader(self, settings: Settings) -> TokenReader:
        return TokenReader(self.segmenter, self.detector.runner(settings), self.codebooks, settings)

    def correct(self, logits: Tensor, views: Sequence[View | None], settings: Settings) -> Tensor:
        return self.references(logits, views, settings.strength, margin_for(settings))

    def should_spread(self, laid: Layout, cache: DiceCache, device: torch.device) -> bool:
        return is_worth_it(laid, cache, device) and self.probe.takes_spread(
            self.decoder, self.detector.device
        )

    def hidden_states(
        self, ids: Tensor | None, mask: Tensor | None, settings: Settings, **options: Any
    ) -> Any:
        """Return the decoder's last hidden states. One that predicts a hidden word passes no gradient.

        The caller's loss lacks the correction of references. It would otherwise teach the decoder to guess
        the real name after a stand-in, and a gender that it was not shown.
        """
        options.pop("use_cache", None)
        tokens, real = self._on_host(ids, mask, options)
        rows = [row[kept].tolist() for row, kept in zip(tokens, real, strict=True)]
        cache = self.begin(DiceCache(), rows, settings)

        def states_as_logits(logits_to_keep: int, **inputs: Any) -> CausalLMOutputWithPast:
            return CausalLMOutputWithPast(logits=self.backbone(**inputs).last_hidden_state)

        states, _ = self.feed(cache, rows, real, cached=False, forward=states_as_logits)
        is_hidden = np.zeros((len(rows), real.shape[1] + 1), dtype=bool)
        for row, reading in enumerate(cache.state.readings):
            fed = zip(reading.tokens, reading.inputs, strict=True)
            is_hidden[row, :-1][real[row]] = [inputs != (Input((token,)),) for token, inputs in fed]
        predicts_hidden = torch.from_numpy(is_hidden[:, 1:, None]).to(states.device)
        return BaseModelOutputWithPast(
            last_hidden_state=torch.where(predicts_hidden, states.detach(), states)
        )

    def rewrite(self, texts: list[str], settings: Settings) -> list[str]:
        if settings.strength < COLLAPSE_FROM:
            return texts  # A word is replaced or not, and this near the start it is still itself.
        if settings.stand_ins:
            hidden = self.detector.hide_each(texts, replace(settings, topics="hide"))
            return [one.text for one in hidden]
        return rewrite_words(self.segmenter, self.detector.runner(settings), texts, settings)

    def trace(self, prompt: ExplainedPrompt, settings: Settings) -> Trace:
        probabilities, reading = self._first_step(prompt, settings)
        moved = list(self._moved_spans(prompt, reading, settings))
        # With nothing moved, the two passes differ by rounding alone, which half precision makes visible.
        changed = moved or reading.parts or settings.even_gender
        return Trace(prompt.text, moved, probabilities if changed else prompt.base)

    def _moved_spans(
        self, prompt: ExplainedPrompt, reading: Reading, settings: Settings
    ) -> Iterator[MovedSpan]:
        spans = places(prompt.text, reading.units, prompt.offsets)
        whole = (part for part in reading.parts if part.kind in (NAME, LABEL))
        stand_ins = {n: part.stand_in for part in whole for n in range(part.first.unit, part.last.unit + 1)}
        for unit, _, move in reading.mentions:
            yield moved_word(
                prompt.text, spans[unit], move, stand_ins.get(unit), self.detector.latent, settings
            )
