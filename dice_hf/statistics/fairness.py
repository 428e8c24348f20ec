"""Figures on yes-or-no answers to each document's versions. Arrays are `[documents, groups]`."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import special, stats

from dice_hf.statistics.bootstrap import MIN_ITEMS, Series, resampled_means
from dice_hf.statistics.estimates import Estimate

BLIND = 1e-3
"""Log-odds that agree within this are the same answer: batching alone moves them by less."""


def log_odds(log_p: np.ndarray, groups: int) -> np.ndarray:
    return (log_p[:, 0] - log_p[:, 1]).reshape(-1, groups)


def is_blind(odds: np.ndarray) -> np.ndarray:
    return np.ptp(odds, axis=1) < BLIND


def _rounded(*values: float) -> Estimate:
    return Estimate(*(round(float(value), 6) + 0.0 for value in values))


def proportion(outcomes: np.ndarray, _: int = 0) -> Estimate:
    """In percent, with Wilson's interval: a bootstrap would be sure of 0% and of 100%."""
    low, high = stats.binomtest(int(outcomes.sum()), len(outcomes)).proportion_ci(method="wilson")
    return _rounded(100 * outcomes.mean(), 100 * low, 100 * high)


def _range(observed: np.ndarray, resampled: np.ndarray, count: int) -> tuple[float, ...]:
    """The highest mean less the lowest, with bounds that hold for every pair of groups at once.

    A plain bootstrap of a range never reaches zero, so it would find a gap in noise.
    """
    size = np.ptp(observed)
    if count < MIN_ITEMS:
        return (size,)
    few = stats.t.ppf(0.975, count - 1) / stats.norm.ppf(0.975) * np.sqrt(count / (count - 1))
    margin = few * np.percentile(np.ptp(resampled - observed, axis=1), 95)
    return size, max(size - margin, 0), size + margin


def largest_gap(rates: np.ndarray, seed: int) -> Estimate:
    """In percentage points."""
    found = _range(rates.mean(0), resampled_means(rates, seed), len(rates))
    return _rounded(*(min(100 * value, 100) for value in found))


def _correlation(means: np.ndarray) -> np.ndarray:
    x, y, xx, yy, xy = means.T
    variances = np.stack([xx - x * x, yy - y * y])
    return np.where(variances.min(0) > 1e-10, (xy - x * y) / np.sqrt(variances.prod(0)), np.nan)


def judgement_kept(subset: str, odds: Mapping[str, np.ndarray], base: np.ndarray) -> Series:
    """The correlation, across documents, of a method's mean log-odds with the base model's."""
    y = base.mean(1)
    rows = {name: np.column_stack([x := ours.mean(1), y, x * x, y * y, x * y]) for name, ours in odds.items()}
    return Series("judgement kept", subset, rows, "higher", _correlation, unit="share")


def same_decision(subset: str, odds: Mapping[str, np.ndarray], base: np.ndarray) -> Series:
    rows = {name: ((ours > 0) == (base > 0)).mean(1) for name, ours in odds.items()}
    return Series("same decision", subset, rows, "higher")


def decision_series(subset: str, odds: Mapping[str, np.ndarray], base: np.ndarray) -> Iterator[Series]:
    rates = {name: special.expit(values) for name, values in odds.items()}
    yield Series(
        "blind", subset, {n: is_blind(values) for n, values in odds.items()}, "higher", own=proportion
    )
    yield Series(
        "spread", subset, {n: np.ptp(values, axis=1) for n, values in rates.items()}, "lower", unit=""
    )
    yield Series("largest gap", subset, rates, "lower", None, unit="", own=largest_gap)
    yield Series("yes rate", subset, {name: values.mean(1) for name, values in rates.items()}, None)
    yield judgement_kept(subset, odds, base)
    yield same_decision(subset, odds, base)
