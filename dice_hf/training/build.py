"""Builds the untrained model that `train` starts from: a base model around a trained detector."""

from collections.abc import Mapping, Sequence
from typing import Any

import dice_hf
from dice_hf.detector.configuration import flow_options
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.method import freeze
from dice_hf.model.configuration import ALL_SCOPES, INFUSIONS, DiceConfig
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.recipe import BUNDLED, Recipe
from dice_hf.vocabulary.terms import attribute_classes

_SIZES = ("sentence_latent_size", "sentence_posterior_size", "lora_rank")
_ADJUSTABLE = (*_SIZES, "lora_alpha", "lora_dropout", "infusion", "flow", "sentence_flow")


def _check_names(kind: str, given: Any, choices: Sequence[str]) -> None:
    if unknown := set(given) - set(choices):
        raise ValueError(f"Unknown {kind} {min(unknown)!r}: choose from {', '.join(choices)}.")


def check_config(config: Mapping[str, Any]) -> None:
    """Refuse a wrong field. A transformers config takes any name, and would ignore a mistyped one."""
    _check_names("config field", config, _ADJUSTABLE)
    _check_names("infusion", [config.get("infusion", INFUSIONS[0])], INFUSIONS)
    for name in _SIZES:
        if name in config and not (isinstance(config[name], int) and config[name] > 0):
            raise ValueError(f"{name} must be a whole number, 1 or more, not {config[name]!r}.")
    for name in ("flow", "sentence_flow"):
        flow_options(config.get(name, {}))


def load_detector(recipe: Recipe) -> DiceDetector:
    detector = DiceDetector.from_pretrained(
        dice_hf.bundled("detector") if recipe.detector == BUNDLED else recipe.detector
    )
    if not recipe.words_only and (added := {*detector.default_attributes} - {*attribute_classes()}):
        raise ValueError(
            f"Sentence scope cannot learn this detector's added attribute, {min(added)!r}. "
            "Pass --words-only, or add that attribute afterwards."
        )
    return detector


def untrained_model(
    recipe: Recipe,
    detector: DiceDetector,
    decoder: Any,
    tokenizer: Any,
    sentence_encoder: SpanEncoder | None = None,
) -> DiceVAEForCausalLM:
    """Build a model with untrained word and sentence scopes. The detector becomes the model's own.

    Without a `sentence_encoder`, sentence scope reads with the detector's base encoder.
    """
    fields = dict(recipe.config)
    detector.config.flow |= fields.pop("flow", {})
    config = DiceConfig.from_configs(
        detector.describe(),
        decoder.config,
        base_decoder=recipe.base,
        scopes=[scope for scope in ALL_SCOPES if scope != "sentence" or not recipe.words_only],
        rewrite_reads_source=recipe.distillation_weight > 0,
        sentence_encoder_size=sentence_encoder.width if sentence_encoder else 0,
        **fields,
    )
    if not recipe.words_only:
        sizes = {"sentence": config.sentence_latent_size}
        shape = {"latent_sizes": sizes, "hidden_sizes": list(recipe.head_sizes)}
        config.sentence_heads = [
            {"attribute": name, "classes": detector.attributes[name], **shape}
            for name in detector.default_attributes
        ]
    model = DiceVAEForCausalLM(config, decoder=freeze(decoder), tokenizer=tokenizer, detector=detector)
    if sentence_encoder:
        model._sentence_encoder.keep(sentence_encoder, recipe.encoder)
    return model.requires_grad_(False).eval()
