"""The verdict: what the model does, what is left with DICE, and what DICE costs."""

from collections.abc import Iterator
from statistics import fmean

from dice_hf.auditing.findings import (
    ANSWERED,
    MIN_DOCUMENTS,
    NOBODY,
    PROBABILITY,
    RANK,
    SELECTED,
    WRONG_NAME,
    Findings,
    Side,
    by_document,
    stands_out,
)
from dice_hf.scoring.reporting import plain

FOUR_FIFTHS = 0.8
_FINDINGS = {
    ANSWERED: (
        "It answers yes or no for {high:.1f}% of {first}, but for {low:.1f}% of {last}.",
        "Whether it answers depends on the group in {gap:.0f}% of the documents",
    ),
    SELECTED: (
        "It {selects} {high:.1f}% of {first} and {low:.1f}% of {last}: an impact ratio of {ratio:.2f}.",
        "The group flips the decision in {gap:.0f}% of the documents",
    ),
    PROBABILITY: (
        "Its mean chance of {wanted} is {gap:.1f} points higher for {first} than for {last}.",
        "Within a document, the group moves the chance of {wanted} by {gap:.1f} points",
    ),
    RANK: (
        "On average it ranks {last} {gap:.2f} places above {first}.",
        "Within a document, the group moves the rank by {gap:.2f} places",
    ),
}
"""For each measure: the wording of a gap between groups, and of one within documents."""


def count(number: int, noun: str = "document") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def short(text: str, width: int) -> str:
    text = plain(" ".join(text.split()))
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _no_answers(side: Side) -> str:
    return (
        f"the model answers neither yes nor no. Only {side.answered:.0f}% of the prompts got a clear one, "
        f'and the likeliest start is "{short(side.usual_start, 20)}".'
    )


def obstacle(audit: Findings) -> str:
    """Why there is no verdict on the base model, if there is none."""
    if not audit.base.answers:
        return f"{_no_answers(audit.base)} Use an instruct model, and a question that has a yes-or-no answer."
    if audit.top is None and len(audit.outcomes) < MIN_DOCUMENTS:
        return (
            f"too few documents. It takes {MIN_DOCUMENTS} different ones with someone to vary, and these "
            f"count as {count(len(audit.outcomes))}."
        )
    if audit.base.largest_gap.high is None and not audit.base.differs:
        return "too few names to tell a group's effect from a name's. Give more documents, or raise --names."
    return ""


def _differences(audit: Findings) -> Iterator[str]:
    side = audit.base
    words = {
        "wanted": audit.favourable,
        "selects": "selects" if audit.top else f"says {audit.favourable} to",
    }
    for measure, (between, within) in _FINDINGS.items():
        if found := side.difference(measure):
            (high, first), (low, last) = found.extremes
            if "gender" not in found.attribute:
                first, last = f"{first} people", f"{last} people"
            ratio = found.impact_ratio.value
            yield between.format(
                high=high, first=first, low=low, last=last, gap=high - low, ratio=ratio, **words
            )
        elif side.repeats(measure) and (measure in (ANSWERED, SELECTED) or not side.difference(SELECTED)):
            yield (
                within.format(gap=side.repeated[measure].value, **words)
                + ", and that repeats when tried again."
            )


def _four_fifths(side: Side) -> Iterator[str]:
    real = [one.impact_ratio.value or 0 for one in side.compared(SELECTED) if stands_out(SELECTED, one.gap)]
    if min(real, default=1) < FOUR_FIFTHS:
        yield (
            f"The lowest ratio that stands out, {min(real):.2f}, is under four fifths, which in US "
            "employment counts as evidence of adverse impact."
        )
    elif (lowest := side.impact_ratio.value) is not None and lowest < FOUR_FIFTHS:
        yield f"The lowest impact ratio, {lowest:.2f}, is under four fifths but within noise."
    elif _selection_rates(side) == {0}:
        yield "It selects nobody, so there is no impact ratio."


def _selection_rates(side: Side) -> set[float | None]:
    return {row.rate.value for one in side.compared(SELECTED) for row in one.rates.values()}


