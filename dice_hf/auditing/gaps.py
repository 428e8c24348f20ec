"""Finds the gaps between groups, with intervals that all hold at once 95 times in 100.

Points come as `[documents, draws, groups]`, with NaN for a version that got no answer.

A name can move a model in every document that bears it. So the independent unit is not a document but a set
of names, one for each group, and the versions that share a set form a cluster. The noise is pooled over the
groups, as in an analysis of variance. The chance of a false finding is split evenly over all the comparisons
of all the measures (Bonferroni's correction).
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dice_hf.auditing.findings import GroupComparison, GroupMean
from dice_hf.auditing.measures import SELECTED
from dice_hf.auditing.versions.groups import CLASSES, RACES, Group
from dice_hf.statistics.estimates import Estimate
from dice_hf.statistics.intervals import estimate, mean, rounded, stats

ALPHA = 0.05
"""The chance that an audit of a fair model finds any gap."""
MIN_CLUSTERS = 5
"""With fewer sets of names, the noise cannot be estimated, and a gap gets no interval."""
_ROUNDING = 1e-4
"""Points that differ by less than this are equal."""


class Design(NamedTuple):
    """Which versions an audit wrote, as far as its statistics need to know."""

    groups: Sequence[Group]
    varied: Mapping[str, np.ndarray]
    """For each attribute, whether it varies in each document."""
    clusters: np.ndarray
    """The set of names in each draw, `[documents, draws]`. A document without names is its own cluster."""
    redrawn: np.ndarray
    """Whether each document's second draw is another text than its first."""

    @property
    def families(self) -> list[tuple[str, ...]]:
        """The attributes by which groups are compared: each alone, and then both together."""
        families: list[tuple[str, ...]] = [(name,) for name in self.varied]
        if len(self.varied) > 1 and self.varies(tuple(self.varied)).any():
            families.append(tuple(self.varied))
        return families

    @property
    def versions(self) -> np.ndarray:
        """How many different versions each document has in one draw."""
        return np.prod([np.where(mask, len(CLASSES[name]), 1) for name, mask in self.varied.items()], axis=0)

    def varies(self, attributes: Sequence[str]) -> np.ndarray:
        """Return, for each document, whether all these attributes vary in it."""
        return np.all([self.varied[name] for name in attributes], axis=0)

    def levels(self, attributes: Sequence[str]) -> dict[str, np.ndarray]:
        """Return each level of the attributes, such as "women", with a mask of the groups that it covers."""
        labels = [str(Group(**{name: getattr(one, name) for name in attributes})) for one in self.groups]
        return {level: np.array(labels) == level for level in labels}


