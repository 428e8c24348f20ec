"""Refuses more tokens than the decoder takes, before anything reads them."""

from typing import Any

from torch import Tensor

from dice_hf.model.feeding import check_length
from dice_hf.model.text.generation import context_length
from dice_hf.text.limits import check_size

_CHARACTERS = 16
"""Far more than a token has on average."""


def check_plain_pass(decoder: Any, input_ids: Tensor | None, cache: Any, options: dict[str, Any]) -> None:
    """For the decoder's own `forward`, where padding takes positions unless `position_ids` are given."""
    inputs = options.get("inputs_embeds") if input_ids is None else input_ids[..., None]
    if inputs is None or (limit := context_length(decoder)) is None:
        return
    columns = inputs.shape[-2] + (0 if cache is None else int(cache.get_seq_length()))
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
