"""Gradient checkpointing for a DICE model.

transformers' own drops the cache, which holds sentence scope's slots, and recomputes a layer after the call
has switched the LoRA off. This one replays a layer with the cache and the context that it first had.
"""

import copy
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint
from transformers import Cache
from transformers.modeling_layers import GradientCheckpointingLayer


def _snapshot(value: Any) -> Any:
    """Copy a cache as it is now. A shallow copy will do, since an update never writes into a tensor."""
    if not isinstance(value, Cache):
        return value
    cache = copy.copy(value)
    cache.layers = [copy.copy(layer) for layer in value.layers]
    return cache


def _snapshots(args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    return [_snapshot(value) for value in args], {name: _snapshot(value) for name, value in kwargs.items()}


def _checkpointed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    context, original = copy_context(), _snapshots(args, kwargs)
    is_replay = False

    def run(*_: Any) -> Any:
        nonlocal is_replay
        # The first run extends the real cache. A replay gets a copy of the cache as it was before that.
        positional, named = _snapshots(*original) if is_replay else (args, kwargs)
        is_replay = True
        return context.copy().run(forward, *positional, **named)

    # `checkpoint` learns from its arguments which device's random state to restore.
    return checkpoint(run, *filter(torch.is_tensor, args), use_reentrant=False)


def _layers(decoder: Any) -> list[Any]:
    return [layer for layer in decoder.modules() if isinstance(layer, GradientCheckpointingLayer)]


def checkpointed_layers(decoder: Any) -> list[Any]:
    return [layer for layer in _layers(decoder) if getattr(layer.forward, "func", None) is _checkpointed]


def enable(decoder: Any, every: int) -> None:
    """Checkpoint one in `every` of the decoder's layers."""
    if not (layers := _layers(decoder)):
        raise ValueError(f"{type(decoder).__name__} does not support gradient checkpointing.")
    disable(decoder)
    for layer in layers[::every]:
        layer.forward = partial(_checkpointed, layer.forward)


def disable(decoder: Any) -> None:
    for layer in checkpointed_layers(decoder):
        layer.forward = layer.forward.args[0]
