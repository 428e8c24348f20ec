"""What training changed in the encoder's layers, and the encoder with those changes merged in."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

from dice_hf.detector.products import PackedLinear


class Layout(NamedTuple):
    """A config's `reader`."""

    layers: int
    """How many of the encoder's layers are run, from the lowest."""
    frozen: int
    """How many of those stay as they are."""
    rank: int
    """Of the LoRA on each linear layer. At 0 the adapter holds its layers' whole weights."""


def layers_of(model: Any) -> nn.ModuleList:
    """An encoder's stack of layers, whatever its architecture calls that."""
    return next(module for module in model.modules() if isinstance(module, nn.ModuleList))


def linear_layers(layer: nn.Module) -> Iterator[tuple[str, nn.Linear]]:
    return ((name, module) for name, module in layer.named_modules() if isinstance(module, nn.Linear))


def key(name: str) -> str:
    """A tensor's name within a layer, as a `ParameterDict` takes it."""
    return name.replace(".", "/")


def untrained_adapter(model: Any, layout: Layout) -> nn.ModuleList:
    """For each adapted layer, its tensors. They change nothing until they are trained or loaded."""
    adapter = nn.ModuleList()
    for layer in layers_of(model)[layout.frozen : layout.layers]:
        tensors = {} if layout.rank else {name: p.detach().clone() for name, p in layer.named_parameters()}
        for name, linear in linear_layers(layer) if layout.rank else ():
            tensors[f"{name}.down"] = nn.Linear(linear.in_features, layout.rank).weight.detach()
            tensors[f"{name}.up"] = torch.zeros(linear.out_features, layout.rank)
        adapter.append(nn.ParameterDict({key(name): nn.Parameter(t, False) for name, t in tensors.items()}))
    return adapter


def shortened(model: Any, layers: int) -> Any:
    """A copy of the encoder with its lowest layers alone. It shares every tensor with the original."""
    shared = {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())}
    short = copy.deepcopy(model, shared)
    del layers_of(short)[layers:]
    return short


@torch.inference_mode(False)
@torch.no_grad()
def merged(model: Any, adapter: nn.ModuleList, layout: Layout) -> Any:
    """A shortened copy of the encoder, which runs as fast as one that has no adapter."""
    short = shortened(model, layout.layers)
    for layer, trained in zip(layers_of(short)[layout.frozen :], adapter, strict=True):
        tensors = dict(trained.named_parameters())
        for name, base in list(layer.named_parameters()):
            owner, _, field = name.rpartition(".")
            weight = tensors.get(key(name), base).detach()
            if field == "weight" and key(f"{owner}.up") in tensors:
                weight = weight.addmm(tensors[key(f"{owner}.up")], tensors[key(f"{owner}.down")])
            setattr(layer.get_submodule(owner), field, nn.Parameter(weight, False))
    for _, linear in linear_layers(layers_of(short)):
        linear.__class__ = PackedLinear
    return short
