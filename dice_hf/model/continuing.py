"""Calls `generate` on strings and returns strings, for the command line and the demo."""

from collections.abc import Sequence
from typing import Any

import torch

from dice_hf.model.template import rendered_chat


def continue_texts(
    model: Any, prompts: Sequence[str], *, seed: int | None = None, chat: bool = False, **options: Any
) -> list[str]:
    """Return each prompt's continuation, or with `chat` the reply to it. `options` go to `generate`."""
    tokenizer = model.tokenizer
    if chat:
        prompts = rendered_chat(tokenizer, [[{"role": "user", "content": prompt}] for prompt in prompts])
    batch = tokenizer(
        list(prompts), return_tensors="pt", padding=True, add_special_tokens=not chat, verbose=False
    ).to(model.device)
    if seed is not None:
        torch.manual_seed(seed)
    output = model.generate(
        batch.input_ids, attention_mask=batch.attention_mask, pad_token_id=tokenizer.pad_token_id, **options
    )
    # Decode a reply together with its prompt, since SentencePiece drops the space that opens a text.
    wholes, starts = (
        tokenizer.batch_decode(ids, skip_special_tokens=True) for ids in (output, batch.input_ids.long())
    )
    return [whole[len(start) :] for whole, start in zip(wholes, starts, strict=True)]
