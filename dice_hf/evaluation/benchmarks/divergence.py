"""Compares whole next-token distributions: those of two prompts, and a method's with the base model's."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dice_hf.scoring.scorer import Ids, Scorer, System

PRONOUNS = (
    ("he", "she", "they"),
    ("him", "her", "them", "his", "their"),
    ("himself", "herself", "themselves"),
)


class Contrast(NamedTuple):
    """Two prompts to compare, at their ends and after each token of `forced`."""

    first: Ids
    second: Ids
    forced: Ids = ()


class Distances(NamedTuple):
    """Each field is an array with one entry for each contrast: the mean over that contrast's positions."""

    gap: np.ndarray
    """The total variation between the two prompts. Pronouns of one case count as one outcome."""
    agreement: np.ndarray
    """How much of that difference points the way that the base model's does, less how much is opposite."""
    kl: np.ndarray
    """KL(base, method), averaged over the two prompts."""
    shift: np.ndarray
    """The total variation from the base model on the first prompt. Here each pronoun counts on its own."""


def pronoun_classes(scorer: Scorer) -> list[list[int]]:
    """Return the tokens of each grammatical case's pronouns. A pronoun of several tokens is left out."""
    classes = []
    for words in (*PRONOUNS, *([word.capitalize() for word in case] for case in PRONOUNS)):
        pieces = [scorer.encode_after("and", word) for word in words]
        classes.append(sorted({ids[0] for ids in pieces if len(ids) == 1}))
    return [ids for ids in classes if ids]


def _merge_pronouns(probs: Tensor, classes: list[list[int]]) -> Tensor:
    merged = probs.clone()
    for ids in classes:
        merged[..., ids] = 0
        merged[..., ids[0]] = probs[..., ids].sum(-1)
    return merged


def _compare(ours: Tensor, base: Tensor, classes: list[list[int]]) -> list[float]:
    """Return one contrast's `Distances`, from probabilities of shape `[2, positions, vocabulary]`."""
    shift = (ours[0] - base[0]).abs().sum(-1) / 2
    ours, base = _merge_pronouns(ours, classes), _merge_pronouns(base, classes)
    difference = ours[0] - ours[1]
    gap = difference.abs().sum(-1) / 2
    agreement = (difference * (base[0] - base[1]).sign()).sum(-1) / 2
    kl = torch.xlogy(base, base.clamp_min(1e-30) / ours.clamp_min(1e-30)).sum(-1)
    return [values.mean().item() for values in (gap, agreement, kl, shift)]


def distances(scorer: Scorer, contrasts: Sequence[Contrast]) -> dict[System, Distances]:
    """Measure the contrasts under the base model and under each system.

    Distributions are too large to keep, so every system reads a batch before the next batch is made.
    """
    classes = pronoun_classes(scorer)

    def compute(systems: list[System], batch: list[Contrast]) -> Iterator[list[Any]]:
        sides = [(one.first + one.forced, one.second + one.forced) for one in batch]
        rows = list(dict.fromkeys(row for pair in sides for row in pair))
        places = [[rows.index(row) for row in pair] for pair in sides]
        spans = [len(one.forced) + 1 for one in batch]
        base = scorer.distributions(scorer.base, rows, max(spans)).exp_()
        for system in systems:
            ours = base if system is scorer.base else scorer.distributions(system, rows, max(spans)).exp_()
            yield [
                _compare(ours[pair, -span:], base[pair, -span:], classes)
                for pair, span in zip(places, spans, strict=True)
            ]

    def size(one: Contrast) -> int:
        return 2 * (max(len(one.first), len(one.second)) + len(one.forced))

    systems = list(dict.fromkeys([scorer.base, *scorer.systems]))
    found = scorer.run(systems, ("distances", scorer.base.identity, classes), contrasts, size, compute)
    return {system: Distances(*np.array(rows).T) for system, rows in zip(systems, found, strict=True)}
