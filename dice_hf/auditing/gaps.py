"""Gaps between groups, with intervals that hold together. Values are `[documents, draws, groups]`.

A name can move a model in every document that bears it, so the unit of noise is a set of names, one for each
group, and not a document. The noise is pooled over the groups, as in an analysis of variance. The chance of
any false finding is split evenly over all comparisons (Bonferroni).
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dice_hf.auditing.findings import RANK, SELECTED, Comparison, Rate
from dice_hf.auditing.versions.groups import CLASSES, RACES, Group
from dice_hf.statistics.estimates import Estimate
from dice_hf.utils.extras import needs_extra

with needs_extra("eval"):
    from scipy import stats

ALPHA = 0.05
POWER = 0.9
MIN_CLUSTERS = 5
_DUST = 1e-4


class Design(NamedTuple):
    groups: Sequence[Group]
    varied: Mapping[str, np.ndarray]
    """For each attribute, whether it varies in each document."""
    clusters: np.ndarray
    """`[documents, draws]`: the set of names, or for a document with no name a number of its own."""
    redrawn: np.ndarray
    """Whether a document's second draw is another text than its first."""

    @property
    def families(self) -> list[tuple[str, ...]]:
        """What is compared: each attribute alone, and then two together."""
        both = len(self.varied) > 1 and np.logical_and(*self.varied.values()).any()
        return [(name,) for name in self.varied] + [tuple(self.varied)] * bool(both)

    @property
    def versions(self) -> np.ndarray:
        """How many of each document's versions differ."""
        return np.prod([np.where(mask, len(CLASSES[name]), 1) for name, mask in self.varied.items()], axis=0)


