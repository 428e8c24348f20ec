"""Builds an untrained detector, and the copy of its encoder through which the adapter is trained."""

import copy
from dataclasses import asdict
from typing import Any

from peft import LoraConfig, inject_adapter_in_model

from dice_hf.detector.adapter import AdapterLayout, layers_of, linear_layers, shortened
from dice_hf.detector.configuration import DiceDetectorConfig
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.reader import Reader
from dice_hf.latent.flow import FlowOptions
from dice_hf.training.detector.roles import optional_roles, vocabulary_roles
from dice_hf.vocabulary.terms import attribute_classes

LAYERS, FROZEN, RANK = 4, 1, 32
"""The layers that are run, those of them that get no LoRA, and its rank. Four of distilroberta's six layers
find names nearly as well as all six."""
THRESHOLD = 0.2
"""The energy above which a word moves, which is a probability of 18%. It is low because a miss is a leak."""
NAME_THRESHOLD = 0.2
GAIN, STEPS = 8.0, 32
"""Twice the flow's default length, or a latent on a gentle slope would stop before it is neutral."""
_LORA = {"down": "lora_A", "up": "lora_B"}


def untrained_detector(
    name: str, encoder: Any, encoder_tokenizer: Any, reader: dict[str, int] | None = None
) -> DiceDetector:
    """Build a detector on the encoder `name`. `reader` is the adapter's layout, if not the default one."""
    if (
        not hasattr(encoder, "embeddings")
        or encoder.get_input_embeddings().embedding_dim != encoder.config.hidden_size
    ):
        raise ValueError(
            f"{name} cannot be a detector's encoder, whose embeddings must be as wide as its layers, as "
            "BERT's and RoBERTa's are."
        )
    layers = min(LAYERS, len(layers_of(encoder)))
    config = DiceDetectorConfig(
        encoder=copy.deepcopy(encoder.config),
        base_encoder=name,
        reader=reader or AdapterLayout(layers, min(FROZEN, layers - 1), RANK)._asdict(),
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
    """Copy the adapter, the posterior and the heads of a trained detector, where their shapes fit."""
    if not start.config.reader or start.describe().base_fingerprints != detector.describe().base_fingerprints:
        raise ValueError("--start-from takes a detector that train-detector made from the same --encoder.")
    own, state = detector.trained_state(), start.trained_state()
    fitting = {name: value for name, value in state.items() if name in own and own[name].shape == value.shape}
    detector.load_state_dict(fitting, strict=False)


def trainable_encoder(reader: Reader) -> Any:
    """Return a copy of the encoder that shares the adapter's tensors, so that training it trains them."""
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
