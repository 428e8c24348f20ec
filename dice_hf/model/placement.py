"""Puts the trained parts beside a decoder that a `device_map` may have split up or offloaded."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from dice_hf.model.feeding.infusion import GatedLora


def decoder_device_map(device_map: Any) -> Any:
    """The map by the decoder's own names. It may also give them with `decoder.` in front."""
    if not isinstance(device_map, Mapping):
        return device_map
    return {
        "" if name == "decoder" else name.removeprefix("decoder."): device
        for name, device in device_map.items()
        if name not in ("detector", "encoder", "codebook", "references", "sentence_latent", "slots")
    }


def running_device(layer: Any) -> torch.device:
    """Where a layer computes. An offloaded one keeps its weights elsewhere, and reports `meta`."""
    if layer.weight.is_meta:
        return torch.device(layer._hf_hook.execution_device)
    return layer.weight.device


def place_parts(model: Any) -> None:
    """Move each adapter to where its layer runs, and the other parts to the decoder's input."""
    for layer in model.decoder.modules():
        if isinstance(layer, GatedLora):
            # Left empty, for the checkpoint to fill: peft has put those of offloaded layers on `meta`.
            nn.ModuleList([layer.lora_A, layer.lora_B]).to_empty(device=running_device(layer.base_layer))
    for name, part in model.named_children():
        if name != "decoder":
            part.to(running_device(model.get_input_embeddings()))
    if hasattr(model.decoder, "hf_device_map"):
        # Pipelines leave a model that has a map where it is, and send inputs to its first entry.
        layers = {f"decoder.{name}".rstrip("."): at for name, at in model.decoder.hf_device_map.items()}
        model.hf_device_map = {"encoder": str(model.device)} | layers
