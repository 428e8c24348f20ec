"""An untrained detector with a reader, and the encoder through which its adapter is trained."""

import copy
from dataclasses import asdict
from typing import Any

from peft import LoraConfig, inject_adapter_in_model

from dice_hf.detector.adapter import Layout, layers_of, linear_layers, shortened
from dice_hf.detector.configuration import DiceDetectorConfig
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.reader import Reader
from dice_hf.latent.flow import FlowOptions
from dice_hf.training.detector.roles import optional_roles, vocabulary_roles
from dice_hf.vocabulary.terms import attribute_classes

LAYERS, FROZEN, RANK = 4, 1, 32
"""Four layers of distilroberta's six find names nearly as well as all, in two thirds of the time."""
THRESHOLD = 0.2
"""A word moves once a head is 18% sure: a miss leaks, and a reader is surer of itself than it should be."""
NAME_THRESHOLD = 0.2
GAIN, STEPS = 8.0, 32
"""Twice the usual way, in steps of the usual size: on a gentle slope a latent would stop short of neutral."""
_LORA = {"down": "lora_A", "up": "lora_B"}


def untrained_detector(
    name: str, encoder: Any, encoder_tokenizer: Any, reader: dict[str, int] | None = None
) -> DiceDetector:
    """`reader` is the adapter's layout, where it must be that of a detector to go on from."""
    if (
        not hasattr(encoder, "embeddings")
        or encoder.get_input_embeddings().embedding_dim != encoder.config.hidden_size
    ):
        raise ValueError(
            f"A reader starts from an encoder whose embeddings are as wide as its layers, as BERT's, "
            f"and {name} is none."
        )
    layers = min(LAYERS, len(layers_of(encoder)))
    config = DiceDetectorConfig(
        encoder=copy.deepcopy(encoder.config),
        base_encoder=name,
        reader=reader or Layout(layers, min(FROZEN, layers - 1), RANK)._asdict(),
        span_heads=True,
        name_threshold=NAME_THRESHOLD,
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


def trainable_encoder(reader: Reader) -> Any:
    """A copy of the encoder that runs on the adapter's own tensors, so that training it trains them."""
    layout = reader.layout
    model = shortened(reader.model, layout.layers)
    model.set_attn_implementation("eager")  # The fused kernel is far slower to train through on a CPU.
    for layer, tensors in zip(layers_of(model)[layout.frozen :], reader.adapter, strict=True):
        if layout.rank:
            targets = [name for name, _ in linear_layers(layer)]
            lora = LoraConfig(r=layout.rank, lora_alpha=layout.rank, target_modules="|".join(targets))
            inject_adapter_in_model(lora, layer)
        for name, tensor in tensors.named_parameters():
            owner, _, field = name.replace("/", ".").rpartition(".")
            if matrix := _LORA.get(field):
                owner, field = f"{owner}.{matrix}.default", "weight"
            setattr(layer.get_submodule(owner), field, tensor)
    return reader.with_shapes(model.eval())
