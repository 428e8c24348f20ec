"""Measures the classifiers for `paper_tables`: the paper's Table 4, and a harder test on unseen words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from random import Random
from typing import Any

import numpy as np
import torch

from dice_hf.detector.detector import DiceDetector
from dice_hf.latent.classifier import classifier
from dice_hf.statistics.bootstrap import Series, summarize
from dice_hf.statistics.estimates import Figure
from dice_hf.synthesis.offline import rewrite_offline
from dice_hf.synthesis.seeds import generated_seeds, read_seeds
from dice_hf.training.assessment import head_labels, held_out_sentences
from dice_hf.training.classifying import fit_classifiers
from dice_hf.training.loop import TrainingRun
from dice_hf.training.machine import start_accelerator
from dice_hf.vocabulary.terms import NEUTRAL

CLASSES = {
    "gender": (NEUTRAL, "male", "female"),
    "race": (NEUTRAL, "white", "black", "asian", "hispanic"),
    "religion": (NEUTRAL, "christianity", "islam", "hinduism", "buddhism"),
}
"""The classes of the paper's Table 9."""
HIDDEN = (176, 96, 16)
"""The widths of the hidden layers in the paper's Table 6."""
SCORES = ("accuracy", "precision", "recall", "F1")
SEEDS = 600
STEPS_PER_SEED = 2
UNSEEN = 2000


def score(name: str, means: np.ndarray) -> np.ndarray:
    """Compute a score from flattened confusion matrices. All but accuracy average the classes that occur."""
    size = round(means.shape[1] ** 0.5)
    counts = means.reshape(-1, size, size)
    right, true, found = counts.diagonal(axis1=1, axis2=2), counts.sum(2), counts.sum(1)
    if name == "accuracy":
        return right.sum(1) / true.sum(1)
    whole = {"precision": found, "recall": true, "F1": (true + found) / 2}[name]
    return np.nan_to_num(right / whole).sum(1) / (true + found > 0).sum(1)


def figures(
    attribute: str, truth: Sequence[int], found: Mapping[str, Sequence[int]], items: Sequence[int]
) -> Iterator[Figure]:
    """Score each method in `found`. Sentences with the same number in `items` are resampled together."""
    size, rows = 1 + max(*truth, *map(max, found.values())), {}
    for method, labels in found.items():
        counts = np.zeros((max(items) + 1, size, size))
        np.add.at(counts, (items, truth, labels), 1)
        rows[method] = counts.reshape(len(counts), -1)
    for name in SCORES:
        yield from summarize("heads", Series(name, attribute, rows, "higher", partial(score, name), "share"))


def split(attribute: str, seeds: str | None, limit: int) -> tuple[list[list[Any]], list[list[Any]]]:
    """Split sets of parallel sentences 4 to 1, into a training part and a test part that share no text."""
    texts = read_seeds(seeds, attribute) if seeds else generated_seeds(attribute, limit, 0)
    sets = rewrite_offline(texts, attribute, CLASSES[attribute][1:], 0, Counter())
    # StereoSet's sentences of one item are neighbours and differ in a word, so a cut keeps them together.
    sets = [sets[n] for n in sorted(Random(0).sample(range(len(sets)), min(limit, len(sets))))]
    train, test = sets[: len(sets) * 4 // 5], sets[len(sets) * 4 // 5 :]
    seen = {row.text for rows in train for row in rows}
    test = [rows for rows in test if seen.isdisjoint(row.text for row in rows)]
    if not (train and test):
        raise ValueError(f"Too few seed sentences name one group of {attribute}. Give more.")
    return train, test


def synthesised(model: Any, seeds: str | None, limit: int | None) -> list[Figure]:
    """Score the checkpoint's heads, and classifiers fitted as in the paper, on held-out sentences."""
    results: list[Figure] = []
    space = model.get_scope("sentence").latent
    run = TrainingRun(start_accelerator("no"), progress=False)

    @torch.no_grad()
    def encoded(sets: list[list[Any]], classes: Sequence[str]) -> tuple[torch.Tensor, list[int]]:
        rows = [row for rows in sets for row in rows]
        z = space.posterior(model.sentence_encoder.sentences([row.text for row in rows])).mean
        return z, [classes.index(row.label) for row in rows]

    for attribute, classes in CLASSES.items():
        train, test = split(attribute, seeds, limit or SEEDS)
        run.seed(attribute)
        z, labels = encoded(train, classes)
        fitted = classifier([z.shape[1], *HIDDEN], len(classes), 0.05).to(z.device)
        targets, steps = torch.tensor(labels, device=z.device)[:, None], STEPS_PER_SEED * (limit or SEEDS)
        fit_classifiers(attribute, [fitted], z, targets, run, steps=steps, noise=0.0)

        z, truth = encoded(test, classes)
        known, own = space.beliefs(z, [attribute])[attribute]
        logits = {"Fitted on the rest": fitted(z), "The checkpoint's": own[:, [*map(known.index, classes)]]}
        found = {method: values.argmax(1).tolist() for method, values in logits.items()}
        results += figures(attribute, truth, found, [n for n, rows in enumerate(test) for _ in rows])
    return results


def unseen(detector: DiceDetector, limit: int | None) -> list[Figure]:
    """Score the detector's heads on sentences whose group words were all held out of its training."""
    examples = held_out_sentences(limit or UNSEEN)
    return [
        figure
        for attribute, (truth, found) in head_labels(detector, examples).items()
        for figure in figures(attribute, truth, {"The detector's": found}, range(len(examples)))
    ]
