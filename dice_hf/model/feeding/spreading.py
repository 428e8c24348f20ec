"""A speed-up for the CPU, which feeds each of a pass's nodes as a row of its own.

When one row is fed again from an earlier word, a plain pass pads every other row to that row's width, and a
CPU pays for the padding in full. A spread pass has one column and a few more rows.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from dice_hf.model.feeding.layout import PassLayout


def nodes_of(laid: PassLayout) -> list[tuple[int, int]]:
    """Return the row and column of each node: first the last node of each row, and then the others."""
    last = laid.positions.shape[1] - 1
    extra = [(row, n) for row, inputs in enumerate(laid.inputs) for n in range(last) if inputs[n] is not None]
    return [(row, last) for row in range(len(laid.inputs))] + extra


def is_worth_it(laid: PassLayout, cache: DynamicCache, device: torch.device) -> bool:
    """Whether spreading saves time. Each extra row needs a copy of its keys and values, so few must do."""
    batch, width = laid.positions.shape
    is_cached_step = laid.mask.ndim == 2 and bool(cache.layers) and not torch.is_grad_enabled()
    return width > 1 and device.type == "cpu" and is_cached_step and len(nodes_of(laid)) <= 1.5 * batch


class SpreadCache(DynamicCache):
    """Shows a cache to a spread pass, and fills it as a plain pass would have."""

    def __init__(self, cache: DynamicCache, laid: PassLayout) -> None:
        super().__init__()
        self.layers = cache.layers
        self._rows, self._columns = map(list, zip(*nodes_of(laid), strict=True))
        self._width = laid.positions.shape[1]

    def pick(self, grid: Tensor) -> Tensor:
        """Turn a `[batch, width, ...]` grid into `[nodes, 1, ...]`."""
        return grid[self._rows, self._columns][:, None]

    def _joined(self, old: Tensor, new: Tensor) -> Tensor:
        """Append the new keys or values in their columns, and give each extra row a copy of its row's."""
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
