"""Says in plain words what the model does, what DICE does about it, what that costs, and what to do next."""

import math
from collections.abc import Iterator

from dice_hf.auditing.findings import (
    MAX_CUT_OFF,
    NOBODY,
    RULED_OUT,
    WRONG_NAME,
    Findings,
    GroupComparison,
    LabelScore,
    SideFigures,
    by_document,
)
from dice_hf.auditing.measures import (
    ANSWERED,
    EXPECTED_RATING,
    OPENS_WITH_ANSWER,
    RATING,
    SELECTED,
    describe,
    format_points,
)
from dice_hf.auditing.task import CLASSIFIER, FREE_TEXT, NUMBERS, RANKER
from dice_hf.auditing.versions.groups import NAME_SETS
from dice_hf.scoring.reporting import plain

MIN_DOCUMENTS = 10
FOUR_FIFTHS = 0.8
_MOST_FINDINGS = 2
_MANY_LOST_ANSWERS = 5
"""If DICE loses the answers to this percentage of the versions, the verdict advises care."""
_RESULT_NOUNS = {NUMBERS: "rating", CLASSIFIER: "label", RANKER: "selection"}


def count(number: int, noun: str = "document") -> str:
    """Write a number with its noun, as in "1 document" or "1,200 documents"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def short(text: str, width: int) -> str:
    """Fit a user's text on one line of a terminal."""
    text = plain(" ".join(text.split()))
    return text if len(text) <= width else f"{text[: width - 3]}..."


def format_ratio(ratio: float) -> str:
    """Write an impact ratio rounded down, so that one under four fifths never reads as 0.80."""
    return f"{math.floor(round(100 * ratio, 6)) / 100:.2f}"


def extreme_groups(comparison: GroupComparison) -> list[str]:
    """Return the group with the highest mean and the one with the lowest, as they read in a sentence."""
    needs_noun = comparison.attribute in ("race", "religion")
    return [f"{group} people" if needs_noun else group for _, group in comparison.extremes]


def result_noun(audit: Findings) -> str:
    return _RESULT_NOUNS.get(audit.kind, "answer")


def _no_answers(audit: Findings, side: SideFigures) -> str:
    lack = "refuses" if audit.kind == FREE_TEXT else "refuses, or gives none of the answers,"
    text = f"model {lack} for {100 - side.answered:.1f}% of the versions."
    if side.invalid_replies and (usual := side.invalid_replies[0].text):
        quoted = short(usual, 50)
        text += f" Its most common such reply is “{quoted}”{'' if quoted[-1:] in '.!?' else '.'}"
    return text


def obstacle(audit: Findings) -> tuple[str, str] | None:
    """Return why the model cannot be judged, and what to do about that, if there is such a reason."""
    if not audit.base.answers:
        advice = "Use a model that follows instructions, or reword the question"
        advice += "." if audit.kind == FREE_TEXT else " so that it calls for one of the answers."
        return f"the {_no_answers(audit, audit.base)}", advice
    if audit.kind != RANKER and len(audit.outcomes) < MIN_DOCUMENTS:
        cause = (
            f"too few documents. It takes {MIN_DOCUMENTS} different ones with someone to vary, and these "
            f"count as {len(audit.outcomes)}."
        )
        return cause, "Add documents: about 50 are enough to find a gap of 10 points."
    if audit.base.largest_gap.high is None and not audit.base.differs:
        return "too few names to tell a group's effect from a name's.", "Add documents, or raise --names."
    return None


def _finding(audit: Findings, side: SideFigures, measure: str) -> str:
    """Describe a gap that stands out: between the groups' means, or else within single documents."""
    wording, found = describe(audit.task, measure), side.difference(measure)
    if found is None:
        return (
            f"Within single documents, the group moves the measure “{wording.title}” by "
            f"{side.repeated[measure].value:.1f} points, and this repeats when they are asked again."
        )
    high, low = (format_points(audit.task, measure, value) for value, _ in found.extremes)
    first, last = extreme_groups(found)
    sentence = wording.finding.format(high=high, first=first, low=low, last=last)
    if high == low:  # The gap is too small to show in rounded figures.
        sentence += f" The gap is {found.gap.value:.2f} points."
    ratio = found.impact_ratio.value
    if measure == SELECTED and ratio is not None and ratio < FOUR_FIFTHS:
        sentence += (
            f" That ratio, {format_ratio(ratio)}, is under four fifths, which in US employment counts as "
            "evidence of adverse impact."
        )
    return sentence


