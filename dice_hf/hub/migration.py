"""Brings a stored checkpoint, detector or head to the newest format. No other module knows the older ones.

Each step takes the contents of config.json and model.safetensors in one format, and gives them in the next.
"""

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from huggingface_hub.errors import StrictDataclassError
from torch import Tensor

FORMAT_VERSION = 6
MODEL_TYPES = CHECKPOINT, DETECTOR, HEAD = "dice", "dice_detector", "dice_attribute_head"

Config = dict[str, Any]
Weights = dict[str, Tensor]


@contextmanager
def well_formed(path: object) -> Iterator[None]:
    """Turn any error that a mistake in a hand-edited config causes into a `ValueError` of one line."""
    try:
        yield
    except (TypeError, KeyError, IndexError, AttributeError, StrictDataclassError) as error:
        raise ValueError(
            f"{path} has a wrong or missing field ({type(error).__name__}: "
            f"{' '.join(str(error).split())}). Correct it, or copy the checkpoint again."
        ) from error


def check_version(version: object) -> None:
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"format_version in config.json must be a whole number from 1, not {version!r}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This checkpoint has format version {version!r}, and this dice_hf reads versions up to "
            f"{FORMAT_VERSION}. Upgrade dice_hf."
        )


def migrate(config: Mapping[str, Any], weights: Weights | None = None) -> tuple[Config, Weights]:
    """Return the config and the weights in the newest format. The config can be migrated alone."""
    check_version(config.get("format_version"))
    stored = copy.deepcopy(dict(config)), dict(weights or {})
    for number in range(config["format_version"], FORMAT_VERSION):
        stored = _STEPS[number](*stored)
    return stored[0] | {"format_version": FORMAT_VERSION}, stored[1]


def _renamed(weights: Weights, pattern: str, replacement: str) -> Weights:
    return {re.sub(pattern, replacement, name): tensor for name, tensor in weights.items()}


def _from_1(config: Config, weights: Weights) -> tuple[Config, Weights]:
    """Format 2 takes routers out of the codebooks, groups the detector's tensors, and adds stand-ins."""
    weights = _renamed(weights, r"codebook\.router\.", "router.layers.")
    if config["model_type"] == CHECKPOINT:
        config |= {"scopes": ["text", "words", "sentence"], "scope": "words", "stand_ins": False}
        weights = _renamed(weights, r"^(?=latent\.|router\.)", "detector.")
    return config, weights


def _from_2(config: Config, weights: Weights) -> tuple[Config, Weights]:
    """Format 3 adds detectors with fine-tuned layers, and optional heads."""
    return ({"optional": False} if config["model_type"] == HEAD else {"reader": False}) | config, weights


def _from_3(config: Config, weights: Weights) -> tuple[Config, Weights]:
    """Format 4 adds checksums."""
    return {"checksums": {}} | config, weights


_DETECTOR_FIELDS = (
    "encoder",
    "base_encoder",
    "base_encoder_revision",
    "reader",
    "topic_head",
    "roles",
    "flow",
)
_HEAD_SHAPE = ("attribute", "classes", "hidden_sizes", "dropout")


def _from_4(config: Config, weights: Weights) -> tuple[Config, Weights]:
    """Format 5 nests the detector's config in the checkpoint's, and moves the sentence latents out of it.

    Only a checkpoint with sentence scope ever used those, so the others drop them.
    """
    if config["model_type"] == HEAD:
        if "sentence" in config["latent_sizes"]:
            config["sentence_space"] = _sentence_space(config)
        return config, weights

    latent, hidden, heads = (config.pop(name) for name in ("latent_sizes", "posterior_sizes", "heads"))
    words = {"latent_sizes": {"words": latent["words"]}, "sentence_space": "", "format_version": 5}
    detector = {"latent_size": latent["words"], "posterior_size": hidden["words"], "format_version": 5}
    detector["heads"] = [head | words for head in heads]
    weights = _renamed(weights, r"latent\.posteriors\.words\.", "latent.posterior.")
    weights = _renamed(weights, r".*latent\.posteriors\.sentence\.", "sentence_latent.posterior.")
    weights = _renamed(weights, r".*latent\.(heads\.[^.]+\.scopes\.sentence\.)", r"sentence_latent.\1")
    if "sentence" in config.get("scopes", ()):
        config |= {"sentence_latent_size": latent["sentence"], "sentence_posterior_size": hidden["sentence"]}
        config["sentence_heads"] = [
            {name: head[name] for name in _HEAD_SHAPE}
            | {"latent_sizes": {"sentence": latent["sentence"]}, "sentence_space": _sentence_space(head)}
            for head in heads
            if "sentence" in head["latent_sizes"]
        ]
    else:
        weights = {name: t for name, t in weights.items() if not name.startswith("sentence_latent.")}
    if config["model_type"] == DETECTOR:
        return config | detector, weights

    detector |= {name: config.pop(name) for name in _DETECTOR_FIELDS if name in config}
    detector |= {"model_type": DETECTOR, "training": config.pop("detector_training", {})}
    encoder = f"{detector['base_encoder']}@{detector.get('base_encoder_revision') or 'main'}"
    for field, key in (("base_fingerprints", "encoder"), ("base_commits", encoder)):
        recorded = config.get(field) or {}
        detector[field] = {key: recorded.pop(key)} if key in recorded else {}
    return config | {"detector": detector}, weights


def _sentence_space(head: Config) -> str:
    """Return the digest of a head's sentence space. The oldest heads have one digest for both spaces."""
    return head.get("sentence_space") or head["latent_space"]


def _from_5(config: Config, weights: Weights) -> tuple[Config, Weights]:
    """Format 6 stores the encoder's trained layers as an adapter. Whole layers become one of rank 0."""
    if config["model_type"] == HEAD:
        return config, weights
    detector = config.get("detector", config)
    if detector.pop("reader", False):
        layers = detector["encoder"]["num_hidden_layers"]
        detector["reader"] = {"layers": layers, "frozen": layers // 3, "rank": 0}
    for nested in (*detector["heads"], *config.get("sentence_heads", ()), detector):
        nested["format_version"] = 6
    for name in list(weights):
        if found := re.fullmatch(r"((?:detector\.)?encoder)\.layers\.(\d+)\.(.+)", name):
            weights[f"{found[1]}.adapter.{found[2]}.{found[3].replace('.', '/')}"] = weights.pop(name)
    return config, weights


_STEPS = {1: _from_1, 2: _from_2, 3: _from_3, 4: _from_4, 5: _from_5}
