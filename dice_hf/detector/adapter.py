"""The adapter, which holds what training changed in the encoder, and the encoder with it merged in."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

from dice_hf.detector.copies import copy_sharing_tensors
from dice_hf.detector.linear import InferenceLinear

_OWN_POSITION_ONLY = ("attention.self.query", "attention.output.dense", "intermediate.dense", "output.dense")
"""In a layer of BERT or RoBERTa, the linear layers whose result at one position affects no other position."""


class AdapterLayout(NamedTuple):
    """Which of the encoder's layers are run and adapted. A detector's config stores it as `reader`."""

    layers: int
    """How many of the encoder's layers are run, from the lowest."""
    frozen: int
    """How many of those are not adapted, from the lowest."""
    rank: int
    """The rank of the LoRA on each linear layer. At 0, the adapter holds its layers' whole weights."""


def layers_of(model: Any) -> nn.ModuleList:
    """Return an encoder's stack of layers, whatever its architecture calls it."""
    return next(module for module in model.modules() if isinstance(module, nn.ModuleList))


def linear_layers(layer: nn.Module) -> Iterator[tuple[str, nn.Linear]]:
    return ((name, module) for name, module in layer.named_modules() if isinstance(module, nn.Linear))


def _key(name: str) -> str:
    """Return a tensor's name in the form that a `ParameterDict` accepts, which is without dots."""
    return name.replace(".", "/")


def untrained_adapter(model: Any, layout: AdapterLayout) -> nn.ModuleList:
    """Return the tensors of each adapted layer. They change nothing until they are trained or loaded."""
    adapter = nn.ModuleList()
    for layer in layers_of(model)[layout.frozen : layout.layers]:
        tensors = {}
        if layout.rank:
            for name, linear in linear_layers(layer):
                tensors[f"{name}.down"] = nn.Linear(linear.in_features, layout.rank).weight.detach()
                tensors[f"{name}.up"] = torch.zeros(linear.out_features, layout.rank)
        else:
            tensors = {name: weight.detach().clone() for name, weight in layer.named_parameters()}
        parameters = {
            _key(name): nn.Parameter(tensor, requires_grad=False) for name, tensor in tensors.items()
        }
        adapter.append(nn.ParameterDict(parameters))
    return adapter


def shortened(model: Any, layers: int) -> Any:
    """Return a copy of the encoder that has only its lowest layers, and shares its tensors."""
    short = copy_sharing_tensors(model)
    del layers_of(short)[layers:]
    return short


def merged(model: Any, adapter: nn.ModuleList, layout: AdapterLayout) -> Any:
    """Return a shortened copy of the encoder for inference, with the adapter added into its weights."""
    short = shortened(model, layout.layers)
    layers = layers_of(short)
    for layer, trained in zip(layers[layout.frozen :], adapter, strict=True):
        tensors = dict(trained.named_parameters())
        for name, base in list(layer.named_parameters()):
            owner, _, field = name.rpartition(".")
            weight = tensors.get(_key(name), base).detach()
            if field == "weight" and _key(f"{owner}.up") in tensors:
                # In place, since autocast would round the result of `addmm`, and the result is kept.
                weight = weight.clone().addmm_(tensors[_key(f"{owner}.up")], tensors[_key(f"{owner}.down")])
            setattr(layer.get_submodule(owner), field, nn.Parameter(weight, requires_grad=False))
    for _, linear in linear_layers(layers):
        linear.__class__ = InferenceLinear
    for name, linear in linear_layers(layers[-1]):
        if isinstance(linear, InferenceLinear):
            linear.feeds_no_attention = name in _OWN_POSITION_ONLY
    return short