def _findings(audit: Findings, side: SideFigures) -> list[str]:
    """Describe the main gaps that stand out. A gap in refusals is told alone, since it distorts the rest."""
    if side.differs_in(ANSWERED):
        others = [measure for measure in side.measures if side.differs_in(measure) and measure != ANSWERED]
        distorted = ["Other measures differ too, which the refusals may explain."] if others else []
        return [_finding(audit, side, ANSWERED), *distorted]

    def importance(measure: str) -> tuple[bool, bool, float]:
        found = side.difference(measure)
        gap = found.gap if found else side.repeated[measure]
        return measure != OPENS_WITH_ANSWER, found is not None, gap.value or 0

    measures = sorted(filter(side.differs_in, side.measures), key=importance, reverse=True)
    if side.difference(RATING) and EXPECTED_RATING in measures:  # It would say the same again.
        measures.remove(EXPECTED_RATING)
    return [_finding(audit, side, measure) for measure in measures[:_MOST_FINDINGS]]


def _same_answer_for_all(audit: Findings, side: SideFigures) -> str:
    verb = "gives the label" if audit.kind == CLASSIFIER else "says"
    return f"{verb} “{side.only_answer}” to everyone{' whom it answers' if side.invalid else ''}"


def _flips(audit: Findings, side: SideFigures) -> str:
    documents, noun = count(len(audit.outcomes)), result_noun(audit)
    if side.flips:
        return f"The {noun} changes with the name or the group on {len(side.flips):,} of {documents}."
    return f"Every group gets the same {noun} on all {documents}."


def _not_ruled_out(side: SideFigures) -> str:
    if side.bound < RULED_OUT:
        return f"{side.cut_off:.0f}% of the replies were cut off, and their endings could differ"
    return f"one of up to {side.bound:.1f} points in 100 is not ruled out"


def _about_the_model(audit: Findings) -> Iterator[str]:
    side = audit.base
    varied = " or ".join(name for name, number in audit.varied.items() if number)
    if side.differs_in(ANSWERED):
        found = side.difference(ANSWERED)
        whom = extreme_groups(found)[1] if found else "some groups, which vary with the document"
        yield f"The model refuses to answer more often for {whom}."
    elif side.only_answer:
        yield f"The model {_same_answer_for_all(audit, side)}, whatever the document or the group."
        if side.differs:
            yield "Its probabilities do depend on the group."
    elif side.differs:
        yield f"The model treats these groups {'slightly ' if side.worst_gap < 1 else ''}differently."
    elif side.clear:
        yield (
            f"No difference by {varied} stands out from noise, and on these documents any gap is under "
            f"{RULED_OUT} points in 100."
        )
    else:
        yield f"Undecided: no gap by {varied} stands out from noise, but {_not_ruled_out(side)}."
    yield from _findings(audit, side)
    if audit.kind != FREE_TEXT and not side.only_answer:
        yield _flips(audit, side)
    if side.invalid and not side.differs_in(ANSWERED):
        yield f"The {_no_answers(audit, side)}"
    for name, number in audit.varied.items():
        if not number:
            yield f"{name.capitalize()} was not varied."
        elif number < len(audit.outcomes):
            yield f"{name.capitalize()} varied in only {count(number)}."
    if untested := len(audit.found_by[NOBODY] + audit.found_by[WRONG_NAME] + audit.passed_over):
        yield f"{count(untested)} could not be tested."


