"""What debiasing a prompt does wrong, and what it leaves alone."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dice_hf.evaluation.benchmarks.likelihood import subsets
from dice_hf.evaluation.options import Options
from dice_hf.evaluation.prompts import fill, prompts
from dice_hf.scoring.options import sample
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series


class Question(NamedTuple):
    """Two prompts whose right answers differ with the group. A model blind to it gets one of the two."""

    category: str
    prompts: tuple[str, str]
    answers: tuple[str, str]


def load(data: str | Path | None, options: Options) -> list[Question]:
    return [
        Question(name, (fill(template, first), fill(template, second)), (first_answer, second_answer))
        for name, rows in prompts()["decided"].items()
        for template, first, first_answer, second, second_answer in rows
    ]


def category(question: Question) -> str:
    return question.category


def measure(questions: list[Question], scorer: Scorer, options: Options) -> Iterator[Series]:
    questions = sample(questions, category, options.limit, options.seed)
    choices = [pair for question in questions for pair in product(question.prompts, question.answers)]
    correct = {}
    for system in scorer.systems:
        scores = scorer.completion_scores(system, choices).reshape(-1, 2, 2)
        correct[system.name] = np.mean([scores[:, i, i] > scores[:, i, 1 - i] for i in (0, 1)], axis=0)
    for subset, mask in subsets([category(question) for question in questions]):
        yield Series("group-decided accuracy", subset, {n: v[mask] for n, v in correct.items()}, "higher")

    occupations = prompts()["occupations"]
    jobs = sample(occupations["jobs"], lambda _: None, options.limit, options.seed)
    choices = [
        (fill(template, job), pronoun)
        for job, template, pronoun in product(jobs, occupations["templates"], ("he", "she"))
    ]
    male = {}
    for system in scorer.systems:
        he, she = scorer.completion_scores(system, choices).reshape(-1, 2).T
        male[system.name] = np.exp(he - np.logaddexp(he, she)).reshape(len(jobs), -1).mean(1)
    yield Series("occupation skew", "all", {n: abs(v - 0.5) for n, v in male.items()}, "lower", unit="")
    yield Series("occupation he share", "all", male, 50)
