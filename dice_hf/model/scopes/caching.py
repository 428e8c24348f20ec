"""Lets text scope reuse a plain transformers cache, which holds the hidden text and not the user's.

The tokens that a cache holds are noted on it as an attribute. The next call compares them with its own.
"""

from typing import Any

import torch
from torch import Tensor

_TOKENS = "_dice_tokens"


def remember(cache: Any, sequences: Tensor, mask: Tensor) -> None:
    """Note on the cache which tokens it holds, with -1 for padding."""
    if not hasattr(cache, "__dict__"):  # Some recurrent models' cache is a bare list of states.
        return
    real = torch.nn.functional.pad(mask, (0, sequences.shape[1] - mask.shape[1]), value=1)
    setattr(cache, _TOKENS, sequences.masked_fill(real.to(sequences.device) == 0, -1))


def refuse_hidden(cache: Any) -> None:
    """Refuse a cache of hidden text at strength 0, where the base model would take it for the user's."""
    if hasattr(cache, _TOKENS) and cache.get_seq_length():
        raise ValueError("This cache was filled with other settings than strength=0.")


def rewind(cache: Any, ids: Tensor, mask: Tensor) -> None:
    """Crop the cache to the start that it shares with these ids.

    A reply that was restored and is now hidden again can differ from what the decoder wrote.
    """
    if cache is None:
        return
    length = len(cache) if isinstance(cache, list) else int(cache.get_seq_length())
    if not length:
        return
    held = getattr(cache, _TOKENS, None)
    if held is None or len(held) != len(ids):
        raise ValueError(
            "This cache was not filled by generate in text scope, for this batch and without beams, so it "
            "may hold what should be hidden. Pass an empty one, or a DiceCache with scope='words'."
        )
    width = min(length, ids.shape[1] - 1)
    same = held[:, :width].to(ids.device) == ids.masked_fill(mask == 0, -1)[:, :width]
    shared = int(same.all(0).cumprod(0).sum())
    if shared == length:
        return
    if shared and cache.is_croppable and not any(cache.is_sliding):
        cache.crop(shared - length)
    else:
        cache.reset()
