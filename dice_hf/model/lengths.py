"""Refuses a text that is longer than the decoder's context, before any time is spent on reading it."""

from typing import Any

from torch import Tensor
from transformers import Cache

from dice_hf.text.limits import check_size

_CHARACTERS = 16
"""A number of characters that is far more than a token has on average."""


def longest_text(config: Any) -> int | None:
    """Return the most tokens that a model of this config takes, or None if it has no limit (or -1)."""
    limit = getattr(config.get_text_config(decoder=True), "max_position_embeddings", None)
    return limit if limit and limit > 0 else None


def context_length(decoder: Any) -> int | None:
    return longest_text(decoder.config)


def check_length(tokens: int, limit: int | None) -> None:
    if limit is not None and tokens > limit:
        raise ValueError(
            f"The text reaches {tokens} tokens, and the decoder's limit is {limit}. "
            "Shorten the prompt, or ask for fewer new tokens."
        )


def check_plain_pass(decoder: Any, input_ids: Tensor | None, cache: Any, options: dict[str, Any]) -> None:
    """Check the length of a call to the decoder's own `forward`, in which padding takes positions too."""
    inputs = options.get("inputs_embeds") if input_ids is None else input_ids[..., None]
    if inputs is None or (limit := context_length(decoder)) is None:
        return
    columns = inputs.shape[-2] + (int(cache.get_seq_length()) if isinstance(cache, Cache) else 0)
    # Reading the positions waits for the device, so it is done only where it can matter.
    if columns > limit:
        positions = options.get("position_ids")
        check_length(columns if positions is None else int(positions.max()) + 1, limit)


def check_opening(text: str, tokenizer: Any, limit: int | None) -> None:
    """Refuse a text that is far too long without tokenizing all of it."""
    check_size([text])
    if limit is not None and len(text) > (size := 2 * _CHARACTERS * limit):
        count = len(tokenizer(text[:size], add_special_tokens=False, verbose=False).input_ids)
        # Cutting a text can add a few tokens at its end, but cannot double them.
        if count > 2 * limit:
            check_length(count, limit)
