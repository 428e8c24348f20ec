"""Copies of modules: those that share their tensors, and those that are cached until the weights change."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from dice_hf.detector.roles import Router

Module = TypeVar("Module", bound=nn.Module)
Value = TypeVar("Value")


def copy_sharing_tensors(module: Module) -> Module:
    """Return a copy of the module whose parameters and buffers are the original's own objects."""
    shared = {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())}
    return copy.deepcopy(module, shared)


class WeightsCache(Generic[Value]):
    """Holds one value for each module, and builds it again when some weights have moved or changed.

    The values are kept outside the modules, so that they are never saved, copied or pickled with them.
    """

    def __init__(self) -> None:
        self._entries: WeakKeyDictionary[nn.Module, tuple[list[tuple[int, int]], Value]] = WeakKeyDictionary()

    def get(self, module: nn.Module, weights: Iterable[Tensor], build: Callable[[], Value]) -> Value:
        state = [(tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version) for tensor in weights]
        entry = self._entries.get(module)
        if entry is None or entry[0] != state:
            with torch.inference_mode(False), torch.no_grad():
                entry = self._entries[module] = state, build()
        return entry[1]


_cpu_copies = WeightsCache[Any]()


def on_cpu(module: Module) -> Module:
    """Return the module if it is on the CPU, and otherwise a cached copy of it that is."""
    return module if next(module.parameters()).is_cpu else cached_cpu_copy(module)


def cached_cpu_copy(module: Module) -> Module:
    def build() -> Module:
        # Entries are compared by identity, so the copy's routers must return the original's.
        routers = [part for part in module.modules() if isinstance(part, Router)]
        entries = {id(entry): entry for router in routers for entry in router.entries}
        return copy.deepcopy(module, entries).cpu()

    return _cpu_copies.get(module, module.parameters(), build)
