"""Checks that a base model has the weights that a checkpoint was trained on.

A hash would change with the dtype, and would read every byte. A fingerprint is a few hundred of the weights
themselves, which must agree to within half-precision rounding. It catches mistakes, and not forgery.
"""

import re
from collections.abc import Mapping

import torch
from accelerate.utils import align_module_device
from torch import Tensor, nn

VALUES = 24
"""How many weights are sampled from a matrix."""
STRIDE = 2_654_435_761
"""A large prime, which spreads the samples over a matrix of any size."""
# The tolerances: one step of bf16, and the size below which fp16 has few digits left.
RELATIVE, ABSOLUTE = 2**-7, 2e-7


def _layers(model: nn.Module) -> dict[str, nn.Module]:
    """Return the layers with an unquantised weight matrix, under the names that they have without LoRA."""
    layers = {}
    for name, layer in model.named_modules():
        weight = dict(layer.named_parameters(recurse=False)).get("weight")
        # The pooler is never used, and is random if the weights file has none.
        if weight is None or ".lora_" in name or name.startswith("pooler"):
            continue
        if weight.ndim == 2 and weight.is_floating_point() and weight.element_size() > 1:
            layers[name.removesuffix(".base_layer")] = layer
    return layers


def _sample(matrix: Tensor) -> Tensor:
    weights = matrix.detach().flatten()
    return weights[[step * STRIDE % len(weights) for step in range(1, VALUES + 1)]].float().cpu()


def _sample_layer(layer: nn.Module) -> Tensor:
    with align_module_device(layer):  # An offloaded layer holds no weights until it runs.
        return _sample(layer.get_parameter("weight"))


def fingerprint(model: nn.Module, everywhere: bool = False) -> dict[str, str]:
    """Sample each kind of layer at three depths, since a merged adapter changes only some kinds.

    With `everywhere`, also sample every other layer that is in memory.
    """
    layers = _layers(model)
    kinds: dict[str, list[str]] = {}
    for name in layers:
        kinds.setdefault(re.sub(r"\d+", "", name), []).append(name)
    chosen = {names[place] for names in kinds.values() for place in (0, len(names) // 2, -1)}
    if everywhere:
        chosen |= {name for name, layer in layers.items() if not layer.get_parameter("weight").is_meta}
    samples = {name: _sample_layer(layers[name]).tolist() for name in sorted(chosen)}
    return {name: " ".join(f"{value:.5g}" for value in values) for name, values in samples.items()}


def differences(model: nn.Module, recorded: Mapping[str, str]) -> list[str]:
    """Return the recorded layers whose weights differ. Quantised ones cannot be compared, and are skipped."""
    layers = _layers(model)
    shared = [name for name in recorded if name in layers]
    if not shared:
        return list(recorded)
    return [name for name in shared if not _agree(_sample_layer(layers[name]), recorded[name])]


def differences_in_state(state_dict: Mapping[str, Tensor], recorded: Mapping[str, str]) -> list[str]:
    """Return the recorded layers that have other weights in a state dict. Those that it lacks are skipped."""
    matrices = {
        name.removesuffix(".weight").removesuffix(".base_layer"): tensor
        for name, tensor in state_dict.items()
        if not tensor.is_meta
    }
    shared = [name for name in recorded if name in matrices]
    return [name for name in shared if not _agree(_sample(matrices[name]), recorded[name])]


def _agree(found: Tensor, recorded: str) -> bool:
    try:
        expected = torch.tensor([float(value) for value in recorded.split()]).view_as(found)
    except (AttributeError, ValueError, RuntimeError):
        raise ValueError("base_fingerprints in config.json is damaged. Copy the checkpoint again.") from None
    return torch.allclose(found, expected, rtol=RELATIVE, atol=ABSOLUTE)
