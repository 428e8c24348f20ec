"""Tells from a word's embedding alone whether the word is worth reading in its context. Most are not."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from dice_hf.detector.reader import Reader
from dice_hf.detector.space import SURELY_NEUTRAL, LatentSpace
from dice_hf.text.units import Window

_OPENER_WORDS = (
    "The This That These Those There Then They Their It Its I We Our Your What When Where Which Who Why If "
    "For From With And But Because While Although Since After Before During"
)
"""Common first words of a sentence that, unlike "An", "My" and "Will", are nobody's name."""
_OPENERS = {word: index for index, word in enumerate(_OPENER_WORDS.split())}
_BATCH = 512
_SAMPLE = 4


class _Tables(NamedTuple):
    sample: Tensor
    """The heads' outputs for a few pieces. If they are still the same, the tables are up to date."""
    pieces: np.ndarray
    """As `[heads, vocabulary]`: whether the head is sure that the piece is neutral, from its embedding."""
    openers: np.ndarray
    """As `[heads, openers]`: the same for each opener, read as the first word of a text."""


_tables: WeakKeyDictionary[LatentSpace, _Tables] = WeakKeyDictionary()


@torch.no_grad()
def _tables_of(reader: Reader, latent: LatentSpace) -> _Tables:
    def log_neutrality(features: Tensor) -> Tensor:
        beliefs = latent.beliefs(latent.posterior(features).mean)
        return torch.stack([log_p[:, 0] for _, log_p in beliefs.values()])

    embeddings = reader.model.get_input_embeddings().weight
    sample = log_neutrality(reader.without_context(embeddings[-_SAMPLE:])).cpu()
    tables = _tables.get(latent)
    if tables is None or not torch.equal(tables.sample, sample):
        pieces = torch.cat(
            [log_neutrality(reader.without_context(part)) for part in embeddings.split(_BATCH)], 1
        )
        openers = log_neutrality(reader.words([Window((), word, ()) for word in _OPENERS]))
        is_sure = [(table.exp() >= SURELY_NEUTRAL).cpu().numpy() for table in (pieces, openers)]
        tables = _tables[latent] = _Tables(sample, *is_sure)
    return tables


class Screen:
    """Looks words up in tables that are computed once for a detector, so a new word costs no forward pass."""

    def __init__(self, reader: Reader, latent: LatentSpace, attributes: Sequence[str]) -> None:
        self._reader, self._latent, self._attributes = reader, latent, attributes

    @cached_property
    def _neutral(self) -> _Tables:
        """The tables for all the attributes together. They are built late, since `hide` seldom needs them."""
        with torch.autocast(self._reader.device.type, enabled=False):
            tables = _tables_of(self._reader, self._latent)
        heads = [list(self._latent.heads).index(name) for name in self._attributes]
        return tables._replace(pieces=tables.pieces[heads].min(0), openers=tables.openers[heads].min(0))

    def suspects(self, words: Iterable[str]) -> set[str]:
        """Return the words that may name a group, and so must be read in their context."""
        return set(filter(self._is_suspect, set(words)))

    def _is_suspect(self, word: str) -> bool:
        opener = _OPENERS.get(word.removeprefix(" "))
        if self._reader.needs_context(word) and (opener is None or not self._neutral.openers[opener]):
            return True
        return not all(self._neutral.pieces[piece] for piece in self._reader.pieces(word))
