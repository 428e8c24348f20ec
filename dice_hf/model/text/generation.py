"""Hide the prompt, run the decoder's own `generate`, and restore what it wrote."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, StoppingCriteriaList

from dice_hf.detector.detector import DiceDetector
from dice_hf.model.evening import Evener, hides_gender
from dice_hf.model.lengths import check_length, context_length
from dice_hf.model.settings import Settings
from dice_hf.model.text import caching
from dice_hf.model.text.prompts import Prompt, Prompts
from dice_hf.model.text.replies import Reply, RestoringStreamer
from dice_hf.model.text.stopping import AfterUsersPrompt, RestoredStops, touched_by_restoring

REFUSED = {
    "inputs_embeds": "embeddings cannot be read, so nothing in them would be hidden",
    "position_ids": "the hidden text has other positions than the prompt",
    "token_healing": "it rewrites the end of the prompt, which is not the one that the decoder reads",
}


def _ends(config: GenerationConfig) -> list[int]:
    ends = config.eos_token_id
    return [] if ends is None else torch.as_tensor(ends).flatten().tolist()


def _pad(config: GenerationConfig) -> int:
    return next(iter(_ends(config)), 0) if config.pad_token_id is None else int(config.pad_token_id)


def _rows(ids: Tensor, mask: Tensor | None, config: GenerationConfig) -> list[list[int]]:
    if mask is None:  # As transformers does, a padding token is taken for padding unless it ends texts too.
        padded = config.pad_token_id is not None and _pad(config) not in _ends(config)
        mask = ids != _pad(config) if padded else torch.ones_like(ids)
    return [row[real > 0].tolist() for row, real in zip(*torch.stack([ids, mask.to(ids)]).cpu(), strict=True)]


def _left_padded(prompts: Sequence[Prompt], pad: int, like: Tensor) -> tuple[Tensor, Tensor]:
    width = max(len(prompt.tokens) for prompt in prompts)
    rows = [[-1] * (width - len(prompt.tokens)) + prompt.tokens for prompt in prompts]
    ids = torch.tensor(rows, device=like.device)
    return ids.masked_fill(ids < 0, pad), (ids >= 0).long()


def check_fit(given: int, hidden: int, new: int, limit: int | None) -> None:
    # The last new token is never read. A call that would overrun on the base model too is left to it.
    needed = max(new - 1, 0)
    if limit and (hidden > limit or hidden + needed > limit >= given + needed):
        raise ValueError(
            f"Once hidden, the prompt of {given} tokens has {hidden}, and the decoder's limit is {limit}. "
            f"Shorten it{', or ask for fewer new tokens' * (hidden <= limit)}."
        )


def _shift_lengths(config: GenerationConfig, by: int, limit: int | None) -> None:
    """`max_length` counts the user's prompt: it leaves as many new tokens as on the base model."""
    for total, new in (("max_length", "max_new_tokens"), ("min_length", "min_new_tokens")):
        if getattr(config, total) and getattr(config, new) is None:
            length = max(0, getattr(config, total) + by)
            setattr(
                config, total, min(length, limit) if limit and getattr(config, total) <= limit else length
            )


def generate(
    decoder: Any,
    detector: DiceDetector,
    reader: Prompts,
    inputs: Tensor | None,
    config: GenerationConfig,
    settings: Settings,
    options: dict[str, Any],
    evener: Evener | None = None,
) -> Any:
    """`config` holds every option that it can, and `options` the others. Both are changed."""
    for name, reason in REFUSED.items():
        value = options.get(name, getattr(config, name, None))
        if value is not None and value is not False:
            raise ValueError(
                f"{name} is not supported in any scope: {reason}. Leave it out, or pass strength=0."
            )
    assert inputs is not None
    rows, pad = _rows(inputs, options.get("attention_mask"), config), _pad(config)
    check_length(max(map(len, rows)), limit := context_length(decoder))
    prompts = reader.hide(rows, detector, settings)
    ids, mask = _left_padded(prompts, pad, inputs)
    width, options["attention_mask"] = ids.shape[1], mask
    check_fit(max(map(len, rows)), width, config.max_new_tokens or 0, limit)
    _shift_lengths(config, width - inputs.shape[1], limit)
    if evener and hides_gender(settings):
        evener.start = width

    if (types := options.get("token_type_ids")) is not None:
        if types.any():
            raise ValueError(
                "token_type_ids must all be 0: the hidden text has other tokens than the prompt."
            )
        options["token_type_ids"] = torch.zeros_like(ids)
    if (negative := options.get("negative_prompt_ids")) is not None:
        others = _rows(negative, options.get("negative_prompt_attention_mask"), config)
        hidden = _left_padded(reader.hide(others, detector, settings), pad, negative)
        options["negative_prompt_ids"], options["negative_prompt_attention_mask"] = hidden

    criteria: list[Any] = [
        AfterUsersPrompt(one, inputs, width) for one in options.get("stopping_criteria") or ()
    ]
    stops = [config.stop_strings] if isinstance(config.stop_strings, str) else list(config.stop_strings or ())
    if ours := [stop for stop in stops if settings.keep_references and touched_by_restoring(stop, prompts)]:
        criteria.append(RestoredStops(ours, prompts, reader.codec, width))
        config.stop_strings = options["stop_strings"] = [stop for stop in stops if stop not in ours] or None
    options["stopping_criteria"] = StoppingCriteriaList(criteria)

    if allowed := options.get("prefix_allowed_tokens_fn"):
        options["prefix_allowed_tokens_fn"] = lambda row, own: allowed(
            row, torch.cat([inputs[row].to(own), own[width:]])
        )

    copies = config.num_return_sequences or 1
    users = inputs.repeat_interleave(copies, 0)

    def replies() -> list[Reply]:
        return [Reply(one, reader.codec, settings.keep_references) for one in prompts for _ in range(copies)]

    if options.get("streamer") is not None:
        options["streamer"] = RestoringStreamer(options["streamer"], users, replies(), pad)
    caching.rewind(options.get("cache"), ids.repeat_interleave(copies, 0), mask.repeat_interleave(copies, 0))

    output = decoder.generate(input_ids=ids, generation_config=config, **options)

    sequences = output if isinstance(output, Tensor) else output.sequences
    cache = options.get("cache") if isinstance(output, Tensor) else output.get("cache")
    if cache is not None and (config.num_beams or 1) == 1:
        caching.remember(cache, sequences, mask.repeat_interleave(copies, 0))
    written = zip(replies(), sequences[:, width:].tolist(), strict=True)
    restored = [reply.feed(tokens) + reply.finish() for reply, tokens in written]
    longest = max(map(len, restored))
    continuations = sequences.new_tensor([row + [pad] * (longest - len(row)) for row in restored])
    whole = torch.cat([users.to(sequences), continuations], 1)
    if isinstance(output, Tensor):
        return whole
    output["sequences"], output["hidden_sequences"] = whole, sequences
    return output
