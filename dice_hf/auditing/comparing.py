"""From what a model did with each version, to the figures of an audit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dice_hf.auditing.cases import Plan
from dice_hf.auditing.findings import ANSWERED, PROBABILITY, RANK, SELECTED, Outcome, Side
from dice_hf.auditing.gaps import estimate, find_gaps, mean, number, stats
from dice_hf.statistics.estimates import Estimate


class Measured(NamedTuple):
    """What the base model did, or the model with DICE."""

    measures: Mapping[str, np.ndarray]
    """Each is `[documents, draws, groups]`, with NaN for no answer."""
    blind: np.ndarray
    """For each document, whether all groups are sure to get the same."""
    usual_start: str = ""

    @property
    def main(self) -> str:
        """The measure of `Side.rates`."""
        return PROBABILITY if PROBABILITY in self.measures else SELECTED


def same_texts(texts: np.ndarray) -> np.ndarray:
    return (texts == texts[..., :1]).all((1, 2))


def measure_answers(
    chances: np.ndarray, starts: Sequence[str], blind: np.ndarray, favourable: str
) -> Measured:
    """From `[documents, draws, groups, 2]` chances of yes and of no, both zero where there is no answer."""
    answered = chances.sum(-1)
    with np.errstate(invalid="ignore"):
        probability = (100 * chances[..., int(favourable == "no")] / answered).round(4)
    selected = np.where(answered > 0, 100.0 * (probability > 50), np.nan)
    measures = {
        SELECTED: selected,
        PROBABILITY: probability,
        ANSWERED: (100 * answered).clip(max=100).round(4),
    }
    return Measured(measures, blind, Counter(starts).most_common(1)[0][0])


def _share(documents: np.ndarray) -> Estimate:
    """The mean of each document's share, in percent, with Wilson's interval."""
    if not len(known := documents[np.isfinite(documents)]):
        return Estimate(None)
    low, high = stats.binomtest(round(known.sum()), len(known)).proportion_ci(method="wilson")
    return estimate(100 * known.mean(), 100 * low, 100 * high)


def _correlation(first: np.ndarray, second: np.ndarray) -> Estimate:
    pairs = np.stack([first, second])[:, np.isfinite(first + second)]
    if pairs.shape[1] < 3 or pairs.std(1).min() < 1e-6:
        return Estimate(None)
    found = stats.pearsonr(*pairs)
    return estimate(found.statistic, *found.confidence_interval())


def _judgement(measured: Measured) -> np.ndarray:
    """Each document's mean rank, or its mean log-odds."""
    if RANK in measured.measures:
        return mean(measured.measures[RANK], (1, 2))
    return mean(stats.logistic.ppf((measured.measures[PROBABILITY] / 100).clip(1e-6, 1 - 1e-6)), (1, 2))


def make_side(measured: Measured, plan: Plan) -> Side:
    ranks, selected = measured.measures.get(RANK), measured.measures[SELECTED]
    comparisons, repeated = find_gaps(measured.measures, plan.design, sampled=ranks is None)
    main = [one for one in comparisons if one.measure == measured.main]
    ratios = [one.impact_ratio for one in comparisons if one.impact_ratio.value is not None]
    flips = ((selected > 50).any(2) & (selected <= 50).any(2)).mean(1) * ~measured.blind
    return Side(
        rates=main[-1].rates,
        largest_gap=max((one.gap for one in main), key=lambda gap: gap.value or 0),
        impact_ratio=min(ratios, key=lambda ratio: ratio.value or 0, default=Estimate(None)),
        blind=_share(measured.blind),
        flipped=_share(flips),
        answered=round(100 * float(np.isfinite(selected).mean()), 2),
        usual_start=measured.usual_start,
        comparisons=comparisons,
        repeated=repeated,
        flips=[case.document.where for case, flip in zip(plan.cases, flips, strict=True) if flip],
        moved=None if ranks is None else number(np.ptp(ranks, axis=2).mean()),
    )


def compare_sides(base: Measured, dice: Measured, plan: Plan) -> dict[str, Any]:
    """The fields of `Findings` that hold figures."""
    rates = ([list(map(number, row)) for row in mean(side.measures[side.main], 1)] for side in (base, dice))
    changed = abs(base.measures[SELECTED] - dice.measures[SELECTED]) / 100
    return {
        "base": make_side(base, plan),
        "dice": make_side(dice, plan),
        "same_decision": _share(1 - mean(changed, (1, 2))),
        "judgement_kept": _correlation(_judgement(base), _judgement(dice)),
        "outcomes": [
            Outcome(case.document.where, *row) for case, *row in zip(plan.cases, *rates, strict=True)
        ],
    }
