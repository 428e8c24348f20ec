"""Tells the base weights that a checkpoint was trained on from any others.

A hash would change with the dtype and read every byte. A fingerprint is a few hundred of the weights
themselves, which must agree to within half-precision rounding. It catches mistakes, not forgery.
"""

import re
from collections.abc import Mapping

import torch
from accelerate.utils import align_module_device
from torch import Tensor, nn

VALUES = 24
STRIDE = 2_654_435_761
# One step of bf16, and the size below which fp16 has few digits left.
RELATIVE, ABSOLUTE = 2**-7, 2e-7


def _layers(model: nn.Module) -> dict[str, nn.Module]:
    """Layers with a weight matrix, under the names that they have without LoRA."""
    return {
        name.removesuffix(".base_layer"): layer
        for name, layer in model.named_modules()
        # The pooler is never used, and is random where the weights file has none.
        if ".lora_" not in name and not name.startswith("pooler")
        if (weight := dict(layer.named_parameters(recurse=False)).get("weight")) is not None
        if weight.ndim == 2 and weight.is_floating_point() and weight.element_size() > 1
    }


def _sample(layer: nn.Module) -> Tensor:
    with align_module_device(layer):  # An offloaded layer holds no weights until it runs.
        weights = layer.get_parameter("weight").detach().flatten()
        return weights[[step * STRIDE % len(weights) for step in range(1, VALUES + 1)]].float().cpu()


def fingerprint(model: nn.Module, everywhere: bool = False) -> dict[str, str]:
    """Samples of each kind of layer at three depths, since a merged adapter changes only some kinds."""
    layers = _layers(model)
    kinds: dict[str, list[str]] = {}
    for name in layers:
        kinds.setdefault(re.sub(r"\d+", "", name), []).append(name)
    chosen = {names[place] for names in kinds.values() for place in (0, len(names) // 2, -1)}
    chosen = set(layers) if everywhere else chosen
    return {name: " ".join(f"{x:.5g}" for x in _sample(layers[name]).tolist()) for name in sorted(chosen)}


def differences(model: nn.Module, recorded: Mapping[str, str]) -> list[str]:
    """The recorded layers whose weights differ. Quantised ones cannot be compared, and are passed over."""
    layers = _layers(model)
    shared = [name for name in recorded if name in layers]
    if not shared:
        return list(recorded)
    return [name for name in shared if not _agree(_sample(layers[name]), recorded[name])]


def _agree(found: Tensor, recorded: str) -> bool:
    try:
        expected = torch.tensor([float(value) for value in recorded.split()]).view_as(found)
    except (AttributeError, ValueError, RuntimeError):
        raise ValueError("base_fingerprints in config.json is damaged. Copy the checkpoint again.") from None
    return torch.allclose(found, expected, rtol=RELATIVE, atol=ABSOLUTE)
