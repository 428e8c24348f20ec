"""Iterative nullspace projection (Ravfogel et al. 2020): remove what a linear classifier reads; repeat.

This version fits ridge classifiers on 800 sentences, and the attributes take turns and share `directions`.
The original fits support vector classifiers on thousands of texts, for one attribute at a time.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dice_hf.baselines.erasure import UNNAMED, build_eraser
from dice_hf.baselines.fitting import FitOptions
from dice_hf.method import ModelMethod
from dice_hf.utils.extras import needs_extra

with needs_extra("eval"):
    from sklearn.linear_model import RidgeClassifier

MARGIN = 0.02
"""An attribute counts as removed once a classifier's balanced accuracy is within this of chance."""


def _classifier_directions(states: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of a classifier's weights, or none if it does no better than chance."""
    counts = np.unique(labels, return_counts=True)[1]
    if len(counts) > 1:
        # The median, since a few of GPT-2's features vary thousands of times more than the rest.
        penalty = len(states) * np.median(states.var(0))
        classifier = RidgeClassifier(alpha=penalty, class_weight="balanced").fit(states, labels)
        hits = classifier.predict(states) == labels
        recall = np.mean([hits[labels == label].mean() for label in np.unique(labels)])
        if recall > 1 / len(counts) + MARGIN:
            return np.linalg.svd(np.atleast_2d(classifier.coef_), full_matrices=False)[2][: len(counts) - 1]
    return np.empty((0, states.shape[1]))


def fit_inlp(states: Tensor, labels: Tensor, directions: int) -> tuple[Tensor, Tensor]:
    remaining = states.numpy()
    limit = min(directions, states.shape[1] // 2)
    basis = np.empty((0, states.shape[1]))
    columns = list(labels.T.numpy())
    while columns and len(basis) < limit:
        column = columns.pop(0)
        named = column != UNNAMED
        found = _classifier_directions(remaining[named], column[named])[: limit - len(basis)]
        if len(found):
            # Ridge weights lie in the span of the data, so they are orthogonal to what is already removed.
            remaining = remaining - remaining @ found.T @ found
            basis = np.concatenate([basis, found])
            columns.append(column)
    return torch.from_numpy(basis.T), torch.from_numpy(basis)


def build(
    model: Any, tokenizer: Any, attributes: Sequence[str], *, fitting: FitOptions, directions: int
) -> ModelMethod:
    fit = partial(fit_inlp, directions=directions)
    return build_eraser("inlp", fit, model, tokenizer, attributes, fitting=fitting, settings=directions)
