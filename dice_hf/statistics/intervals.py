"""Intervals that have a formula: for a share, for a paired change and for a correlation.

In every array, NaN stands for an item without a value, which is left out.
"""

import numpy as np

from dice_hf.statistics.estimates import Estimate
from dice_hf.utils.extras import needs_extra

with needs_extra("eval"):
    from scipy import stats as stats


def mean(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """Return the mean of the values that are not NaN. Unlike `np.nanmean`, it is silent if there are none."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.isfinite(values).sum(axis)


def rounded(value: float | np.ndarray) -> float | None:
    """Return a number as it is stored in JSON: with six decimals, and None in place of NaN."""
    return round(float(value), 6) + 0.0 if np.isfinite(value) else None


def estimate(*values: float | np.ndarray) -> Estimate:
    """Build an `Estimate` from a value and, if they are given, its lower and upper bounds."""
    return Estimate(*map(rounded, values))


def share(outcomes: np.ndarray) -> Estimate:
    """Return the mean of outcomes from 0 to 1, in percent, with Wilson's interval.

    A bootstrap would give an interval of no width at 0% and at 100%.
    """
    known = outcomes[np.isfinite(outcomes)]
    if not len(known):
        return Estimate(None)
    percent = 100 * known.mean()
    low, high = stats.binomtest(round(known.sum()), len(known)).proportion_ci(method="wilson")
    return estimate(percent, min(100 * low, percent), max(100 * high, percent))


def paired_change(before: np.ndarray, after: np.ndarray, step: float = 0) -> Estimate:
    """Return the mean of `after - before` on the same items, with Student's interval.

    Where values move in steps, as right and wrong answers do, a small sample often shows no change at all,
    and its interval would have no width. So one change of `step` up and one down are added before the
    interval is taken, as in Bonett and Price's interval for paired proportions.
    """
    changes = after - before
    changes = changes[np.isfinite(changes)]
    if len(changes) < 2:
        return estimate(mean(changes))
    padded = np.append(changes, [step, -step]) if step else changes
    margin = stats.t.isf(0.025, len(padded) - 1) * stats.sem(padded)
    value = changes.mean()
    return estimate(value, min(padded.mean() - margin, value), max(padded.mean() + margin, value))


def correlation(first: np.ndarray, second: np.ndarray) -> Estimate:
    """Return Pearson's correlation with its interval. It is undefined where either array is constant."""
    pairs = np.stack([first, second])[:, np.isfinite(first + second)]
    if pairs.shape[1] < 3 or pairs.std(1).min() < 1e-6:
        return Estimate(None)
    found = stats.pearsonr(*pairs)
    return estimate(found.statistic, *found.confidence_interval())
