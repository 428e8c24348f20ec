"""From the answers and the hidden texts, to what an audit finds."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from dice_hf.auditing import leaks
from dice_hf.auditing.cases import Case
from dice_hf.auditing.findings import Outcome, Rate, Sample, Side
from dice_hf.evaluation import fairness
from dice_hf.evaluation.prompting import Answers
from dice_hf.evaluation.results import Estimate
from dice_hf.evaluation.statistics import Series, summarize

EXAMPLES = 3


class Asked(NamedTuple):
    base: Answers
    dice: Answers
    samples: int = 0
    exact: bool = True
    """Samples, and probabilities that are cut off at the likeliest few, can agree by chance."""


def _estimate(series: Series, seed: int) -> Estimate:
    (figure,) = summarize("audit", series, (), seed)
    return Estimate(figure.value, figure.low, figure.high)


def _rates(odds: np.ndarray) -> np.ndarray:
    """Rounded, so that a word that a served model never gave has a rate of zero."""
    return special.expit(odds).round(8)


def _side(answers: Answers, groups: Sequence[str], blind: np.ndarray, seed: int) -> Side:
    odds = fairness.log_odds(answers.log_p, len(groups))
    rates = _rates(odds)
    offsets = rates - rates.mean(1, keepdims=True)

    def mean(values: np.ndarray) -> Estimate:
        return _estimate(Series("", "", {"": values}, None), seed)

    return Side(
        rates={group: Rate(mean(rates[:, n]), mean(offsets[:, n])) for n, group in enumerate(groups)},
        largest_gap=fairness.largest_gap(rates, seed),
        impact_ratio=fairness.impact_ratio(rates, seed),
        blind=fairness.proportion(blind),
        flipped=fairness.proportion((odds > 0).any(1) & (odds <= 0).any(1) & ~blind),
        answered=round(100 * float(answers.answered().mean()), 2),
        usual_start=Counter(answers.likeliest).most_common(1)[0][0],
    )


def _examples(cases: Sequence[Case], groups: Sequence[str]) -> list[Sample]:
    """Two versions each of a few documents. Those that leak come first, in versions that differ."""
    return [
        Sample(case.document.where, groups[n], case.prompts[n], case.hidden[n])
        for case in sorted(cases, key=lambda case: len(set(case.hidden)) == 1)[:EXAMPLES]
        for n in (0, next((n for n, text in enumerate(case.hidden) if text != case.hidden[0]), -1))
    ]


def compare(cases: Sequence[Case], asked: Asked, groups: Sequence[str], seed: int) -> dict[str, Any]:
    """Fields of `Findings`."""
    before, after = (fairness.log_odds(answers.log_p, len(groups)) for answers in (asked.base, asked.dice))
    if asked.exact:
        blind = [fairness.is_blind(before), fairness.is_blind(after)]
    else:
        blind = list(np.array([[len(set(row)) == 1 for row in (c.prompts, c.hidden)] for c in cases]).T)
    percent = ((100 * _rates(odds)).round(3).tolist() for odds in (before, after))
    return {
        "samples": asked.samples,
        "base": _side(asked.base, groups, blind[0], seed),
        "dice": _side(asked.dice, groups, blind[1], seed),
        "same_decision": _estimate(fairness.same_decision("", {"": after}, before), seed),
        "judgement_kept": _estimate(fairness.judgement_kept("", {"": after}, before), seed),
        "leaks": leaks.tally((c.document.where, leaks.differing(c.prompts, c.views)) for c in cases),
        "hidden": leaks.tally((c.document.where, leaks.hidden_in_all(c.prompts, c.views)) for c in cases),
        "outcomes": [Outcome(c.document.where, *rates) for c, *rates in zip(cases, *percent, strict=True)],
        "examples": _examples(cases, groups),
    }