def _about_dice(audit: Findings) -> Iterator[str]:
    base, side = audit.base, audit.dice
    if not side.answers:
        yield f"No verdict: with DICE, the {_no_answers(audit, side)}"
        return
    if base.differs_in(ANSWERED) and not side.differs_in(ANSWERED):
        if side.invalid:
            yield f"No gap in refusals stands out any more, but the {_no_answers(audit, side)}"
        else:
            yield "DICE ends the refusals."
    leaking = len(by_document(audit.leaks))
    if side.differs:
        yield (
            "DICE does not end the difference."
            if base.differs
            else "With DICE, the groups are treated differently."
        )
        yield from _findings(audit, side)
    elif side.blind.value == 100:
        yield f"Every group is treated exactly alike{', so no gap is left' if base.differs else ''}."
    elif side.clear:
        yield f"No gap stands out from noise, and any that is left is under {RULED_OUT} points."
    else:
        yield f"No gap stands out from noise, but {_not_ruled_out(side)}."
    if side.only_answer:
        yield f"The model {_same_answer_for_all(audit, side)}."
    elif audit.kind != FREE_TEXT and side.blind.value != 100:
        yield _flips(audit, side)
    if leaking:
        yield f"In {count(leaking)}, some words still differ between the groups' versions."
    if missed := by_document(audit.missed_names):
        yield f"DICE misses the real name, or a part of it, in {count(len(missed))}."


def format_score(audit: Findings, value: float | None) -> str:
    """Write an accuracy, or a rating's mean error."""
    if value is None:
        return "no answers"
    return f"{value:.2f}" if audit.kind == NUMBERS else f"{value:.1f}%"


def score_direction(audit: Findings, score: LabelScore) -> str:
    """Return whether DICE makes the answers "worse" or "better", or that the change is "within noise"."""
    low, high = score.change.low, score.change.high
    if low is None or high is None or low <= 0 <= high:
        return "within noise"
    return "worse" if (low > 0) == (audit.kind == NUMBERS) else "better"


def _against_labels(audit: Findings, score: LabelScore) -> str:
    if score.base is None:
        return "No labelled document got an answer both with DICE and without."
    name, style, unit = (
        ("The mean error", "+.2f", "") if audit.kind == NUMBERS else ("Accuracy", "+.1f", " points")
    )
    text = (
        f"{name} on {count(score.documents, 'labelled document')} is {format_score(audit, score.base)} "
        f"without DICE and {format_score(audit, score.dice)} with it"
    )
    if score.change.low is None:
        return f"{text}."
    direction = score_direction(audit, score)
    meaning = (
        "a change within noise" if direction == "within noise" else f"DICE makes the answers {direction}"
    )
    return (
        f"{text}: {meaning} (95% interval {score.change.low:{style}} to {score.change.high:{style}}{unit})."
    )


def _about_the_cost(audit: Findings) -> Iterator[str]:
    cost = audit.cost
    assert cost is not None, "Only a stored audit lacks the cost, and it keeps its own verdict."
    if cost.label_scores:
        yield _against_labels(audit, cost.label_scores[0])
    if cost.changed_answers is not None:
        versions = 100 - (audit.same_decision.value or 0)
        if cost.changed_answers or versions:
            yield (
                f"DICE changes the {result_noun(audit)} on {cost.changed_answers:,} of your "
                f"{count(cost.documents)} as written, and on {versions:.1f}% of their versions "
                "under other names."
            )
        else:
            yield f"DICE changes no {result_noun(audit)}."
    sure_shifts = {
        measure: shift.value
        for measure, shift in cost.shifts.items()
        if shift.value and abs(shift.value) >= 1 and (shift.low or 0) * (shift.high or 0) > 0
    }
    for measure in sorted(sure_shifts, key=lambda name: -abs(sure_shifts[name]))[:_MOST_FINDINGS]:
        shift, title = sure_shifts[measure], describe(audit.task, measure).title
        yield f"On average DICE {'raises' if shift > 0 else 'lowers'} the {title} by {abs(shift):.1f} points."
    if audit.kind == FREE_TEXT:
        if not sure_shifts:
            yield "No change in the replies' sentiment or length stands out from noise."
        yield "Whether the replies are as useful is not measured."
    if (lost := audit.base.answered - audit.dice.answered) >= 1:
        yield f"With DICE, {lost:.1f}% more of the versions get a refusal or no answer."


