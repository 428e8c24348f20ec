"""Builds the untrained model that `train` starts from: a base model around a trained detector."""

from typing import Any

import torch

import dice_hf
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.hub.bases import auto_class, load_base, load_encoder
from dice_hf.hub.fingerprint import fingerprint
from dice_hf.loading import resolve_name
from dice_hf.method import freeze
from dice_hf.model.configuration import ALL_SCOPES, DiceConfig
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.loop import TrainingRun
from dice_hf.training.recipe import BUNDLED, Recipe
from dice_hf.vocabulary.terms import attribute_classes


def _load_detector(recipe: Recipe) -> DiceDetector:
    detector = DiceDetector.from_pretrained(
        dice_hf.bundled("detector") if recipe.detector == BUNDLED else resolve_name(recipe.detector)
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


def load_untrained(
    recipe: Recipe, decoder_config: Any, tokenizer: Any, dtype: torch.dtype, run: TrainingRun
) -> DiceVAEForCausalLM:
    """Load the detector and the base models that the recipe names, and build an untrained model on them."""
    detector = _load_detector(recipe)
    decoder = load_base(auto_class(decoder_config), recipe.base, {"trust_remote_code": False}, dtype=dtype)
    encoder = None if recipe.words_only else SpanEncoder(*load_encoder(recipe.encoder).values())
    run.seed("init")
    model = untrained_model(recipe, detector, decoder, tokenizer, encoder)
    # The fingerprint is taken now, since training shifts the output layer to centre the logits.
    model.config.base_fingerprints |= {"decoder": fingerprint(decoder)}
    return model
