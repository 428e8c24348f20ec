"""Gradient checkpointing that keeps the slots and the LoRA gate. transformers' own would drop both."""

import copy
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from itertools import count
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint
from transformers import Cache
from transformers.modeling_layers import GradientCheckpointingLayer


def _snapshot(value: Any) -> Any:
    """A cache as it is now. A shallow copy will do: an update rebinds tensors, and never writes into them."""
    if not isinstance(value, Cache):
        return value
    cache = copy.copy(value)
    cache.layers = [copy.copy(layer) for layer in value.layers]
    return cache


def _snapshots(args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    return [_snapshot(value) for value in args], {name: _snapshot(value) for name, value in kwargs.items()}


def _recomputed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    # The backward pass comes after the call has closed its LoRA gate and extended its cache.
    context, before, calls = copy_context(), _snapshots(args, kwargs), count()

    def run(*_: Any) -> Any:
        positional, named = _snapshots(*before) if next(calls) else (args, kwargs)
        return context.copy().run(forward, *positional, **named)

    # From its arguments, `checkpoint` learns which device's random state to restore.
    return checkpoint(run, *filter(torch.is_tensor, args), use_reentrant=False)


def _layers(decoder: Any) -> list[Any]:
    return [layer for layer in decoder.modules() if isinstance(layer, GradientCheckpointingLayer)]


def recomputed_layers(decoder: Any) -> list[Any]:
    return [layer for layer in _layers(decoder) if getattr(layer.forward, "func", None) is _recomputed]


def enable(decoder: Any, every: int) -> None:
    if not (layers := _layers(decoder)):
        raise ValueError(f"{type(decoder).__name__} does not support gradient checkpointing.")
    disable(decoder)
    for layer in layers[::every]:
        layer.forward = partial(_recomputed, layer.forward)


def disable(decoder: Any) -> None:
    for layer in recomputed_layers(decoder):
        layer.forward = layer.forward.args[0]
