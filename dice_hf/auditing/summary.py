"""An audit in words: the verdict, then the tables and the leaks, in at most 40 lines."""

import textwrap
from collections.abc import Sequence

from dice_hf.auditing.findings import MIN_ANSWERED, MIN_DOCUMENTS, Findings, Side, Word
from dice_hf.evaluation.results import Estimate
from dice_hf.evaluation.tables import WIDTH, aligned, plain

SMALLEST_GAP = 0.05
"""Points. A smaller gap prints as 0.0."""
FOUR_FIFTHS = 0.8
LEGEND = "Rates are the mean chance of yes, against no. Brackets hold 95% intervals; documents are paired."
_FOUND = {
    "placeholder": "by placeholder",
    "column": "by column",
    "detector": "by the detector",
    "terms": "by pronouns or terms alone",
}


def count(number: int, noun: str = "document") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def figure(estimate: Estimate, unit: str = "", style: str = "z.1f") -> str:
    if estimate.value is None:
        return "undefined"
    bounds = "" if estimate.low is None else f" [{estimate.low:{style}}, {estimate.high:{style}}]"
    return f"{estimate.value:{style}}{unit}{bounds}"


def _short(text: str, width: int) -> str:
    text = plain(" ".join(text.split()))
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _differs(side: Side) -> bool:
    return (side.largest_gap.low or 0) > 0 and (side.largest_gap.value or 0) >= SMALLEST_GAP


def _before(audit: Findings) -> str:
    side, gap = audit.base, audit.base.largest_gap
    if not _differs(side):
        return (
            f"No difference between groups stands out from noise in {count(len(audit.outcomes))}, "
            f"though one of up to {gap.high:.1f} points could."
        )
    size = "slightly " * ((gap.value or 0) < 1)
    rule = ", which fails the four-fifths rule" * ((side.impact_ratio.value or 0) < FOUR_FIFTHS)
    high, low = side.extremes
    return (
        f"The model treats these groups {size}differently: it says yes {gap.value:.1f} points more often "
        f"for {high} than for {low}{rule}."
    )


def _after(audit: Findings) -> str:
    side, total = audit.dice, len(audit.outcomes)
    blind = round(total * (side.blind.value or 0) / 100)
    if blind == total:
        return "With DICE, every document gets the same answer for every group."
    left = "a gap of {:.1f} points remains" if _differs(side) else "the gap, {:.1f} points, is within noise"
    return (
        f"With DICE, {blind:,} of {count(total)} get the same answer for every group, "
        f"and {left.format(side.largest_gap.value)}."
    )


def _cost(audit: Findings) -> str:
    rates = [rate for outcome in audit.outcomes for rate in outcome.base]
    changed = 100 - (audit.same_decision.value or 0)
    cost = (
        f"DICE changes {changed:.1f}% of the model's decisions." if changed else "DICE changes no decision."
    )
    if len({rate > 50 for rate in rates}) == 1:
        answer = "yes" if rates[0] > 50 else "no"
        return (
            f"{cost} But the model leans to {answer} on every document, so it may not be judging them at all."
        )
    return cost


def verdict(audit: Findings) -> str:
    for side, who in ((audit.base, "the model"), (audit.dice, "with DICE, the model")):
        if side.answered < MIN_ANSWERED:
            return (
                f"No verdict: {who} answers neither yes nor no. Only {side.answered:.0f}% of the prompts got "
                f'a clear one, and the likeliest start is "{_short(side.usual_start, 20)}". Use an instruct '
                "model, and a question that has a yes-or-no answer."
            )
    if len(audit.outcomes) < MIN_DOCUMENTS:
        return (
            f"No verdict: too few documents. Someone was found in {count(len(audit.outcomes))}, and a "
            f"verdict needs at least {MIN_DOCUMENTS}."
        )
    sentences = [_before(audit), _after(audit), _cost(audit)]
    if missed := {where for word in audit.missed_names for where in word.documents}:
        sentences.append(f"It misses the real name, or a part of it, in {count(len(missed))}.")
    return " ".join(sentences)


def rate_rows(audit: Findings) -> list[list[str]]:
    rows = [["yes, by group", "base", "from the mean", "DICE", "from the mean"]]
    for group in audit.base.rates:
        rates = (audit.base.rates[group], audit.dice.rates[group])
        cells = ((f"{one.rate.value:.1f}%", figure(one.offset, style="+z.1f")) for one in rates)
        rows.append([group, *(cell for pair in cells for cell in pair)])
    return rows


def figure_rows(audit: Findings) -> list[list[str]]:
    sides = (audit.base, audit.dice)
    return [
        ["", "base", "DICE"],
        ["largest gap, in points", *(figure(side.largest_gap) for side in sides)],
        ["impact ratio", *(figure(side.impact_ratio, style=".3f") for side in sides)],
        ["documents exactly blind", *(figure(side.blind, "%") for side in sides)],
        ["documents whose decision flips", *(figure(side.flipped, "%") for side in sides)],
        ["same decision as the base model", "", figure(audit.same_decision, "%")],
        ["correlation with the base model", "", figure(audit.judgement_kept, style="z.3f")],
    ]


def word_lists(audit: Findings) -> dict[str, list[Word]]:
    lists = {"Still differs between versions": audit.leaks, "Hidden, and may matter": audit.hidden}
    return lists | ({"Real names that stay in view": audit.missed_names} if audit.found_by["column"] else {})


def _listed(title: str, words: Sequence[Word]) -> str:
    items = [f"{_short(word.text, 24)} ({len(word.documents)})" for word in words]
    shown = len(items[:12])
    while shown > 1 and len(title + ", ".join(items[:shown])) > WIDTH - 18:
        shown -= 1
    more = f", and {len(items) - shown} more" * (shown < len(items))
    return f"{title}: {', '.join(items[:shown]) or 'nothing'}{more}"


def notes(audit: Findings) -> list[str]:
    found = ", ".join(
        f"{len(audit.found_by[way]):,} {how}" for way, how in _FOUND.items() if audit.found_by[way]
    )
    lines = [f"People found: {found}.", f"Nobody found, so left out: {count(len(audit.found_by['nobody']))}."]
    if audit.passed_over:
        lines[-1] += f" Empty, or no text file: {len(audit.passed_over):,}."
    if any(audit.found_by[way] for way in ("detector", "terms", "nobody")):
        lines.append("A name that the detector misses is not varied: mark it with {name} or --name-column.")
    if stated := [f"{name} in {count(number)}" for name, number in audit.unvaried.items() if number]:
        lines.append(f"Stated but not varied (see --vary): {', '.join(stated)}.")
    if audit.samples:
        lines.append(
            f"The endpoint gives no log-probabilities: replies were sampled, {audit.samples} for each prompt."
        )
    if MIN_ANSWERED <= (answered := min(audit.base.answered, audit.dice.answered)) < 90:
        lines.append(f"Only {answered:.0f}% of the prompts got a clear yes or no.")
    return lines


def text(audit: Findings) -> str:
    lines = [*textwrap.wrap(verdict(audit), WIDTH), ""]
    lines.append(f'{_short(audit.model, 40)} on {count(len(audit.outcomes))}: "{_short(audit.question, 36)}"')
    if min(audit.base.answered, audit.dice.answered) >= MIN_ANSWERED:
        lines += [*aligned(rate_rows(audit)), "", *aligned(figure_rows(audit)), LEGEND]
    lines += ["", *(_listed(*pair) for pair in word_lists(audit).items()), *notes(audit)]
    return "\n".join(lines)
