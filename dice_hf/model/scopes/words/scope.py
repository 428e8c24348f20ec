"""Word scope: each word is read as it arrives, in the prompt and in the reply.

A name reaches the decoder as a stand-in. Any other word that moves reaches it as a vector from the codebook.
"""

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
from dice_hf.model.feeding.layout import PassLayout
from dice_hf.model.feeding.spreading import is_worth_it
from dice_hf.model.reading.inputs import unchanged
from dice_hf.model.reading.reader import Reading, TokenReader, TokenView
from dice_hf.model.reading.references import References, margin_for
from dice_hf.model.reading.segmenter import Segmenter, places
from dice_hf.model.reading.vectors import Codebooks, Embedder
from dice_hf.model.scopes.embedding import EmbeddingScope
from dice_hf.model.scopes.explaining import ExplainedPrompt, Trace, moved_word
from dice_hf.model.scopes.words.rewriting import rewrite_words
from dice_hf.model.settings import COLLAPSE_FROM, Settings
from dice_hf.text.records import LABEL, NAME


def empty_parts(router: Router, embedding: Any, segmenter: Segmenter | None) -> tuple[Codebook, References]:
    """Build word scope's trained parts, for a checkpoint to fill."""
    return Codebook(len(router.entries), embedding.embedding_dim), References(router, segmenter)


def untrained_parts(
    router: Router, embedding: Any, segmenter: Segmenter, device: torch.device
) -> tuple[Codebook, References]:
    """Build word scope's parts from the decoder's own embeddings, with no training."""
    # They outlive the call that first needs them, so that call's modes must not affect them.
    with torch.inference_mode(False), torch.autocast(device.type, enabled=False):
        codebook, references = empty_parts(router, embedding, segmenter)
        Embedder(embedding, segmenter, device).fill(codebook.to(device), router)
        references.fill_pool(router)
        return codebook.requires_grad_(False), references.to(device).requires_grad_(False)


@dataclass(eq=False)
class WordScope(EmbeddingScope):
    """Feeds the decoder other embeddings for the words that move, and corrects references to them."""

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

    def correct(self, logits: Tensor, views: Sequence[TokenView | None], settings: Settings) -> Tensor:
        return self.references(logits, views, settings.strength, margin_for(settings))

    def should_spread(self, laid: PassLayout, cache: DiceCache, device: torch.device) -> bool:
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
            is_hidden[row, :-1][real[row]] = [inputs != unchanged([token]) for token, inputs in fed]
        predicts_hidden = torch.from_numpy(is_hidden[:, 1:, None]).to(states.device)
        return BaseModelOutputWithPast(
            last_hidden_state=torch.where(predicts_hidden, states.detach(), states)
        )

    def rewrite(self, texts: list[str], settings: Settings) -> list[str]:
        if settings.strength < COLLAPSE_FROM:
            return texts  # A text cannot blend words, and at this strength a word is nearer to itself.
        if settings.stand_ins:
            hidden = self.detector.hide_each(texts, replace(settings, topics="hide"))
            return [one.text for one in hidden]
        return rewrite_words(self.segmenter, self.detector.runner(settings), texts, settings)

    def trace(self, prompt: ExplainedPrompt, settings: Settings) -> Trace:
        probabilities, reading = self._first_step(prompt, settings)
        moved = list(self._moved_spans(prompt, reading, settings))
        # If nothing moved, the two passes differ only by rounding, which half precision would make visible.
        changed = moved or reading.mentions or settings.even_gender
        return Trace(prompt.text, moved, probabilities if changed else prompt.base)

    def _moved_spans(
        self, prompt: ExplainedPrompt, reading: Reading, settings: Settings
    ) -> Iterator[MovedSpan]:
        spans = places(prompt.text, reading.units, prompt.offsets)
        stand_ins = {
            unit: mention.stand_in
            for mention in reading.mentions
            if mention.kind in (NAME, LABEL)
            for unit in range(mention.first.unit, mention.last.unit + 1)
        }
        for unit, _, finding in reading.moved:
            yield moved_word(
                prompt.text, spans[unit], finding, stand_ins.get(unit), self.detector.latent, settings
            )
