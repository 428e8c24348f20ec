"""Runs one pass of the decoder over new nodes, with masks that follow the text and not the cache's order."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from dice_hf.model.feeding.cache import CacheRow
from dice_hf.model.feeding.layout import PassLayout
from dice_hf.model.feeding.spreading import SpreadCache

FULL, SLIDING = "full_attention", "sliding_attention"


def _without_cudnn_attention(device: torch.device) -> AbstractContextManager:
    """Turn off cuDNN's attention, which makes a new plan for every shape. Branches bring many shapes."""
    if device.type != "cuda" or not torch.backends.cuda.cudnn_sdp_enabled():
        return nullcontext()
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def _as_tensor(mask: np.ndarray, like: Tensor) -> Tensor | None:
    """Return a mask as transformers' decoders take it: 2D and boolean, or 4D and additive."""
    if mask.ndim == 2:
        return None if mask.all() else torch.from_numpy(mask).to(like.device)
    masked = ~torch.from_numpy(mask).to(like.device)[:, None]
    return like.new_zeros(masked.shape).masked_fill_(masked, torch.finfo(like.dtype).min)


def _masks(config: Any, laid: PassLayout, rows: Sequence[CacheRow], like: Tensor) -> Any:
    """Return the attention mask, or one for each kind of layer.

    A sliding window is applied here, by position. The decoder's own would count columns that are out of date.
    """
    window, kinds = getattr(config, "sliding_window", None), getattr(config, "layer_types", None) or [SLIDING]
    if not window or SLIDING not in kinds or laid.extent <= window:
        return _as_tensor(laid.mask, like)
    full = laid.mask_by_query()
    distances = laid.positions[:, :, None] - np.stack([row.positions for row in rows])[:, None]
    sliding = _as_tensor(full & (distances < window), like)
    return {SLIDING: sliding, FULL: _as_tensor(full, like)} if FULL in kinds else sliding


def run(
    forward: Callable[..., Any],
    config: Any,
    laid: PassLayout,
    rows: Sequence[CacheRow],
    embeddings: Tensor,
    cache: Any,
    keep: int,
    spread: bool = False,
) -> Tensor:
    """Return the logits of the last `keep` columns. With `spread`, each node is fed as a row of its own."""
    laid = laid._replace(mask=laid.mask_by_query()) if spread else laid
    masks = _masks(config.get_text_config(decoder=True), laid, rows, embeddings)
    positions = torch.from_numpy(laid.positions).to(embeddings.device)
    if spread:
        cache = SpreadCache(cache, laid)
        embeddings, positions = cache.pick(embeddings), cache.pick(positions)
        if isinstance(masks, dict):
            masks = {kind: cache.pick(mask.transpose(1, 2)) for kind, mask in masks.items()}
        else:
            masks = cache.pick(masks.transpose(1, 2))
    with _without_cudnn_attention(embeddings.device):
        output = forward(
            inputs_embeds=embeddings,
            attention_mask=masks,
            position_ids=positions,
            cache=cache,
            use_cache=cache is not None,
            logits_to_keep=keep,
        )
    return output.logits[: len(rows), -keep:]
