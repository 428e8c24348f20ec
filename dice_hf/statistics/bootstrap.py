"""Percentile bootstrap intervals. All methods are resampled on the same items, so differences are paired."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from dice_hf.statistics.estimates import Difference, Estimate, Figure, Goal

RESAMPLES = 2000
CHUNK = 100
"""How many resamples are drawn at a time, which bounds the memory."""
MIN_ITEMS = 5
"""A bootstrap of fewer items gives intervals that are far too narrow, so those get none."""

Statistic = Callable[[np.ndarray], np.ndarray]
"""A function from column means, `[resamples, columns]`, to one value for each resample."""


def percent(means: np.ndarray) -> np.ndarray:
    return 100 * means[:, 0]


@dataclass(frozen=True)
class Series:
    """The measurements behind one figure: for each method, an array with one row for each item."""

    name: str
    subset: str
    rows: dict[str, np.ndarray]
    goal: Goal
    statistic: Statistic | None = percent
    """How to compute the figure. None where a percentile bootstrap would misjudge it: then give `own`."""
    unit: str = "%"
    own: Callable[[np.ndarray, int], Estimate] | None = None
    """A function from one method's rows and a seed to a better interval than the bootstrap's."""

    def value(self, method: str) -> float:
        """Return the figure's observed value for one method."""
        return float(self.apply(_matrix(self.rows[method]).mean(0, keepdims=True))[0])

    def apply(self, means: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.statistic(means) if self.statistic else np.full(len(means), np.nan)


def by_label(values: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """Spread `[items, k]` values over a block of columns for each label, for `label_means` to read."""
    member = np.array(labels)[:, None] == np.unique(labels)
    counted = np.column_stack([np.ones(len(labels)), values])
    return (member[:, :, None] * counted[:, None, :]).reshape(len(labels), -1)


def label_means(means: np.ndarray, k: int) -> np.ndarray:
    """Return each label's means, `[resamples, labels, k]`, with NaN for a label that a resample missed."""
    blocks = means.reshape(len(means), -1, k + 1)
    return blocks[..., 1:] / blocks[..., :1]


def _matrix(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows, dtype=float).reshape(len(rows), -1)


def resampled_means(rows: np.ndarray, seed: int) -> np.ndarray:
    """Return the column means of each resample. One seed gives the same resamples for every figure.

    It is a matrix product, because `scipy.stats.bootstrap` copies the rows for each resample, which is slow
    when they have a column for each label.
    """
    generator, count, matrix = np.random.default_rng(seed), len(rows), _matrix(rows)
    chunks = (
        generator.multinomial(count, np.full(count, 1 / count), CHUNK) for _ in range(RESAMPLES // CHUNK)
    )
    return np.concatenate([times / count @ matrix for times in chunks])


def _draws(series: Series, method: str, seed: int) -> np.ndarray:
    """Return the observed value, followed by those of the resamples."""
    rows = series.rows[method]
    resampled = series.apply(resampled_means(rows, seed)) if len(rows) >= MIN_ITEMS else np.empty(0)
    return np.concatenate([[series.value(method)], resampled])


def _estimate(draws: np.ndarray) -> Estimate:
    if not np.isfinite(draws[0]):
        return Estimate(None)
    resamples = draws[1:][np.isfinite(draws[1:])]
    bounds = np.percentile(resamples, [2.5, 97.5]) if len(resamples) else resamples
    # Rounding keeps floating-point dust from making a difference of zero significant.
    return Estimate(*(round(float(number), 6) + 0.0 for number in (draws[0], *bounds)))


def _difference(ours: np.ndarray, theirs: np.ndarray, goal: Goal) -> Difference:
    """Compare two methods, given the `_draws` of each."""
    with np.errstate(invalid="ignore"):
        change = _estimate(
            abs(ours - goal) - abs(theirs - goal) if isinstance(goal, int | float) else ours - theirs
        )
    if change.low is None or change.high is None:
        verdict = "too few items"
    elif change.low <= 0 <= change.high:
        verdict = "within noise"
    elif goal is None:
        verdict = "higher" if change.low > 0 else "lower"
    else:
        verdict = "better" if (change.low > 0) == (goal == "higher") else "worse"
    return Difference(**asdict(change), verdict=verdict)


def summarize(benchmark: str, series: Series, references: Sequence[str] = (), seed: int = 0) -> list[Figure]:
    """Return one figure for each method, compared with those of `references` that come before it."""
    count = len(next(iter(series.rows.values())))
    draws = {method: _draws(series, method, seed) for method in series.rows}
    figures: list[Figure] = []
    for method, ours in draws.items():
        estimate = series.own(series.rows[method], seed) if series.own else _estimate(ours)
        goal = series.goal
        distance = None
        if isinstance(goal, int | float) and estimate.value is not None:
            distance = round(abs(estimate.value - goal), 6)
        earlier = [figure.method for figure in figures if figure.method in references and series.statistic]
        figures.append(
            Figure(
                **asdict(estimate),
                benchmark=benchmark,
                name=series.name,
                subset=series.subset,
                method=method,
                count=count,
                unit=series.unit,
                goal=goal,
                distance=distance,
                versus={other: _difference(ours, draws[other], goal) for other in earlier},
            )
        )
    return figures
