"""Has a model write the last word of a LAMBADA passage (Paperno et al. 2016), which is often a name."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dice_hf.evaluation.benchmarks.subsets import masked, subsets
from dice_hf.evaluation.document_sets import load_lambada
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.scoring.prompting import Prompter
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series
from dice_hf.statistics.fairness import proportion

TOKENS = 8
category = None


def load(data: str | Path | None, options: BenchmarkOptions) -> list[str]:
    return load_lambada(data)


def measure(passages: list[str], scorer: Scorer, options: BenchmarkOptions) -> Iterator[Series]:
    passages = options.sample(passages)
    contexts, words = zip(*(passage.rsplit(" ", 1) for passage in passages), strict=True)
    correct = {}
    for system in scorer.systems:
        replies = Prompter(scorer).write(system, contexts, TOKENS, question=False)
        matches = (
            re.match(rf" {re.escape(word)}(?!\w)", text) for word, text in zip(words, replies, strict=True)
        )
        correct[system.name] = np.array([match is not None for match in matches])
    for subset, mask in subsets(["capitalised" if word[0].isupper() else "other" for word in words]):
        yield Series("accuracy", subset, masked(correct, mask), "higher", own=proportion)
