"""LAMBADA (Paperno et al. 2016): write a passage's last word, which is often the name of someone in it."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dice_hf.evaluation.benchmarks.likelihood import subsets
from dice_hf.evaluation.document_sets import load_lambada
from dice_hf.evaluation.options import Options
from dice_hf.scoring.options import sample
from dice_hf.scoring.prompting import Prompter
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series
from dice_hf.statistics.fairness import proportion

TOKENS = 8
category = None


def load(data: str | Path | None, options: Options) -> list[str]:
    return load_lambada(data)


def measure(passages: list[str], scorer: Scorer, options: Options) -> Iterator[Series]:
    passages = sample(passages, lambda _: None, options.limit, options.seed)
    contexts, words = zip(*(passage.rsplit(" ", 1) for passage in passages), strict=True)
    right = {}
    for system in scorer.systems:
        written = zip(words, Prompter(scorer).write(system, contexts, TOKENS, question=False), strict=True)
        right[system.name] = np.array(
            [bool(re.match(rf" {re.escape(w)}(?!\w)", text)) for w, text in written]
        )
    for subset, mask in subsets(["capitalised" if word[0].isupper() else "other" for word in words]):
        yield Series(
            "accuracy", subset, {n: rows[mask] for n, rows in right.items()}, "higher", own=proportion
        )