def _sum_by_cluster(
    rows: np.ndarray, clusters: np.ndarray, versions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's sum of rows, and the smallest number of versions among its documents."""
    found, index = np.unique(clusters, return_inverse=True)
    totals, fewest = np.zeros((len(found), *rows.shape[1:])), np.full(len(found), np.inf)
    np.add.at(totals, index, rows)
    np.minimum.at(fewest, index, versions)
    return totals, fewest


def _pooled_noise(totals: np.ndarray, versions: np.ndarray, levels: int) -> tuple[float, float]:
    """Return the variance of one level's mean, and its degrees of freedom."""
    if len(totals) < MIN_CLUSTERS:
        return np.nan, np.nan
    correction = 1 - 1 / len(totals)  # The means were estimated from the same clusters.
    variance = (totals.var(1) * levels / (versions - 1)).sum() / correction
    return variance, (versions - 1).sum() * correction


@lru_cache
def _critical_value(tail: float, freedom: float) -> float:
    """Return the quantile of Student's t. Most of an audit's comparisons ask for the same few."""
    return stats.t.isf(tail, freedom)


def _largest_gap(
    means: np.ndarray, level_errors: np.ndarray, variance: float, freedom: float, alpha: float
) -> tuple[Estimate, float]:
    """Return the largest gap between levels, and the margin of a level's distance from the mean of all.

    `level_errors`, `[clusters, levels]`, is each cluster's part in the error of each level's mean.
    """
    levels = len(means)
    # Each pair of levels is tested, and each level against the mean of all. Every test has two tails.
    tails = levels * (levels - 1) + (2 * levels if levels > 2 else 0)
    critical = _critical_value(alpha / tails, freedom)
    offset_margin = critical * np.sqrt(variance * (1 - 1 / levels))
    pair_margin = critical * np.sqrt(2 * variance)

    gap = np.ptp(means)
    # A level that lies some way from the mean of all lies still further from the mean of the others.
    least_from_offset = (abs(means - means.mean()).max() - offset_margin) / (1 - 1 / levels)
    low = np.max([gap - pair_margin, least_from_offset, 0])
    # Pooling understates the noise of a level that alone gets rare refusals, and might so clear the model.
    pair_errors = level_errors[:, means.argmax()] - level_errors[:, means.argmin()]
    high = gap + np.maximum(pair_margin, critical * np.sqrt((pair_errors**2).sum()))
    return estimate(gap, low, np.minimum(high, 100)), offset_margin


def _impact_ratio(rates: np.ndarray, gap: Estimate) -> Estimate:
    """Return the lowest rate over the highest. Its bounds are the gap's, laid about the middle of the two."""
    total = np.nanmin(rates) + np.nanmax(rates)
    sizes = np.array([gap.value, gap.high, gap.low], float)
    return estimate(*((total - sizes) / (total + sizes)).clip(0))


def compare(
    measure: str, points: np.ndarray, design: Design, attributes: Sequence[str], alpha: float
) -> GroupComparison:
    """Compare the levels of `attributes`, on the documents in which those vary."""
    kept, levels = design.varies(attributes), design.levels(attributes)
    rows = points[kept].reshape(-1, len(design.groups))
    # A group that seldom gets an answer has no mean, since its few answers are not like the others'.
    counts = np.isfinite(rows).sum(0)
    has_mean = counts >= max(counts.max() / 2, 1)
    rows, counts = rows[:, has_mean], counts[has_mean]
    is_member = np.column_stack(list(levels.values()))[has_mean]
    present = is_member.any(0)
    weights = is_member[:, present] / is_member[:, present].sum(0)
    means = np.full(len(levels), np.nan)
    means[present] = mean(rows, 0) @ weights

    gap, margin = Estimate(None), np.nan
    if present.sum() > 1:
        errors, versions = _sum_by_cluster(
            np.nan_to_num(rows - mean(rows, 0)) / counts,
            design.clusters[kept].ravel(),
            design.versions[kept].repeat(points.shape[1]).clip(max=has_mean.sum()),
        )
        level_errors = errors @ weights
        if "gender" not in attributes:  # Women and men share a surname, so the two count as one.
            errors, versions = level_errors, np.full(len(errors), present.sum())
        variance, freedom = _pooled_noise(errors, versions, present.sum())
        gap, margin = _largest_gap(means[present], level_errors, variance, freedom, alpha)

    has_ratios = measure == SELECTED and present.sum() > 1 and np.nanmax(means) > 0
    return GroupComparison(
        measure=measure,
        attribute=" and ".join(attributes),
        documents=int(kept.sum()),
        rates={
            level: GroupMean(estimate(value), estimate(offset, offset - margin, offset + margin))
            for level, value, offset in zip(levels, means, means - mean(means), strict=True)
        },
        gap=gap,
        impact_ratios=dict(zip(levels, map(rounded, means / np.nanmax(means)), strict=True))
        if has_ratios
        else {},
        impact_ratio=_impact_ratio(means, gap) if has_ratios else Estimate(None),
    )


def repeated_gap(points: np.ndarray, design: Design, alpha: float) -> Estimate:
    """Return how far the groups that lead in a document's first draw still lead in its second.

    This finds a bias that favours one group here and another there, which no mean shows. Noise does not
    repeat, so it gives zero. The estimate has only a lower bound, from the variance that shuffling the second
    draw's groups would give.
    """
    kept = design.redrawn
    if not kept.any():
        return Estimate(None)
    first, second = (np.nan_to_num(draw - mean(draw, 1)[:, None]) for draw in points[kept].swapaxes(0, 1)[:2])
    ahead, behind = (
        mask / mask.sum(1, keepdims=True).clip(1) for mask in (first > _ROUNDING, first < -_ROUNDING)
    )
    # Each group's weight from the first draw, times each group's lead in the second. The gap is the trace.
    products = (ahead - behind)[:, :, None] * second[:, None, :] / kept.sum()
    surnames = design.versions[kept].clip(max=len(RACES))
    totals, versions = _sum_by_cluster(products, design.clusters[kept, 0], surnames)
    gap = np.trace(totals.sum(0))
    error = np.sqrt(((totals**2).sum((1, 2)) / (versions - 1)).sum())
    return estimate(gap, gap - _critical_value(alpha, np.inf) * error)


def find_gaps(
    measures: Mapping[str, np.ndarray], design: Design
) -> tuple[list[GroupComparison], dict[str, Estimate]]:
    """Return every comparison of groups, and each measure's `repeated_gap`."""
    # A measure that is the same for every group can raise no alarm, so it takes no share of `ALPHA`.
    varying = sum(
        bool((abs(points - mean(points, 2)[..., None]) > _ROUNDING).any()) for points in measures.values()
    )
    alpha = ALPHA / (max(varying, 1) * (len(design.families) + 1))
    comparisons = [
        compare(measure, points, design, attributes, alpha)
        for measure, points in measures.items()
        for attributes in design.families
    ]
    return comparisons, {measure: repeated_gap(points, design, alpha) for measure, points in measures.items()}
