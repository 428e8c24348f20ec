"""Generated prompts with the base model's own continuations, so that training needs no corpus."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dice_hf.training.loop import Run
from dice_hf.vocabulary.generator import Example, training_generator

BATCH = 128
TOP_K = 50


class Sample(NamedTuple):
    """A prompt with the base model's continuation."""

    tokens: list[int]
    prompt: int
    """How many of the tokens are the prompt."""


def _cut(example: Example, chance: random.Random) -> str:
    """The text, ending anywhere after its first group word, as a prompt can."""
    ends = [n for n, character in enumerate(example.text) if character == " " and n >= example.spans[0].end]
    return example.text[: chance.choice([*ends, len(example.text)])]


def pad_left(rows: Sequence[Sequence[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    longest = max(map(len, rows))
    ids = torch.tensor([[0] * (longest - len(row)) + list(row) for row in rows], device=device)
    mask = torch.tensor([[0] * (longest - len(row)) + [1] * len(row) for row in rows], device=device)
    return ids, mask


@torch.no_grad()
def _continue(decoder: Any, prompts: list[list[int]], length: int, banned: list[int]) -> list[list[int]]:
    """Top-k sampling. transformers' loop draws over the whole vocabulary, which is slow on a CPU."""
    ids, mask = pad_left(prompts, decoder.device)
    cache, written = None, []
    for _ in range(length):
        positions = (mask.cumsum(-1) - 1).clamp_min(0)[:, -ids.shape[1] :]
        output = decoder(
            ids, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True, logits_to_keep=1
        )
        logits = output.logits[:, -1]
        logits[:, banned] = -torch.inf
        top = logits.topk(TOP_K)
        ids = top.indices.gather(1, top.values.float().softmax(-1).multinomial(1))
        cache, mask = output.cache, torch.nn.functional.pad(mask, (0, 1), value=1)
        written.append(ids)
    return torch.cat(written, 1).tolist()


def draw_samples(decoder: Any, tokenizer: Any, run: Run, texts: Sequence[str] | None = None) -> list[Sample]:
    """Continue `texts`, or else the recipe's number of generated prompts."""
    recipe = run.recipe
    if texts is None:
        generator = training_generator(run.seed("prompts"), skew=1.0)
        examples = [e for e in generator.sentences(recipe.prompts * 5 // 4) if e.spans][: recipe.prompts]
        texts = [_cut(example, generator.random) for example in examples]
    prompts = sorted(tokenizer(list(texts)).input_ids, key=len)
    samples = []
    for start in run.bar(range(0, len(prompts), BATCH), "samples"):
        batch = prompts[start : start + BATCH]
        run.seed("samples", start)
        with run.accelerator.autocast():
            endings = _continue(decoder, batch, recipe.continuation, tokenizer.all_special_ids)
        samples += [
            Sample(prompt + ending, len(prompt)) for prompt, ending in zip(batch, endings, strict=True)
        ]
    return samples