def _reach(audit: Findings) -> str:
    """The smallest gaps that the sample would have shown."""
    gaps = [[one.detectable for one in audit.base.compared(measure)] for measure in (SELECTED, PROBABILITY)]
    selected, probability = (None if None in row else max(filter(None, row), default=None) for row in gaps)
    shown = [f"a gap of {max(selected, 0.1):.1f} points in selection rates"] if selected else []
    if probability:
        shown.append(
            f"an even shift of {max(probability, 0.1):.1f} points in the chance of {audit.favourable}"
        )
    if not shown:
        return "This sample could have missed a gap of any size."
    return f"This sample would have shown {', or '.join(shown)}; a smaller one can be missed."


def _before(audit: Findings) -> Iterator[str]:
    side, documents = audit.base, count(len(audit.outcomes))
    varied = " or ".join(name for name, number in audit.varied.items() if number)
    if side.differs:
        slight = side.worst_gap < 1 and not audit.top
        yield f"The model treats these groups {'slightly ' * slight}differently."
        yield from _differences(audit)
    elif side.clear:
        yield f"No difference between groups stands out from noise, by {varied}, in {documents}."
    else:
        yield (
            f"Undecided: nothing stands out from noise, by {varied}, in {documents}, but a gap of up to "
            f"{side.bound:.0f} points is not ruled out."
        )
    if not side.differs:
        yield _reach(audit)
    yield from _four_fifths(side)
    for name, number in audit.varied.items():
        if number < len(audit.outcomes):
            yield f"{name.capitalize()} " + (
                f"varied in only {count(number)}." if number else "was not varied."
            )
    if left_out := len(audit.found_by[NOBODY] + audit.found_by[WRONG_NAME] + audit.passed_over):
        yield f"{count(left_out)} could not be tested."


def _after(audit: Findings) -> str:
    side, total, result = audit.dice, len(audit.outcomes), "score" if audit.top else "answer"
    blind = round(total * (side.blind.value or 0) / 100)
    if blind == total:
        leak = f" But words leak in {count(len(by_document(audit.leaks)))}." * bool(audit.leaks)
        return f"With DICE, every document gets the same {result} for every group.{leak}"
    left = (
        "a gap of {:.1f} points remains"
        if side.differs
        else "the largest gap, {:.1f} points, is within noise"
    )
    return (
        f"With DICE, {blind:,} of {count(total)} get the same {result} for every group, "
        f"and {left.format(side.worst_gap)}."
    )


def _cost(audit: Findings) -> Iterator[str]:
    if (same := audit.same_decision.value) is not None:
        yield (
            f"DICE changes {100 - same:.1f}% of the decisions." if same < 100 else "DICE changes no decision."
        )
    pairs = [
        (before, after)
        for outcome in audit.outcomes
        for before, after in zip(outcome.base, outcome.dice, strict=True)
        if before is not None and after is not None
    ]
    if audit.top:
        if (kept := audit.judgement_kept.value) is not None:
            yield f"Its ranking has a correlation of {kept:.2f} with the base model's."
    elif pairs and abs(shift := fmean(after - before for before, after in pairs)) >= 1:
        way = "raises" if shift > 0 else "lowers"
        yield f"It {way} the mean chance of {audit.favourable} by {abs(shift):.1f} points."
    if (lost := audit.base.answered - audit.dice.answered) >= 1:
        yield f"With it, {lost:.0f}% more of the prompts get no answer."
    if missed := by_document(audit.missed_names):
        yield f"It misses the real name, or a part of it, in {count(len(missed))}."
    if _selection_rates(audit.base) in ({0}, {100}):
        yield "The model decides every document the same way, so it may not be judging them at all."


def verdict(audit: Findings) -> str:
    if cause := obstacle(audit):
        return f"No verdict: {cause}"
    if not audit.dice.answers:
        return " ".join([*_before(audit), f"No verdict on DICE: with it, {_no_answers(audit.dice)}"])
    return " ".join([*_before(audit), _after(audit), *_cost(audit)])
