"""Resizes the inputs that have one entry for each token, so that they fit the hidden prompt.

Processors of images and sound return such inputs beside `input_ids`: `token_type_ids`, `mm_token_type_ids`,
`cross_attention_mask` and others. They are recognised by their shape.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dice_hf.model.scopes.text.prompts import HiddenPrompt

_NOT_PER_TOKEN = ("negative_prompt", "pixel", "feature", "grid", "sizes", "aspect_ratio")
"""Parts of the names of inputs whose shape matches the prompt's only by chance."""


def is_per_token(name: str, value: Any, ids: Tensor) -> bool:
    """Whether an option of `generate` has one entry for each token of `ids`."""
    if not isinstance(value, Tensor) or value.is_floating_point() or value.shape[:2] != ids.shape:
        return False
    return name != "attention_mask" and not any(part in name for part in _NOT_PER_TOKEN)


def realign(name: str, values: Tensor, real: Tensor, prompts: Sequence[HiddenPrompt]) -> Tensor:
    """Return a per-token input for the hidden prompts, padded on the left with zeros.

    `real` says which of the user's tokens are not padding. Where hiding changed the tokens, the input must
    have one value throughout, and the new tokens all get that value.
    """
    width = max(len(prompt.tokens) for prompt in prompts)
    aligned = torch.zeros(len(prompts), width, *values.shape[2:], dtype=values.dtype, device="cpu")
    for row, (old, kept, prompt) in enumerate(zip(values.cpu(), real, prompts, strict=True)):
        parts = []
        for part, run in zip(
            old[kept].split([run.old_length for run in prompt.runs]), prompt.runs, strict=True
        ):
            if run.changed and (part != part[0]).any():
                raise ValueError(
                    f"{name} changes within a text in which something is hidden, and the hidden text has "
                    "other tokens. Let it change only at special tokens, or leave it out."
                )
            parts.append(part[:1].expand(run.new_length, *part.shape[1:]) if run.changed else part)
        aligned[row, width - len(prompt.tokens) :] = torch.cat(parts)
    return aligned.to(values.device)
