"""An untrained detector with a reader."""

import copy
from dataclasses import asdict
from typing import Any

from dice_hf.data.vocabulary import attribute_classes
from dice_hf.detector.configuration import DiceDetectorConfig
from dice_hf.detector.detector import DiceDetector
from dice_hf.latent.flow import FlowOptions
from dice_hf.training.detector.roles import optional_roles, vocabulary_roles

THRESHOLD = 0.2
"""A word moves once a head is 18% sure: a miss leaks, and a reader is surer of itself than it should be."""
GAIN, STEPS = 8.0, 32
"""Twice the usual way, in steps of the usual size: on a gentle slope a latent would stop short of neutral."""


def untrained_detector(name: str, encoder: Any, encoder_tokenizer: Any) -> DiceDetector:
    if not (
        hasattr(encoder, "embeddings") and hasattr(encoder, "encoder") and encoder.config.model_type == "bert"
    ):
        raise ValueError(f"A reader starts from a BERT model, and {name} is a {encoder.config.model_type}.")
    config = DiceDetectorConfig(
        encoder=copy.deepcopy(encoder.config),
        base_encoder=name,
        reader=True,
        topic_head=True,
        roles=vocabulary_roles(),
        flow=asdict(FlowOptions(threshold=THRESHOLD, gain=GAIN, steps=STEPS)),
    )
    sizes = {"words": config.latent_size}
    config.heads = [
        {"attribute": a, "classes": c, "latent_sizes": sizes} for a, c in attribute_classes().items()
    ]
    words = {"latent_sizes": sizes, "optional": True}
    config.heads += [
        {"attribute": attribute, "classes": classes, "roles": optional_roles(attribute), **words}
        for attribute, classes in attribute_classes(optional=True).items()
    ]
    return DiceDetector(config, encoder=encoder, encoder_tokenizer=encoder_tokenizer).requires_grad_(False)


def copy_weights(detector: DiceDetector, start: DiceDetector) -> None:
    """Copy the reader, the posterior and the heads of a trained detector, where their shapes fit."""
    if not start.config.reader or start.describe().base_fingerprints != detector.describe().base_fingerprints:
        raise ValueError("--start-from takes a detector that train-detector made from the same --encoder.")
    own, state = detector.trained_state(), start.trained_state()
    fitting = {name: value for name, value in state.items() if name in own and own[name].shape == value.shape}
    detector.load_state_dict(fitting, strict=False)
