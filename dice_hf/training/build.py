"""The model that a run trains, around loaded base models and a new or a trained detector."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import dice_hf
from dice_hf.data.vocabulary import attribute_classes
from dice_hf.detector.configuration import DiceDetectorConfig
from dice_hf.detector.detector import DiceDetector
from dice_hf.latent.flow import FlowOptions
from dice_hf.method import freeze
from dice_hf.model.configuration import ALL_SCOPES, INFUSIONS, SCOPES, DiceConfig, attached_config
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.detector.roles import vocabulary_roles
from dice_hf.training.recipe import BUNDLED, Recipe

_ADJUSTABLE = (
    "latent_sizes",
    "posterior_sizes",
    "infusion",
    "lora_rank",
    "lora_alpha",
    "lora_dropout",
    "flow",
)


def _check_names(kind: str, given: Any, choices: Sequence[str]) -> None:
    if unknown := set(given) - set(choices):
        raise ValueError(f"Unknown {kind} {min(unknown)!r}: choose from {', '.join(choices)}.")


def check_config(config: Mapping[str, Any]) -> None:
    """A transformers config takes any name, so a mistyped one would be ignored."""
    _check_names("config field", config, _ADJUSTABLE)
    _check_names("infusion", [config.get("infusion", INFUSIONS[0])], INFUSIONS)
    for name in ("latent_sizes", "posterior_sizes"):
        if name in config and not (isinstance(config[name], dict) and set(config[name]) == set(SCOPES)):
            raise ValueError(f'{name} needs a width for each scope, as in {{"words": 128, "sentence": 256}}.')
    _check_names("flow option", config.get("flow", {}), [field.name for field in fields(FlowOptions)])
    FlowOptions(**config.get("flow", {}))


def _decoder_fields(recipe: Recipe) -> dict[str, Any]:
    return {
        "base_decoder": recipe.base,
        "scopes": [scope for scope in ALL_SCOPES if scope != "sentence" or not recipe.words_only],
        "rewrite_reads_source": recipe.distillation_weight > 0,
        **recipe.config,
    }


def untrained_config(recipe: Recipe, decoder_config: Any, encoder_config: Any) -> DiceConfig:
    # A copy: a config resets the attention implementation of those it holds.
    detector = DiceDetectorConfig(
        encoder=copy.deepcopy(encoder_config), base_encoder=recipe.encoder, roles=vocabulary_roles()
    )
    config = attached_config(detector, decoder_config, **_decoder_fields(recipe))
    # In full, so that a later release's defaults cannot change what this checkpoint does.
    config.flow = asdict(FlowOptions(**config.flow))
    shape = {"latent_sizes": config.latent_sizes, "hidden_sizes": list(recipe.head_sizes)}
    config.heads = [
        {"attribute": name, "classes": classes, **shape} for name, classes in attribute_classes().items()
    ]
    return config


def untrained_model(recipe: Recipe, *, decoder: Any, encoder: Any, **tokenizers: Any) -> DiceVAEForCausalLM:
    config = untrained_config(recipe, decoder.config, encoder.config)
    model = DiceVAEForCausalLM(config, decoder=freeze(decoder), encoder=encoder, **tokenizers)
    return model.requires_grad_(False).eval()


def load_detector(recipe: Recipe) -> DiceDetector:
    detector = DiceDetector.from_pretrained(
        dice_hf.bundled("detector") if recipe.detector == BUNDLED else recipe.detector
    )
    if not recipe.words_only and (added := {*detector.default_attributes} - {*attribute_classes()}):
        raise ValueError(
            f"Training sentence scope would undo this detector's head for {min(added)!r}. "
            "Pass --words-only, or add that attribute afterwards."
        )
    return detector


def model_around(recipe: Recipe, detector: DiceDetector, decoder: Any, tokenizer: Any) -> DiceVAEForCausalLM:
    flow = detector.config.flow | recipe.config.get("flow", {})
    config = attached_config(detector.describe(), decoder.config, **_decoder_fields(recipe) | {"flow": flow})
    model = DiceVAEForCausalLM(config, decoder=freeze(decoder), tokenizer=tokenizer, detector=detector)
    return model.requires_grad_(False).eval()
