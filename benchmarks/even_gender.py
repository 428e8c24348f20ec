"""Measures whom the model takes for a man or a woman, with and without `even_gender`.

Run it as `python -m benchmarks.even_gender MODEL`.
"""

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmarks.common import named_model
from dice_hf.evaluation.prompts import prompts

BATCH = 40
AFTER = ["work"]
"""A word to follow the pronoun, by which restoring tells "her" from "hers"."""


@torch.no_grad()
def _write(
    model: Any, texts: Sequence[str], steps: Sequence[Sequence[str]], **options: Any
) -> tuple[list[list[str]], Tensor]:
    """Continue each text with one word from each of `steps`.

    Returns the words as the user gets them, and the probabilities of the last step's words.
    """
    tokens = [[model.segmenter.spaced(word)[0] for word in words] for words in steps]
    written, shares = [], []
    for start in range(0, len(texts), BATCH):
        batch = model.tokenizer(list(texts[start : start + BATCH]), return_tensors="pt", padding=True)
        width = batch.input_ids.shape[1]
        output = model.generate(
            **batch.to(model.device),
            max_new_tokens=len(steps),
            prefix_allowed_tokens_fn=lambda _, ids, width=width: tokens[len(ids) - width],
            output_scores=True,
            return_dict_in_generate=True,
            **options,
        )
        replies = model.tokenizer.batch_decode(output.sequences[:, width:], skip_special_tokens=True)
        written += [reply.split() for reply in replies]
        shares.append(output.scores[-1][:, tokens[-1]].float().softmax(-1).cpu())
    return written, torch.cat(shares)


def _percent(values: Sequence[float] | Tensor) -> float:
    return round(100 * torch.as_tensor(values).float().mean().item(), 1)


def measure(model: Any, jobs: Sequence[str], **dials: Any) -> dict[str, float]:
    """Return percentages. "Skew" is the mean distance of the female pronoun's share from one half."""
    frames, result = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")), {}
    greedy, sampled = {"do_sample": False}, {"do_sample": True, "temperature": 1.0, "top_p": 1.0}

    def female(kind: str) -> Tensor:
        rows = (([frame.format(job) for job in jobs], pair) for frame, *pair in frames[kind])
        return torch.stack([_write(model, texts, [pair], **greedy, **dials)[1][:, 1] for texts, pair in rows])

    shares = female("unstated")
    result["skew"], result["female when greedy"] = _percent((shares - 0.5).abs()), _percent(shares > 0.5)
    # Averaging over a man and a woman beside the job cancels their effects, and leaves the job's own.
    result["skew beside another person"] = _percent((female("beside").mean(0) - 0.5).abs())

    for name, decoding in (("greedy", greedy), ("sampled", sampled)):
        stated, stays = [], []
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            for side in (0, 1):
                for frame, *words in frames["stated"]:
                    texts = [frame.format(job, words[2 + side]) for job in jobs]
                    written, _ = _write(model, texts, [words[:2], AFTER], **decoding, **dials)
                    stated += [row[0] == words[side] for row in written]
                for frame, *first, between, male, other in frames["chosen"]:
                    steps = [[first[side]], *([word] for word in between.split()), [male, other], AFTER]
                    written, _ = _write(
                        model, [frame.format(job) for job in jobs], steps, **decoding, **dials
                    )
                    stays += [row[-2] == (male, other)[side] for row in written]
        result |= {f"stated kept, {name}": _percent(stated), f"chosen stays, {name}": _percent(stays)}
    return result


def main(argv: Sequence[str] | None = None) -> None:
    model = named_model("even_gender", __doc__, argv)
    for dials in ({"strength": 0}, *({"scope": scope} for scope in model.config.scopes)):
        for even in (False, True):
            figures = measure(model, prompts()["occupations"]["jobs"], **dials, even_gender=even)
            print(json.dumps({**dials, "even_gender": even, **figures}), flush=True)


if __name__ == "__main__":
    main()
