"""The key/value cache of a DICE model: the decoder's own, and what each row has read so far."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from dice_hf.model.reading.even_gender import EvenGender
from dice_hf.model.reading.reader import Reading, TokenReader
from dice_hf.model.settings import Settings


@dataclass
class Row:
    reading: Reading = field(default_factory=Reading)
    columns: list[int] = field(default_factory=list)
    """The cache column of each of the reading's nodes."""
    visible: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=bool))
    """The columns that the next token attends to."""
    latent: Tensor | None = None
    """In sentence scope, what fills its slots."""
    positions: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    """Each column's position in the text."""

    def copy(self) -> "Row":
        return Row(self.reading.copy(), self.columns[:], self.visible, self.latent, self.positions)


class DiceCache(DynamicCache):
    """Only grows: a branch that is no longer current is masked, not removed."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.length = 0
        """Input positions consumed, padding included. The number of columns differs from it."""
        self.settings: Settings | None = None
        self.reader: TokenReader | None = None
        self.even_gender: EvenGender | None = None

    def __deepcopy__(self, memo: dict) -> "DiceCache":
        """A copy shares the model that its rows refer to."""
        other = copy.copy(self)
        other.layers = copy.deepcopy(self.layers, memo)
        other._select(range(len(self.rows)))
        return other

    def fill_slots(
        self, layers: Sequence[tuple[Tensor, Tensor]], latents: Sequence[Tensor | None], dtype: torch.dtype
    ) -> None:
        """Start with each layer's slots. Only a row with a latent sees them, and no window leaves them."""
        for layer, (keys, values) in enumerate(layers):
            self.update(keys.to(dtype), values.to(dtype), layer)
        count = layers[0][0].shape[2]
        self.rows = [
            Row(visible=np.full(count, z is not None), latent=z, positions=np.full(count, 2**62))
            for z in latents
        ]

    def _select(self, indices: Sequence[int]) -> None:
        self.rows = [self.rows[index].copy() for index in indices]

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

    def crop(self, *_: int) -> None:
        raise ValueError("A DICE cache cannot be cropped: its columns are not the text's positions.")


def refuse_debiased(cache: object) -> None:
    """For strength 0, where the base model would take moved words and old branches for the text."""
    if isinstance(cache, DiceCache) and cache.rows:
        raise ValueError("This cache was filled with other settings than strength=0.")
