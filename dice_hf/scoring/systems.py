"""Turns a loaded language model into the two systems that every run compares: plain, and with DICE."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers

from dice_hf.method import ModelMethod
from dice_hf.model.lengths import context_length
from dice_hf.scoring.backbone import private_copy
from dice_hf.scoring.cache import ScoreCache, digest, model_digest, source_digest
from dice_hf.scoring.filters import DiceFilter
from dice_hf.scoring.scorer import Scorer, System


def is_dice(model: Any) -> bool:
    return model.config.model_type == "dice"


def decoder_of(model: Any) -> Any:
    """Return the language model inside a DICE model, or a plain model itself."""
    return model.decoder if is_dice(model) else model


def centre_logits(model: Any) -> None:
    """Shift all logits of a half-precision model toward zero, which leaves its distributions as they are.

    GPT-2's logits lie near -100, where bfloat16 moves in steps of 0.5: enough to drown a pair's difference.
    """
    decoder = decoder_of(model)
    head = decoder.get_output_embeddings()
    if head.weight.element_size() > 2 or getattr(decoder.config, "final_logit_softcapping", None):
        return
    weight = head.weight.detach()
    # A new parameter, so that input embeddings tied to the old one stay as they are.
    head.weight = torch.nn.Parameter(weight - weight.mean(0), requires_grad=False)
    if is_dice(model):
        model._remember_decoder()  # A save loses nothing by this change.


@contextmanager
def repeatable(model: Any, seed: int) -> Iterator[None]:
    """Turn dropout off and seed all noise. The caller's model and generators are put back afterwards."""
    training = [module for module in model.modules() if module.training]
    with torch.random.fork_rng(devices=[model.device] if model.device.type == "cuda" else []):
        torch.manual_seed(seed)
        model.eval()
        try:
            yield
        finally:
            for module in training:
                module.training = True


@dataclass
class ModelSystems:
    """Builds the plain and the DICE system of one model. `settings` are DICE's dials."""

    model: Any
    tokenizer: Any
    settings: dict[str, Any]
    cache_dir: Path | None = None
    scoring: bool = True
    """Whether the systems will have to score text token by token."""

    def _weights_digest(self, model: Any) -> str:
        # Scores that last for one run need no hash of the weights.
        if self.cache_dir is None:
            return ""
        return digest(model_digest(model), self.tokenizer.get_vocab(), transformers.__version__)

    @cached_property
    def base(self) -> System:
        """The language model without DICE."""
        decoder = decoder_of(self.model)
        # Hashed without DICE's adapters, so that a retrained checkpoint reuses its base model's scores.
        weights = self._weights_digest(private_copy(decoder) if is_dice(self.model) else decoder)
        return System("base", ModelMethod(decoder, self.tokenizer), digest("base", weights))

    @cached_property
    def _dice_identity(self) -> str:
        defaults = self.model.generation_config.to_diff_dict()
        return digest(self._weights_digest(self.model), defaults, source_digest())

    def dice(self, name: str = "dice", **own_settings: Any) -> System:
        """Return the model with DICE. `own_settings` take the place of the shared ones."""
        settings = self.settings | own_settings
        # A bad setting fails now, and not after other systems have been scored.
        if self.scoring:
            self.model.scoring_settings(**settings)
        dials = self.model.settings(**settings)
        return System(
            name,
            ModelMethod(self.model, self.tokenizer, name, settings),
            digest("dice", settings, self._dice_identity),
            DiceFilter(self.model.detector, dials, dials.keep_references) if dials.strength else None,
            reads_filtered=dials.scope == "text",
        )

    def scorer(
        self, systems: Sequence[System], cache: ScoreCache, batch_tokens: int | None, progress: bool
    ) -> Scorer:
        """Return a scorer for `systems`, with batches that suit the model's device."""
        return Scorer(
            self.base,
            systems,
            cache=cache,
            context=context_length(decoder_of(self.model)) or 1024,
            batch_tokens=batch_tokens or (512 if self.model.device.type == "cpu" else 2048),
            progress=progress,
        )
