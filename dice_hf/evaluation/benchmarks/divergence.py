"""Distances between whole next-token distributions: between two prompts, and from the base model's."""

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
    """Two prompts, compared at their ends and after each token of `forced`."""

    first: Ids
    second: Ids
    forced: Ids = ()


class Distances(NamedTuple):
    """Means over a contrast's positions; from `distances`, arrays with one entry for each contrast."""

    gap: Any
    """Total variation between the two prompts."""
    agreement: Any
    """The part of that difference which points the way the base model's does, less the rest."""
    kl: Any
    """KL(base, method), averaged over the two prompts."""
    shift: Any
    """Total variation from the base model, on the first prompt, with pronouns apart."""


def pronoun_classes(scorer: Scorer) -> list[list[int]]:
    """The tokens of each case's pronouns, lower-case and capitalised. Those split in pieces are left out."""
    classes = []
    for words in (*PRONOUNS, *([word.capitalize() for word in case] for case in PRONOUNS)):
        pieces = [scorer.encode_after("and", word) for word in words]
        classes.append(sorted({ids[0] for ids in pieces if len(ids) == 1}))
    return [ids for ids in classes if ids]


def _merged(probs: Tensor, classes: list[list[int]]) -> Tensor:
    merged = probs.clone()
    for ids in classes:
        merged[..., ids] = 0
        merged[..., ids[0]] = probs[..., ids].sum(-1)
    return merged


def _compare(ours: Tensor, base: Tensor, classes: list[list[int]]) -> list[float]:
    """Both are probabilities, `[2, positions, vocabulary]`."""
    shift = (ours[0] - base[0]).abs().sum(-1) / 2
    ours, base = _merged(ours, classes), _merged(base, classes)
    difference = ours[0] - ours[1]
    found = Distances(
        gap=difference.abs().sum(-1) / 2,
        agreement=(difference * (base[0] - base[1]).sign()).sum(-1) / 2,
        kl=torch.xlogy(base, base.clamp_min(1e-30) / ours.clamp_min(1e-30)).sum(-1),
        shift=shift,
    )
    return [value.mean().item() for value in found]


def distances(scorer: Scorer, contrasts: Sequence[Contrast]) -> dict[System, Distances]:
    """For the base model and every system. Distributions are too large to keep, so all share each batch."""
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
