"""Feeds a batch's few extra nodes as rows of their own.

When one row is fed again from an earlier word, a plain pass pads every other row to its width. A CPU pays for
that padding in full.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from dice_hf.model.feeding.layout import Layout


def nodes_of(laid: Layout) -> list[tuple[int, int]]:
    """Rows and columns: the last of each row, and then the other nodes."""
    last = laid.positions.shape[1] - 1
    extra = [(row, n) for row, inputs in enumerate(laid.inputs) for n in range(last) if inputs[n] is not None]
    return [(row, last) for row in range(len(laid.inputs))] + extra


def is_worth_it(laid: Layout, cache: DynamicCache, device: torch.device) -> bool:
    """Each extra row takes a copy of its keys and values, so they must be few."""
    batch, width = laid.positions.shape
    if (
        width == 1
        or device.type != "cpu"
        or laid.mask.ndim != 2
        or not cache.layers
        or torch.is_grad_enabled()
    ):
        return False
    return len(nodes_of(laid)) <= 1.5 * batch


class SpreadCache(DynamicCache):
    """A cache as a pass sees it that has one node in each row. It is filled as a plain pass would fill it."""

    def __init__(self, cache: DynamicCache, laid: Layout) -> None:
        super().__init__()
        self.layers = cache.layers
        self._rows, self._columns = map(list, zip(*nodes_of(laid), strict=True))
        self._width = laid.positions.shape[1]

    def pick(self, grid: Tensor) -> Tensor:
        """From `[batch, width, ...]` to `[nodes, 1, ...]`."""
        return grid[self._rows, self._columns][:, None]

    def _joined(self, old: Tensor, new: Tensor) -> Tensor:
        batch, heads, past, size = old.shape
        joined = old.new_empty(len(new), heads, past + self._width, size)
        joined[:batch, :, :past], joined[:batch, :, past:] = old, 0
        joined[self._rows, :, [past + column for column in self._columns]] = new[:, :, 0].to(old)
        joined[batch:] = joined[self._rows[batch:]]
        return joined

    def update(
        self, keys: Tensor, values: Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        layer: Any = self.layers[layer_idx]
        keys, values = self._joined(layer.keys, keys), self._joined(layer.values, values)
        layer.keys, layer.values = keys[: len(layer.keys)], values[: len(layer.values)]
        return keys, values
