"""Says which words are worth reading in context, from tables that are worked out once for a reader."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from dice_hf.detector.reader import Reader
from dice_hf.detector.space import LatentSpace
from dice_hf.text.units import Window

SURELY_NEUTRAL = 0.98
"""A word that every head finds at least this neutral is in no doubt. Most words are."""
_OPENERS = (
    "The This That These Those There Then They Their It Its I We Our Your What When Where Which Who Why If "
    "For From With And But Because While Although Since After Before During"
)
"""Common words with a capital that, unlike "An", "My" and "Will", are nobody's name."""
CHUNK, SAMPLE = 512, 4


class _Tables(NamedTuple):
    sample: Tensor
    pieces: np.ndarray
    """As `[heads, pieces]`: whether the head is sure that the piece is neutral, by its embedding."""
    openers: np.ndarray
    """The same for the openers, read as a text's first word."""


_tables: WeakKeyDictionary[LatentSpace, _Tables] = WeakKeyDictionary()


@torch.no_grad()
def _tables_of(reader: Reader, latent: LatentSpace) -> _Tables:
    def neutrality(features: Tensor) -> Tensor:
        beliefs = latent.beliefs(latent.posterior(features).mean)
        return torch.stack([log_p[:, 0] for _, log_p in beliefs.values()])

    def sure(neutral: Tensor) -> np.ndarray:
        return (neutral.exp() >= SURELY_NEUTRAL).cpu().numpy()

    embeddings = reader.model.get_input_embeddings().weight
    # A few pieces are judged afresh, which shows whether the weights or the heads have changed since.
    sample = neutrality(reader.without_context(embeddings[-SAMPLE:])).cpu()
    if (known := _tables.get(latent)) is None or not torch.equal(known.sample, sample):
        pieces = torch.cat([neutrality(reader.without_context(some)) for some in embeddings.split(CHUNK)], 1)
        openers = neutrality(reader.words([Window((), word, ()) for word in _OPENERS.split()]))
        known = _tables[latent] = _Tables(sample, sure(pieces), sure(openers))
    return known


class Screen:
    """For some attributes. It saves a pass through the heads, and a read of the device, at each new word."""

    def __init__(self, reader: Reader, latent: LatentSpace, attributes: Sequence[str]) -> None:
        tables, heads = _tables_of(reader, latent), [list(latent.heads).index(name) for name in attributes]
        self._reader, self._plain = reader, tables.pieces[heads].min(0)
        self._openers = {
            word for word, plain in zip(_OPENERS.split(), tables.openers[heads].min(0), strict=True) if plain
        }

    def suspects(self, word: str) -> bool:
        if self._reader.needs_context(word) and word.removeprefix(" ") not in self._openers:
            return True
        return not all(self._plain[piece] for piece in self._reader.pieces(word))