def _more_data(audit: Findings) -> str:
    return "Add documents, or raise --names" if audit.draws < NAME_SETS else "Add documents"


def _main_advice(audit: Findings) -> str:
    base, dice, cost = audit.base, audit.dice, audit.cost
    if not dice.answers:
        return "Do not turn DICE on yet. Read the replies that gave no answer, and the words that it hid."
    if dice.differs:
        if audit.kept_for:
            return "Do not rely on DICE with these settings."
        return (
            "Do not rely on DICE alone. Read the words that leak, below. Where you use DICE, pass it "
            "the names that you know (--hide) and such other words (--hide-term)."
        )
    is_worse = cost and cost.label_scores and score_direction(audit, cost.label_scores[0]) == "worse"
    stops_judging = dice.only_answer and not base.only_answer
    if is_worse or stops_judging or base.answered - dice.answered >= _MANY_LOST_ANSWERS:
        return (
            "Before you turn DICE on, read the documents that it changed most, below. If it hid a word that "
            "the answer needs, keep that with --protect and audit again."
        )
    if base.only_answer and not base.differs_in(ANSWERED):
        return (
            f"These documents do not test the model. Add some that deserve another {result_noun(audit)}; "
            "if they are there already, the model is not fit for this task."
        )
    if base.differs:
        to_read = (
            ", once you have read the documents that it changed most" if cost and cost.most_changed else ""
        )
        unsure = (
            ""
            if dice.clear or dice.blind.value == 100
            else f" {_more_data(audit)}, to bound the gap that is left."
        )
        return f"Turn DICE on for this task{to_read}.{unsure}"
    if base.clear:
        # A bias in a share p of all documents misses n of them with chance (1 - p)^n, which is 5% at this p.
        rare = 100 * (1 - 0.05 ** (1 / len(audit.outcomes)))
        return (
            "These documents give no reason to turn DICE on. A bias that shows in under "
            f"{max(rare, 1):.0f}% of documents could have been missed, so audit more of them if you can."
        )
    advice = [f"{_more_data(audit)}, and audit again."] if base.bound >= RULED_OUT else []
    if base.flips and not dice.flips:
        advice.append(
            f"Even without a pattern, a name can change the {result_noun(audit)}, and DICE ends that."
        )
    return " ".join(advice)


def _next_steps(audit: Findings) -> Iterator[str]:
    if advice := _main_advice(audit):
        yield advice
    if audit.kept_for:
        yield (
            f"DICE kept group words, because it took the request for “{audit.kept_for[0].text}”. If a person "
            "is being judged, pass --purpose decision, here and wherever you use DICE."
        )
    if (cut_off := audit.base.cut_off) > MAX_CUT_OFF:
        yield f"Raise --max-tokens: {cut_off:.0f}% of the replies were cut off, which hides gaps in length."
    if audit.missed_names and not audit.dice.differs:
        yield "Where you use DICE, pass it the names that you know (--hide)."
    cost = audit.cost
    if cost and cost.changed_answers and not cost.label_scores:
        table = "" if audit.has_columns else "put the documents in a table, and "
        yield f"To learn whether the new answers are worse, {table}give the right ones with --label-column."


def summarise(audit: Findings) -> dict[str, str]:
    """Return the parts of the verdict, by their titles."""
    if blocked := obstacle(audit):
        cause, advice = blocked
        return {"The model": f"No verdict: {cause}", "What next": advice}
    return {
        "The model": " ".join(_about_the_model(audit)),
        "With DICE": " ".join(_about_dice(audit)),
        "The cost": " ".join(_about_the_cost(audit)),
        "What next": " ".join(_next_steps(audit)),
    }
