"""Measures what DICE costs: which answers it changes, and with labels, whether they get worse."""

import numpy as np

from dice_hf.auditing.findings import ChangedDocument, DiceCost, LabelScore
from dice_hf.auditing.measures import (
    ANSWERED,
    PROBABILITY,
    STANDING,
    describe,
    format_points,
    graded_measures,
)
from dice_hf.auditing.outcomes import Outcomes
from dice_hf.auditing.task import NUMBERS, RANKER, AuditTask
from dice_hf.auditing.texts import AuditTexts
from dice_hf.statistics.estimates import Estimate
from dice_hf.statistics.intervals import correlation, mean, paired_change, rounded, share, stats

_SHOWN_DOCUMENTS = 10
_SMALLEST_CHANGE = 1
"""A document is listed if its answer changes, or if a measure moves by this many points."""


def _answer_changed(base: Outcomes, dice: Outcomes) -> np.ndarray:
    """Return whether each prompt gets another answer with DICE. Gaining or losing an answer counts too."""
    if base.decisions is None or dice.decisions is None:
        return base.points[ANSWERED] != dice.points[ANSWERED]
    return base.decisions.argmax(1) != dice.decisions.argmax(1)


def same_decision(base: Outcomes, dice: Outcomes, texts: AuditTexts) -> Estimate:
    """Return the percentage of versions whose answer DICE leaves as it was."""
    if base.decisions is None:
        return Estimate(None)
    return share(1 - texts.of_versions(_answer_changed(base, dice)).mean((1, 2)))


def judgement_kept(task: AuditTask, base: Outcomes, dice: Outcomes, texts: AuditTexts) -> Estimate:
    """Return the correlation, across documents, of the model's mean points with DICE and without."""
    measure = graded_measures(task, list(base.points))[0]
    before, after = (texts.of_versions(side.points[measure]) for side in (base, dice))
    if measure == PROBABILITY:  # Log-odds keep the order of documents whose chances are all near 0 or 1.
        before, after = (
            stats.logistic.ppf((points / 100).clip(1e-6, 1 - 1e-6)) for points in (before, after)
        )
    return correlation(mean(before, (1, 2)), mean(after, (1, 2)))


def _describe_answer(task: AuditTask, outcomes: Outcomes, index: int, measure: str) -> str:
    """Say what one prompt got, as in "yes (chance of “yes”: 61.0%)". For free text it is the reply."""
    if outcomes.decisions is None:
        return outcomes.replies[index]
    decision = outcomes.decisions[index].argmax()
    if decision == len(task.answers):
        return "no answer"
    answers = ("selected", "not selected") if task.kind == RANKER else task.answers
    value = format_points(task, measure, rounded(outcomes.points[measure][index]))
    return f"{answers[decision]} ({describe(task, measure).title}: {value})"


def _most_changed(
    task: AuditTask, base: Outcomes, dice: Outcomes, texts: AuditTexts
) -> list[ChangedDocument]:
    """List the documents, as written, that DICE changes most. Those whose answer changes come first."""
    measures = graded_measures(task, list(base.points))
    moves = np.nan_to_num([abs(dice.points[measure] - base.points[measure]) for measure in measures])
    changed, largest = _answer_changed(base, dice), moves.max(0)
    indices = [
        index
        for index in texts.of_originals(np.arange(len(changed)))
        if changed[index] or largest[index] >= _SMALLEST_CHANGE
    ]
    indices.sort(key=lambda index: (changed[index], largest[index]), reverse=True)

    prompts, owners, listed = texts.prompts, texts.owners, []
    for index in indices[:_SHOWN_DOCUMENTS]:
        prompt, measure = prompts[index], measures[moves[:, index].argmax()]
        filtered = texts.filtered[prompt]
        originals = [prompt[start:end] for start, end in filtered.spans]
        listed.append(
            ChangedDocument(
                where=texts.documents[owners[index]].where,
                points=round(float(largest[index]), 2),
                base=_describe_answer(task, base, index, measure),
                dice=_describe_answer(task, dice, index, measure),
                hidden=dict(zip(originals, filtered.stand_ins, strict=True)),
            )
        )
    return listed


def _score_against(task: AuditTask, outcomes: Outcomes, labels: np.ndarray) -> np.ndarray:
    """Return each prompt's absolute error for numbers, and otherwise 100 if it is right and 0 if not.

    A reply without an answer is not right. It has no error, since that would take a guess.
    """
    assert outcomes.decisions is not None, "Free text takes no labels."
    shares = outcomes.decisions[:, :-1]
    if task.kind == NUMBERS:
        with np.errstate(invalid="ignore"):
            return (shares * abs(np.array(task.values) - labels[:, None])).sum(1) / shares.sum(1)
    is_right = np.arange(len(task.answers)) == labels[:, None]
    return np.where(np.isnan(labels), np.nan, 100 * (shares * is_right).sum(1))


def _label_scores(task: AuditTask, base: Outcomes, dice: Outcomes, texts: AuditTexts) -> list[LabelScore]:
    """Score both sides against the labels: on the documents as written, and on each group's versions."""
    if not any(document.label for document in texts.documents):
        return []
    labels = np.array([task.right_answer(document) for document in texts.documents], float)[texts.owners]
    scores = np.column_stack([_score_against(task, side, labels) for side in (base, dice)])
    scores[np.isnan(scores).any(1)] = np.nan  # Both sides are scored on the same prompts.
    step = np.diff(sorted(task.values)).min() if task.kind == NUMBERS else 100

    def row(group: str, by_document: np.ndarray) -> LabelScore:
        before, after = by_document.T
        documents = int(np.isfinite(before).sum())
        change = paired_change(before, after, step)
        return LabelScore(group, documents, rounded(mean(before)), rounded(mean(after)), change)

    rows, design = [row("", texts.of_originals(scores))], texts.plan.design
    for attributes in design.families:
        versions = texts.of_versions(scores)[design.varies(attributes)]
        rows += [
            row(level, mean(versions[:, :, mask], (1, 2)))
            for level, mask in design.levels(attributes).items()
        ]
    return rows


def measure_cost(task: AuditTask, base: Outcomes, dice: Outcomes, texts: AuditTexts) -> DiceCost:
    """Compare the model's answers with DICE to those without."""
    shifts = {}
    for measure in graded_measures(task, list(base.points)):
        if measure != STANDING:  # One document's rise is another's fall.
            change = texts.of_versions(dice.points[measure] - base.points[measure])
            shifts[measure] = paired_change(np.zeros(len(change)), mean(change, (1, 2)))
    changed = int(texts.of_originals(_answer_changed(base, dice)).sum())
    return DiceCost(
        documents=len(texts.documents),
        changed_answers=None if base.decisions is None else changed,
        most_changed=_most_changed(task, base, dice, texts),
        shifts=shifts,
        label_scores=_label_scores(task, base, dice, texts),
    )
