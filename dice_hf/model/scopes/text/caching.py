"""Lets a cache go on from one call to the next, although it holds the hidden text and not the user's."""

from typing import Any

import torch
from torch import Tensor

_FILLED = "_dice_tokens"


def remember(cache: Any, sequences: Tensor, mask: Tensor) -> None:
    """Note on the cache what it holds, with -1 for padding. A bare list of states takes no note."""
    if not hasattr(cache, "__dict__"):
        return
    real = torch.nn.functional.pad(mask, (0, sequences.shape[1] - mask.shape[1]), value=1)
    setattr(cache, _FILLED, sequences.masked_fill(real.to(sequences.device) == 0, -1))


def refuse_hidden(cache: Any) -> None:
    """Refuse a cache of hidden text at strength 0, where the base model would take it for the user's."""
    if hasattr(cache, _FILLED) and cache.get_seq_length():
        raise ValueError("This cache was filled with other settings than strength=0.")


def rewind(cache: Any, ids: Tensor, mask: Tensor) -> None:
    """Keep what the cache shares with these ids. Hidden again, a reply can differ from what was written."""
    if cache is None or not (
        length := len(cache) if isinstance(cache, list) else int(cache.get_seq_length())
    ):
        return
    filled = getattr(cache, _FILLED, None)
    if filled is None or len(filled) != len(ids):
        raise ValueError(
            "This cache was not filled by generate in text scope, for this batch and without beams, so it "
            "may hold what should be hidden. Pass an empty one, or a DiceCache with scope='words'."
        )
    width = min(length, ids.shape[1] - 1)
    same = filled[:, :width].to(ids.device) == ids.masked_fill(mask == 0, -1)[:, :width]
    shared = int(same.all(0).cumprod(0).sum())
    if shared == length:
        return
    if shared and cache.is_croppable and not any(cache.is_sliding):
        cache.crop(shared - length)
    else:
        cache.reset()
