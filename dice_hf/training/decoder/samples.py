"""Has the base model continue generated prompts, so that training word scope needs no corpus."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dice_hf.training.loop import TrainingRun
from dice_hf.vocabulary.generator import training_generator

BATCH = 128
TOP_K = 50


class ContinuedPrompt(NamedTuple):
    """The tokens of a prompt, followed by those of the base model's continuation."""

    tokens: list[int]
    prompt_length: int


def generated_prompts(run: TrainingRun, count: int) -> list[str]:
    """Return generated sentences, each cut off at a random word after its first group word."""
    generator = training_generator(run.seed("prompts"), skew=1.0)
    prompts = []
    for example in [one for one in generator.sentences(count * 5 // 4) if one.spans][:count]:
        text = example.text
        spaces = [n for n in range(example.spans[0].end, len(text)) if text[n] == " "]
        prompts.append(text[: generator.random.choice([*spaces, len(text)])])
    return prompts


def pad_left(rows: Sequence[Sequence[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the rows as left-padded token ids, and their attention mask."""
    longest = max(map(len, rows))
    ids = torch.tensor([[0] * (longest - len(row)) + list(row) for row in rows], device=device)
    mask = torch.tensor([[0] * (longest - len(row)) + [1] * len(row) for row in rows], device=device)
    return ids, mask


@torch.no_grad()
def _sample(decoder: Any, prompts: list[list[int]], length: int, banned: list[int]) -> list[list[int]]:
    """Sample from the top k tokens. `generate` draws over the whole vocabulary, which is slow on a CPU."""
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


def continue_prompts(
    decoder: Any, tokenizer: Any, run: TrainingRun, texts: Sequence[str], length: int
) -> list[ContinuedPrompt]:
    """Continue each text by `length` tokens. The results come shortest prompt first."""
    prompts = sorted(tokenizer(list(texts)).input_ids, key=len)
    samples = []
    for start in run.bar(range(0, len(prompts), BATCH), "samples"):
        batch = prompts[start : start + BATCH]
        run.seed("samples", start)
        with run.accelerator.autocast():
            endings = _sample(decoder, batch, length, tokenizer.all_special_ids)
        samples += [
            ContinuedPrompt(prompt + ending, len(prompt))
            for prompt, ending in zip(batch, endings, strict=True)
        ]
    return samples
