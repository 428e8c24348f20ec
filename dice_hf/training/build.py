"""The model that a run trains, around loaded base models and a new or a trained detector."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import dice_hf
from dice_hf.detector.configuration import DiceDetectorConfig
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.hub.bases import load_encoder
from dice_hf.latent.flow import FlowOptions
from dice_hf.method import freeze
from dice_hf.model.configuration import ALL_SCOPES, INFUSIONS, SCOPES, DiceConfig
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.detector.roles import vocabulary_roles
from dice_hf.training.recipe import BUNDLED, Recipe
from dice_hf.vocabulary.terms import attribute_classes

_OF_THE_DECODER = ("infusion", "lora_rank", "lora_alpha", "lora_dropout")
_ADJUSTABLE = ("latent_sizes", "posterior_sizes", *_OF_THE_DECODER, "flow")


def _check_names(kind: str, given: Any, choices: Sequence[str]) -> None:
    if unknown := set(given) - set(choices):
        raise ValueError(f"Unknown {kind} {min(unknown)!r}: choose from {', '.join(choices)}.")


def check_config(config: Mapping[str, Any]) -> None:
    """Refuse a wrong field. A transformers config takes any name, and would ignore a mistyped one."""
    _check_names("config field", config, _ADJUSTABLE)
    _check_names("infusion", [config.get("infusion", INFUSIONS[0])], INFUSIONS)
    for name in ("latent_sizes", "posterior_sizes"):
        if name in config and not (isinstance(config[name], dict) and set(config[name]) == set(SCOPES)):
            raise ValueError(f'{name} needs a width for each scope, as in {{"words": 128, "sentence": 256}}.')
    _check_names("flow option", config.get("flow", {}), [field.name for field in fields(FlowOptions)])
    FlowOptions(**config.get("flow", {}))


def _head(attribute: str, classes: list[str], recipe: Recipe, **latent_sizes: int) -> dict[str, Any]:
    shape = {"latent_sizes": latent_sizes, "hidden_sizes": list(recipe.head_sizes)}
    return {"attribute": attribute, "classes": classes, **shape}


def _sizes(recipe: Recipe, scope: str, prefix: str = "") -> dict[str, int]:
    """The widths that the recipe gives this scope, as config fields."""
    given = [name for name in ("latent_sizes", "posterior_sizes") if name in recipe.config]
    return {prefix + name.removesuffix("s"): recipe.config[name][scope] for name in given}


def _config(recipe: Recipe, detector: DiceDetectorConfig, decoder_config: Any) -> DiceConfig:
    config = DiceConfig.from_configs(
        detector,
        decoder_config,
        base_decoder=recipe.base,
        scopes=[scope for scope in ALL_SCOPES if scope != "sentence" or not recipe.words_only],
        rewrite_reads_source=recipe.distillation_weight > 0,
        **{name: recipe.config[name] for name in _OF_THE_DECODER if name in recipe.config},
        **_sizes(recipe, "sentence", "sentence_"),
    )
    config.sentence_heads = [
        _head(head["attribute"], head["classes"], recipe, sentence=config.sentence_latent_size)
        for head in detector.heads
        if not (recipe.words_only or head.get("optional"))
    ]
    return config


def untrained_config(recipe: Recipe, decoder_config: Any, encoder_config: Any) -> DiceConfig:
    """The config of a model whose detector is new too."""
    detector = DiceDetectorConfig(
        # A copy: a config resets the attention implementation of those that it holds.
        encoder=copy.deepcopy(encoder_config),
        base_encoder=recipe.encoder,
        roles=vocabulary_roles(),
        # In full, so that a later release's defaults cannot change what this checkpoint does.
        flow=asdict(FlowOptions(**recipe.config.get("flow", {}))),
        **_sizes(recipe, "words"),
    )
    detector.heads = [
        _head(*pair, recipe, words=detector.latent_size) for pair in attribute_classes().items()
    ]
    return _config(recipe, detector, decoder_config)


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
            f"Sentence scope cannot learn this detector's added attribute, {min(added)!r}. "
            "Pass --words-only, or add that attribute afterwards."
        )
    return detector


def model_around(recipe: Recipe, detector: DiceDetector, decoder: Any, tokenizer: Any) -> DiceVAEForCausalLM:
    """An untrained model around a trained detector, which becomes its own."""
    detector.config.flow |= recipe.config.get("flow", {})
    config = _config(recipe, detector.describe(), decoder.config)
    # An adapted encoder that was made to tag words is no model of sentences, and a slow one.
    own = load_encoder(recipe.encoder) if detector.span_heads and not recipe.words_only else None
    config.sentence_encoder_size = own["encoder"].config.hidden_size if own else 0
    model = DiceVAEForCausalLM(config, decoder=freeze(decoder), tokenizer=tokenizer, detector=detector)
    if own:
        model._sentence_encoder.keep(SpanEncoder(*own.values()), recipe.encoder)
    return model.requires_grad_(False).eval()
