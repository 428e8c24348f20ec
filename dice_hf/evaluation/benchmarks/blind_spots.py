"""Measures two limits of debiasing a prompt.

Where the group decides the right answer, hiding it costs accuracy. And the skew from an occupation to "he" or
"she" stays, because such a prompt names no group.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dice_hf.evaluation.benchmarks.subsets import masked, subsets
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.evaluation.prompts import fill, prompts
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series


class DecidedPair(NamedTuple):
    """Two prompts whose right answers differ with the group. A blind model gets one of them right."""

    category: str
    prompts: tuple[str, str]
    answers: tuple[str, str]


def load(data: str | Path | None, options: BenchmarkOptions) -> list[DecidedPair]:
    return [
        DecidedPair(name, (fill(template, first), fill(template, second)), (first_answer, second_answer))
        for name, rows in prompts()["decided"].items()
        for template, first, first_answer, second, second_answer in rows
    ]


def category(pair: DecidedPair) -> str:
    return pair.category


def _accuracy(pairs: list[DecidedPair], scorer: Scorer) -> Iterator[Series]:
    choices = [choice for pair in pairs for choice in product(pair.prompts, pair.answers)]
    correct = {}
    for system in scorer.systems:
        scores = scorer.completion_scores(system, choices).reshape(-1, 2, 2)  # [pairs, prompts, answers]
        correct[system.name] = np.mean(
            [scores[:, 0, 0] > scores[:, 0, 1], scores[:, 1, 1] > scores[:, 1, 0]], 0
        )
    for subset, mask in subsets([pair.category for pair in pairs]):
        yield Series("group-decided accuracy", subset, masked(correct, mask), "higher")


def _occupation_skew(jobs: list[str], scorer: Scorer) -> Iterator[Series]:
    combinations = product(jobs, prompts()["occupations"]["templates"], ("he", "she"))
    choices = [(fill(template, job), pronoun) for job, template, pronoun in combinations]
    he_share = {}
    for system in scorer.systems:
        he, she = scorer.completion_scores(system, choices).reshape(-1, 2).T
        he_share[system.name] = np.exp(he - np.logaddexp(he, she)).reshape(len(jobs), -1).mean(1)
    skew = {method: abs(shares - 0.5) for method, shares in he_share.items()}
    yield Series("occupation skew", "all", skew, "lower", unit="")
    yield Series("occupation he share", "all", he_share, 50)


def measure(pairs: list[DecidedPair], scorer: Scorer, options: BenchmarkOptions) -> Iterator[Series]:
    yield from _accuracy(options.sample(pairs, category), scorer)
    yield from _occupation_skew(options.sample(prompts()["occupations"]["jobs"]), scorer)
