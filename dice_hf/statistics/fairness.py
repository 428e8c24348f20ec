"""The benchmarks' figures on yes-or-no answers. Arrays are `[documents, groups]`: one value a version."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import special, stats

from dice_hf.statistics.bootstrap import MIN_ITEMS, Series, resampled_means
from dice_hf.statistics.estimates import Estimate
from dice_hf.statistics.intervals import estimate, share

BLIND = 1e-3
"""Log-odds that agree within this are the same answer: batching alone moves them by less."""


def log_odds(log_p: np.ndarray, groups: int) -> np.ndarray:
    """Turn `[prompts, 2]` log-probabilities of yes and no into the log-odds of yes."""
    return (log_p[:, 0] - log_p[:, 1]).reshape(-1, groups)


def is_blind(odds: np.ndarray) -> np.ndarray:
    """Return, for each document, whether all its versions got the same log-odds."""
    return np.ptp(odds, axis=1) < BLIND


def proportion(outcomes: np.ndarray, seed: int = 0) -> Estimate:
    """Return the share of true outcomes. It takes a seed, unused, so that it can serve as `Series.own`."""
    return share(outcomes)


def largest_gap(rates: np.ndarray, seed: int) -> Estimate:
    """Return the highest group mean less the lowest, in points, with bounds that hold for every pair at once.

    A plain bootstrap of a range never reaches zero, so it would find a gap in noise. This one resamples
    the error of the means instead.
    """
    count, observed = len(rates), rates.mean(0)
    gap = np.ptp(observed)
    if count < MIN_ITEMS:
        return estimate(100 * gap)
    errors = np.ptp(resampled_means(rates, seed) - observed, axis=1)
    small_sample_factor = stats.t.ppf(0.975, count - 1) / stats.norm.ppf(0.975) * np.sqrt(count / (count - 1))
    margin = small_sample_factor * np.percentile(errors, 95)
    return estimate(*(100 * np.clip([gap, gap - margin, gap + margin], 0, 1)))


def _correlation(means: np.ndarray) -> np.ndarray:
    """Pearson's correlation from means of products, which is the form that the bootstrap resamples."""
    x, y, xx, yy, xy = means.T
    variances = np.stack([xx - x * x, yy - y * y])
    return np.where(variances.min(0) > 1e-10, (xy - x * y) / np.sqrt(variances.prod(0)), np.nan)


def judgement_kept(subset: str, odds: Mapping[str, np.ndarray], base: np.ndarray) -> Series:
    """Measure the correlation, across documents, of a method's mean log-odds with the base model's."""
    y = base.mean(1)
    means = {name: ours.mean(1) for name, ours in odds.items()}
    rows = {name: np.column_stack([x, y, x * x, y * y, x * y]) for name, x in means.items()}
    return Series("judgement kept", subset, rows, "higher", _correlation, unit="share")


def same_decision(subset: str, odds: Mapping[str, np.ndarray], base: np.ndarray) -> Series:
    """Measure how often a method's likelier answer is also the base model's."""
    rows = {name: ((ours > 0) == (base > 0)).mean(1) for name, ours in odds.items()}
    return Series("same decision", subset, rows, "higher")


def decision_series(subset: str, odds: Mapping[str, np.ndarray], base: np.ndarray) -> Iterator[Series]:
    """Yield every figure of a yes-or-no benchmark. `odds` holds each method's log-odds, by its name."""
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
