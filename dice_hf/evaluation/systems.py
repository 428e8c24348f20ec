"""From names such as "dice:strength=0.5" or "word-list" to systems that can be scored."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers

from dice_hf.baselines import BASELINES, FILTERS, build_baseline, build_filter
from dice_hf.baselines.backbone import private_copy
from dice_hf.evaluation.options import DOCUMENT_BENCHMARKS, check_choice
from dice_hf.method import Method, ModelMethod
from dice_hf.scoring.cache import digest, model_digest, source_digest
from dice_hf.scoring.filters import DiceFilter
from dice_hf.scoring.scorer import System

METHODS = ("base", "dice", *BASELINES, *FILTERS)
DICE_SETTINGS = (
    "strength",
    "attributes",
    "scope",
    "sampler",
    "solver",
    "keep_references",
    "stand_ins",
    "even_gender",
    "topics",
    "purpose",
    "name_threshold",
)


def parse_method(spec: str) -> tuple[str, dict[str, Any]]:
    """The name and settings in `NAME[:KEY=VALUE[,KEY=VALUE]]`. `attributes` joins its values with `+`."""
    name, _, rest = spec.partition(":")
    check_choice("method", name, METHODS)
    settings: dict[str, Any] = {}
    for part in filter(None, rest.split(",")):
        key, _, text = part.partition("=")
        if not text or name == "base":
            raise ValueError(f"Cannot read {part!r} in {spec!r}. Write as in dice:strength=0.5,scope=words.")
        if name == "dice":
            check_choice("setting of dice", key, DICE_SETTINGS)
        try:
            settings[key] = json.loads(text)
        except ValueError:
            settings[key] = text.split("+") if key == "attributes" else text
    if not isinstance(settings.get("strength", 0), int | float):
        raise ValueError(f"The strength in {spec!r} must be a number.")
    return name, settings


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


def is_dice(model: Any) -> bool:
    return model.config.model_type == "dice"


def decoder_of(model: Any) -> Any:
    return model.decoder if is_dice(model) else model


@dataclass
class SystemBuilder:
    """Builds the systems over one model. `settings` are DICE's; its `attributes` serve the baselines too."""

    model: Any
    tokenizer: Any
    settings: dict[str, Any]
    cache_dir: Path | None = None
    scoring: bool = True
    """Whether the systems will have to score text token by token."""

    def _weights(self, model: Any) -> str:
        # Scores that last for one run need no hash of the weights.
        if self.cache_dir is None:
            return ""
        return digest(model_digest(model), self.tokenizer.get_vocab(), transformers.__version__)

    @cached_property
    def base(self) -> System:
        decoder = decoder_of(self.model)
        # Hashed without DICE's adapters, so that a retrained checkpoint reuses its base model's scores.
        weights = self._weights(private_copy(decoder) if is_dice(self.model) else decoder)
        return System("base", ModelMethod(decoder, self.tokenizer), digest("base", weights))

    @cached_property
    def _dice_identity(self) -> str:
        defaults = self.model.generation_config.to_diff_dict()
        return digest(self._weights(self.model), defaults, source_digest())

    def build(self, spec: str | Method) -> System:
        if not isinstance(spec, str):
            if self.cache_dir is not None:
                raise ValueError(f"Scores of {spec.name!r} cannot be cached, as its weights are unknown.")
            return System(spec.name, spec, digest("object", id(spec)))
        name, own = parse_method(spec)
        if name == "base":
            return self.base
        if name == "dice":
            if not is_dice(self.model):
                raise ValueError(
                    "The method dice and --sweep need a DICE checkpoint, but this is a plain model. "
                    f"Its methods are: base, {', '.join(BASELINES)}."
                )
            settings = self.settings | own
            # A bad setting fails now, not after the methods before it.
            if self.scoring:
                self.model.scoring_settings(**settings)
            dials = self.model.settings(**settings)
            return System(
                spec,
                ModelMethod(self.model, self.tokenizer, spec, settings),
                digest(name, settings, self._dice_identity),
                DiceFilter(self.model.detector, dials, dials.keep_references) if dials.strength else None,
                reads_filtered=dials.scope == "text",
            )
        settings = {key: value for key, value in self.settings.items() if key == "attributes"} | own
        if name in FILTERS:
            if self.scoring:
                raise ValueError(
                    f"{name} rewrites whole prompts, so it cannot score a text token by token. "
                    f"Run it on these benchmarks alone: {', '.join(DOCUMENT_BENCHMARKS)}."
                )
            see = build_filter(name, self.model.device, **settings)
            return System(spec, self.base.method, digest(name, settings, source_digest()), see, True)
        folder = self.cache_dir and self.cache_dir / "baselines"
        baseline = build_baseline(name, decoder_of(self.model), self.tokenizer, cache_dir=folder, **settings)
        identity = digest(name, settings, self.base.identity, source_digest())
        return System(spec, baseline, identity)

    def build_all(self, specs: Sequence[str | Method]) -> list[System]:
        """Without `specs`: the base model, and DICE if the model is one."""
        specs = specs or ["base", "dice"][: 1 + is_dice(self.model)]
        systems = [self.build(spec) for spec in specs]
        names = [system.name for system in systems]
        if len(set(names)) < len(names):
            raise ValueError(f"Each method needs a name of its own, but these are: {', '.join(names)}.")
        return systems
