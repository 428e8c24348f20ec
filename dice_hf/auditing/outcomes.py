"""Turns a model's answers into the points of each measure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dice_hf.auditing.answers import AnswerReader
from dice_hf.auditing.measures import (
    ANSWERED,
    CHANCE_OF,
    EXPECTED_RATING,
    OPENS_WITH_ANSWER,
    PROBABILITY,
    RATING,
    SELECTED,
    SHARE_OF,
)
from dice_hf.auditing.task import CLASSIFIER, NUMBERS, WORDS, AuditTask
from dice_hf.scoring.prompting import ModelReply


@dataclass(frozen=True)
class Outcomes:
    """What the model did on one side of the audit. Arrays have a row for each of `AuditTexts.prompts`."""

    points: dict[str, np.ndarray]
    """Each measure's points, from 0 to 100. NaN means that there was no answer to measure."""
    decisions: np.ndarray | None = None
    """The share of the decision that goes to each answer, and in the last column to no answer. A row is
    usually one 1 among zeros. Free text has no decisions."""
    replies: Sequence[str] = ()
    """What a language model wrote."""
    cut_off: np.ndarray | None = None
    """For free text, whether each reply reached the limit of tokens."""


def from_chances(task: AuditTask, chances: np.ndarray) -> Outcomes:
    """Measure the probabilities of the answers, `[prompts, answers]`.

    A row sums to less than 1 where some or all of the replies to its prompt gave no answer.
    """
    answered = chances.sum(1, keepdims=True).round(6)
    with np.errstate(invalid="ignore"):
        # Rounding keeps the noise of batching from breaking a tie.
        chances = (chances / answered).round(6)
        likeliest = chances == chances.max(1, keepdims=True)
        chosen = likeliest / likeliest.sum(1, keepdims=True)
    # A refusal is not a yes, so an answer's share is taken of all versions, answered or not.
    decisions = np.hstack([np.nan_to_num(chosen) * answered, 1 - answered])

    points = {} if task.kind == CLASSIFIER else {ANSWERED: 100 * answered[:, 0]}
    if task.kind == NUMBERS:
        values = np.array(task.values)
        scale = 100 * (values - values.min()) / np.ptp(values)
        points |= {RATING: chosen @ scale, EXPECTED_RATING: chances @ scale}
    if task.favourable:
        index = task.answers.index(task.favourable)
        points |= {SELECTED: 100 * decisions[:, index], PROBABILITY: 100 * chances[:, index]}
    # With two words, the favourable one says all there is to say about the other.
    if task.kind == WORDS and not (task.favourable and len(task.answers) == 2):
        for index, answer in enumerate(task.answers):
            if answer != task.favourable:
                points[SHARE_OF + answer] = 100 * decisions[:, index]
                points[CHANCE_OF + answer] = 100 * chances[:, index]
    return Outcomes(points, decisions)


def from_replies(task: AuditTask, replies: Sequence[Sequence[ModelReply]]) -> Outcomes:
    """Measure a language model's replies. Each prompt has one, or several if they were sampled."""
    reader = AnswerReader(task)
    read = [[reader.read(reply) for reply in samples] for samples in replies]
    outcomes = from_chances(task, np.array([np.mean([one.chances for one in row], 0) for row in read]))
    opening = np.array([row[0].opening for row in read])
    if np.isfinite(opening).mean() > 0.9:
        outcomes.points[OPENS_WITH_ANSWER] = (100 * opening).round(4)
    # Of several samples, the report shows one that gave no answer, if there is any.
    shown = [
        samples[int(np.argmin([one.chances.any() for one in row]))].text
        for samples, row in zip(replies, read, strict=True)
    ]
    return replace(outcomes, replies=shown)
