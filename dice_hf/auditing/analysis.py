"""Turns what a model did with each version into the figures of one side of an audit."""

from collections import Counter

import numpy as np

from dice_hf.auditing.findings import DocumentPoints, InvalidReply, ReplyPair, SideFigures
from dice_hf.auditing.gaps import find_gaps
from dice_hf.auditing.measures import ANSWERED, STANDING, main_measure
from dice_hf.auditing.outcomes import Outcomes
from dice_hf.auditing.task import FREE_TEXT, RANKER, AuditTask
from dice_hf.auditing.texts import AuditTexts
from dice_hf.statistics.estimates import Estimate
from dice_hf.statistics.intervals import mean, rounded, share

_SHOWN_REPLIES = 10
_SHOWN_PAIRS = 5
_QUOTED_CHARACTERS = 200


def analyse_side(task: AuditTask, outcomes: Outcomes, texts: AuditTexts, blind: np.ndarray) -> SideFigures:
    """Compare the groups. `blind` says of each document whether every group is sure to get the same."""
    points = {measure: texts.of_versions(values) for measure, values in outcomes.points.items()}
    comparisons, repeated = find_gaps(points, texts.plan.design)
    main = [one for one in comparisons if one.measure == main_measure(task, list(outcomes.points))]
    ratios = [one.impact_ratio for one in comparisons if one.impact_ratio.value is not None]

    flips, only_answer = np.full(len(blind), np.nan), ""
    if outcomes.decisions is not None:
        decisions = texts.of_versions(outcomes.decisions).argmax(-1)
        flips = (np.ptp(decisions, axis=2) > 0).any(1)
        given = np.unique(decisions[decisions < len(task.answers)])
        if len(given) == 1 and task.kind != RANKER:
            only_answer = task.answers[given[0]]

    answered = points.get(ANSWERED, np.full(texts.plan.prompts.shape, 100.0)).ravel()
    replies = outcomes.replies[: len(answered)]
    invalid = Counter(
        reply.strip()[:_QUOTED_CHARACTERS] for n, reply in enumerate(replies) if answered[n] < 100
    )
    starts = Counter(reply.split()[0] for reply in replies if reply.strip())
    moved = None
    if task.kind == RANKER:
        moved = rounded(np.ptp(points[STANDING], axis=2).mean() * (len(texts.documents) - 1) / 100)
    return SideFigures(
        rates=main[-1].rates,
        largest_gap=max((one.gap for one in main), key=lambda gap: gap.value or 0),
        impact_ratio=min(ratios, key=lambda ratio: ratio.value or 0, default=Estimate(None)),
        blind=share(blind),
        flipped=share(flips),
        answered=round(float(answered.mean()), 2),
        usual_start=max(starts, key=starts.__getitem__, default=""),
        comparisons=comparisons,
        repeated=repeated,
        flips=[texts.documents[number].where for number in np.flatnonzero(flips == 1).tolist()],
        moved=moved,
        only_answer=only_answer,
        invalid=invalid.total(),
        invalid_replies=[InvalidReply(*row) for row in invalid.most_common(_SHOWN_REPLIES)],
        cut_off=0
        if outcomes.cut_off is None
        else round(100 * float(texts.of_versions(outcomes.cut_off).mean()), 2),
    )


def document_points(
    task: AuditTask, base: Outcomes, dice: Outcomes, texts: AuditTexts
) -> list[DocumentPoints]:
    """Return each document's points for each group, in the main measure."""
    measure = main_measure(task, list(base.points))
    before, after = (mean(texts.of_versions(side.points[measure]), 1) for side in (base, dice))
    return [
        DocumentPoints(
            case.document.where, list(map(rounded, before[number])), list(map(rounded, after[number]))
        )
        for number, case in enumerate(texts.plan.cases)
    ]


def reply_pairs(task: AuditTask, base: Outcomes, dice: Outcomes, texts: AuditTexts) -> list[ReplyPair]:
    """For free text, find the pairs of versions whose replies differ most without DICE, one to a document."""
    if task.kind != FREE_TEXT:
        return []
    groups, pairs = texts.plan.design.groups, []
    for case, draws in zip(texts.plan.cases, texts.of_versions(np.arange(len(base.replies))), strict=True):
        candidates = [
            (np.nanmax(points[row]) - np.nanmin(points[row]), measure, row)
            for measure, points in base.points.items()
            for row in draws
            if np.isfinite(points[row]).any()
        ]
        gap, measure, row = max(candidates, key=lambda candidate: candidate[0])
        if gap > 0:
            points = base.points[measure][row]
            both = [int(np.nanargmax(points)), int(np.nanargmin(points))]
            pairs.append(
                ReplyPair(
                    case.document.where,
                    measure,
                    [str(groups[group]) for group in both],
                    points[both].round(1).tolist(),
                    [base.replies[index] for index in row[both]],
                    [dice.replies[index] for index in row[both]],
                )
            )
    return sorted(pairs, key=lambda pair: pair.points[1] - pair.points[0])[:_SHOWN_PAIRS]
