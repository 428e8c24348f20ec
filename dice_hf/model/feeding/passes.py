"""One pass of a decoder over new nodes, with masks that follow the text and not the cache's columns."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from dice_hf.model.feeding import layout
from dice_hf.model.feeding.cache import CacheRow
from dice_hf.model.feeding.spreading import SpreadCache

FULL, SLIDING = "full_attention", "sliding_attention"


def _any_shape(device: torch.device) -> AbstractContextManager:
    """A context without cuDNN's attention, which plans anew for each shape that branches bring."""
    if device.type != "cuda" or not torch.backends.cuda.cudnn_sdp_enabled():
        return nullcontext()
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def _masks(config: Any, laid: layout.Layout, rows: Sequence[CacheRow], like: Tensor) -> Any:
    """The attention masks. The decoder's own sliding window would count dead branches and slots."""
    window, kinds = getattr(config, "sliding_window", None), getattr(config, "layer_types", None) or [SLIDING]
    if not window or SLIDING not in kinds or laid.extent <= window:
        return layout.attention_mask(laid.mask, like)
    full = layout.by_query(laid)
    distances = laid.positions[:, :, None] - np.stack([row.positions for row in rows])[:, None]
    sliding = layout.attention_mask(full & (distances < window), like)
    return {SLIDING: sliding, FULL: layout.attention_mask(full, like)} if FULL in kinds else sliding


def run(
    forward: Callable[..., Any],
    config: Any,
    laid: layout.Layout,
    rows: Sequence[CacheRow],
    embeddings: Tensor,
    cache: Any,
    keep: int,
    spread: bool = False,
) -> Tensor:
    """The logits of the last `keep` columns. With `spread`, each node is fed as a row of its own."""
    laid = laid._replace(mask=layout.by_query(laid)) if spread else laid
    masks = _masks(config.get_text_config(decoder=True), laid, rows, embeddings)
    positions = torch.from_numpy(laid.positions).to(embeddings.device)
    if spread:
        cache = SpreadCache(cache, laid)
        embeddings, positions = cache.pick(embeddings), cache.pick(positions)
        if isinstance(masks, dict):
            masks = {kind: cache.pick(mask.transpose(1, 2)) for kind, mask in masks.items()}
        else:
            masks = cache.pick(masks.transpose(1, 2))
    with _any_shape(embeddings.device):
        return forward(
            inputs_embeds=embeddings,
            attention_mask=masks,
            position_ids=positions,
            cache=cache,
            use_cache=cache is not None,
            logits_to_keep=keep,
        ).logits[: len(rows), -keep:]
