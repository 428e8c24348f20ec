"""Puts DICE's own parts on the right devices, beside a decoder that may be split up or offloaded."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from dice_hf.model.feeding.infusion import GatedLora

_OWN_PARTS = ("detector", "encoder", "codebook", "references", "sentence_latent", "slots")


def decoder_device_map(device_map: Any) -> Any:
    """Return the decoder's share of a device map, whose keys may start with `decoder.` or not."""
    if not isinstance(device_map, Mapping):
        return device_map
    return {
        "" if name == "decoder" else name.removeprefix("decoder."): device
        for name, device in device_map.items()
        if name not in _OWN_PARTS
    }


def running_device(layer: Any) -> torch.device:
    """Return where a layer computes. An offloaded layer keeps its weights elsewhere, and reports `meta`."""
    if layer.weight.is_meta:
        return torch.device(layer._hf_hook.execution_device)
    return layer.weight.device


def place_parts(model: Any) -> None:
    """Move each LoRA to where its layer runs, and the other parts to where the decoder's embeddings do."""
    for layer in model.decoder.modules():
        if isinstance(layer, GatedLora):
            # The checkpoint fills these in. peft has put those of offloaded layers on `meta`.
            nn.ModuleList([layer.lora_A, layer.lora_B]).to_empty(device=running_device(layer.base_layer))
    for name, part in model.named_children():
        if name != "decoder":
            part.to(running_device(model.get_input_embeddings()))
    if hasattr(model.decoder, "hf_device_map"):
        # A pipeline leaves a model that has a map where it is, and sends inputs to the map's first entry.
        layers = {f"decoder.{name}".rstrip("."): at for name, at in model.decoder.hf_device_map.items()}
        model.hf_device_map = {"encoder": str(model.device)} | layers