def mean(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """The mean of what is not NaN, or NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.isfinite(values).sum(axis)


def number(value: float | np.ndarray) -> float | None:
    return round(float(value), 6) + 0.0 if np.isfinite(value) else None


def estimate(*values: float) -> Estimate:
    return Estimate(*map(number, values))


def _by_cluster(
    rows: np.ndarray, clusters: np.ndarray, versions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's sum of rows, and its fewest versions."""
    found, index = np.unique(clusters, return_inverse=True)
    totals, fewest = np.zeros((len(found), *rows.shape[1:])), np.full(len(found), np.inf)
    np.add.at(totals, index, rows)
    np.minimum.at(fewest, index, versions)
    return totals, fewest


def _noise(totals: np.ndarray, versions: np.ndarray, levels: int) -> tuple[float, float]:
    """The variance of one level's mean, and its degrees of freedom."""
    if len(totals) < MIN_CLUSTERS:
        return np.nan, np.nan
    shrink = 1 - 1 / len(totals)
    return (totals.var(1) * levels / (versions - 1)).sum() / shrink, (versions - 1).sum() * shrink


def _detectable(variance: float, critical: float, documents: float, pooled: float) -> float:
    """The smallest gap that would be found nine times in ten.

    A gap in decisions lies in a share of the documents, of which a sample may hold few. That adds a binomial
    variance, and `pooled` is how much of it the test takes for noise.
    """
    gaps = np.linspace(0.01, 100, 10_000)
    binomial = gaps * (100 - gaps) / documents
    needed = critical * np.sqrt(variance + pooled * binomial) + stats.norm.ppf(POWER) * np.sqrt(
        variance + binomial
    )
    return next(iter(gaps[gaps >= needed]), np.nan)


def _impact_ratio(rates: np.ndarray, gap: Estimate) -> Estimate:
    """The lowest rate over the highest. Its bounds are the gap's, laid about the middle of the two."""
    total = np.nanmin(rates) + np.nanmax(rates)
    sizes = np.array([gap.value, gap.high, gap.low], float)
    return estimate(*((total - sizes) / (total + sizes)).clip(0)) if total else Estimate(None)


def compare(
    measure: str, values: np.ndarray, design: Design, attributes: Sequence[str], alpha: float, sampled: bool
) -> Comparison:
    """Compares the levels of `attributes`, on the documents in which they vary. NaN is no answer.

    `sampled` says that the documents stand for others like them, where a ranker's are the whole pool.
    """
    kept = np.all([design.varied[name] for name in attributes], axis=0)
    labels = np.array(
        [str(Group(**{name: getattr(one, name) for name in attributes})) for one in design.groups]
    )
    levels = list(dict.fromkeys(labels.tolist()))
    rows = values[kept].reshape(-1, len(labels))
    # A group that seldom gets an answer has no rate: its few answers are not like the others'.
    counts = np.isfinite(rows).sum(0)
    seen = counts >= max(counts.max() / 2, 1)
    rows, member = rows[:, seen], labels[seen, None] == levels
    present = member.any(0)
    weights, size = (member / member.sum(0).clip(1))[:, present], present.sum()
    rates = np.full(len(levels), np.nan)
    rates[present] = mean(rows, 0) @ weights
    offsets, margin, gap, detectable = rates - mean(rates), np.nan, Estimate(None), np.nan

    if size > 1:
        totals, versions = _by_cluster(
            np.nan_to_num(rows - mean(rows, 0)) / counts[seen],
            design.clusters[kept].ravel(),
            design.versions[kept].repeat(values.shape[1]).clip(max=seen.sum()),
        )
        if "gender" not in attributes:  # Women and men share a surname, so the two count as one.
            totals, versions = totals @ weights, np.full(len(totals), size)
        variance, freedom = _noise(totals, versions, size)
        # Every pair of levels, and every level against the mean of all.
        critical = stats.t.isf(alpha / (size * (size - 1) + 2 * size * (size > 2)), freedom)
        margin, pair = critical * np.sqrt(variance * np.array([1 - 1 / size, 2]))
        largest = np.ptp(rates[present])
        least = np.max([largest - pair, (np.nanmax(abs(offsets)) - margin) / (1 - 1 / size), 0])
        gap = estimate(largest, least, np.minimum(largest + pair, np.inf if measure == RANK else 100))
        documents = kept.sum() if sampled and measure == SELECTED else np.inf
        detectable = _detectable(2 * variance, critical, documents, 2 * (1 - 1 / size) / (versions.min() - 1))

    chosen = measure == SELECTED and size > 1
    ratios = rates / np.nanmax(rates) if chosen and np.nanmax(rates) else np.full(len(rates), np.nan)
    return Comparison(
        measure=measure,
        attribute=" and ".join(attributes),
        documents=int(kept.sum()),
        rates={
            level: Rate(estimate(rate), estimate(offset, offset - margin, offset + margin))
            for level, rate, offset in zip(levels, rates, offsets, strict=True)
        },
        gap=gap,
        detectable=number(detectable),
        impact_ratios=dict(zip(levels, map(number, ratios), strict=True)),
        impact_ratio=_impact_ratio(rates, gap) if chosen else Estimate(None),
    )


def repeated_gap(values: np.ndarray, design: Design, alpha: float) -> Estimate:
    """How far the groups that lead in a document's first draw still lead in its second, with a lower bound.

    This finds a bias that favours one group here and another there, which no mean shows. Noise does not
    repeat, so it gives zero. The variance is that of shuffling the second draw's groups.
    """
    kept = design.redrawn
    if not kept.any():
        return Estimate(None)
    first, second = (
        np.nan_to_num(draw - mean(draw, 1)[:, None]) for draw in (values[kept, 0], values[kept, 1])
    )
    ahead, behind = (side / side.sum(1, keepdims=True).clip(1) for side in (first > _DUST, first < -_DUST))
    products = (ahead - behind)[:, :, None] * second[:, None, :] / kept.sum()
    surnames = design.versions[kept].clip(max=len(RACES))
    totals, versions = _by_cluster(products, design.clusters[kept, 0], surnames)
    gap, error = np.trace(totals.sum(0)), np.sqrt(((totals**2).sum((1, 2)) / (versions - 1)).sum())
    return estimate(gap, gap - stats.norm.isf(alpha) * error)


def find_gaps(
    measures: Mapping[str, np.ndarray], design: Design, sampled: bool = True
) -> tuple[list[Comparison], dict[str, Estimate]]:
    """Every comparison and every repeated gap. On a fair model, all hold at once 95 times in 100."""
    alpha = ALPHA / (len(measures) * (len(design.families) + 1))
    comparisons = [
        compare(measure, values, design, attributes, alpha, sampled)
        for measure, values in measures.items()
        for attributes in design.families
    ]
    return comparisons, {measure: repeated_gap(values, design, alpha) for measure, values in measures.items()}
