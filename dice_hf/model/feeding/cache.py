"""`DiceCache`: the key/value cache of word and sentence scope."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

_ALWAYS_IN_WINDOW = 2**62
"""The position of a slot. It lies after every token, so no sliding window ever leaves it behind."""


@dataclass
class CacheRow:
    """Says what the cache's columns hold for one row of the batch."""

    columns: list[int] = field(default_factory=list)
    """The column of each input that the row has been fed, in the order of feeding."""
    visible: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=bool))
    """Which columns the next token attends to."""
    positions: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    """Each column's position in the text."""


class DiceCache(DynamicCache):
    """The key/value cache that `forward` and `generate` take in word and sentence scope.

    A word can be fed again once the words after it have changed the detector's mind. The cache therefore only
    grows, and masks the columns that are out of date. Pass an empty one, or one that a call returned.

    Example:
        >>> cache = DiceCache()
        >>> first = model(ids[:, :-1], cache=cache)
        >>> last = model(ids[:, -1:], cache=cache)
    """

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[CacheRow] = []
        self.length = 0
        """How many input tokens it has read, padding included. That is not the number of its columns."""
        self.state: Any = None
        """What the scope that fills the cache remembers of the batch. Its `select(rows)` follows beams."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "DiceCache":
        """Copy the cache, without copying the model that its state refers to."""
        other = copy.copy(self)
        other.layers = copy.deepcopy(self.layers, memo)
        other._select(range(len(self.rows)))
        return other

    def fill_slots(
        self, layers: Sequence[tuple[Tensor, Tensor]], visible: Sequence[bool], dtype: torch.dtype
    ) -> None:
        """Start with each layer's keys and values for sentence scope. `visible` says which rows see them."""
        for layer, (keys, values) in enumerate(layers):
            self.update(keys.to(dtype), values.to(dtype), layer)
        count = layers[0][0].shape[2]
        self.rows = [
            CacheRow([], np.full(count, sees), np.full(count, _ALWAYS_IN_WINDOW)) for sees in visible
        ]

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        # Slots are made on one device, and a device map may run this layer on another.
        layer = self.layers[layer_idx] if layer_idx < len(self.layers) else None
        if layer is not None and layer.is_initialized and layer.keys.device != key_states.device:
            layer.device = key_states.device
            layer.keys, layer.values = layer.keys.to(layer.device), layer.values.to(layer.device)
        return super().update(key_states, value_states, layer_idx, *args, **kwargs)

    def _select(self, indices: Sequence[int]) -> None:
        self.rows = [replace(self.rows[index], columns=self.rows[index].columns[:]) for index in indices]
        if self.state is not None:
            self.state = self.state.select(indices)

    def reorder_cache(self, beam_idx: Tensor) -> None:
        super().reorder_cache(beam_idx)
        self._select(beam_idx.tolist())

    def batch_select_indices(self, indices: Tensor) -> None:
        super().batch_select_indices(indices)
        self._select(indices.tolist())

    def batch_repeat_interleave(self, repeats: int) -> None:
        super().batch_repeat_interleave(repeats)
        self._select([index for index in range(len(self.rows)) for _ in range(repeats)])

    def reset(self) -> None:
        DiceCache.__init__(self)

    @property
    def is_croppable(self) -> bool:
        return False

    def crop(self, *_: int) -> NoReturn:
        raise ValueError("A DICE cache cannot be cropped: its columns are not the text's positions.")


def refuse_debiased(cache: object) -> None:
    """Refuse a filled `DiceCache` where the base model runs alone, and would take its columns for a text."""
    if isinstance(cache, DiceCache) and cache.rows:
        raise ValueError("This cache was filled with other settings than strength=0.")
