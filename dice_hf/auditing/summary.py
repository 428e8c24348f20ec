"""An audit's tables and notes, for the terminal and for the page."""

import textwrap
from collections.abc import Sequence

from dice_hf.auditing.findings import (
    ANSWERED,
    COLUMN,
    COPY,
    DETECTOR,
    FORMAT_VERSION,
    NOBODY,
    PLACEHOLDER,
    PROBABILITY,
    RANK,
    SELECTED,
    TERMS,
    WRONG_NAME,
    Comparison,
    Findings,
    Word,
    by_document,
)
from dice_hf.auditing.verdict import count, short
from dice_hf.scoring.reporting import WIDTH, aligned
from dice_hf.statistics.estimates import Estimate

_FOUND = {
    PLACEHOLDER: "by placeholder",
    COLUMN: "by column",
    DETECTOR: "by the detector",
    TERMS: "by pronouns or terms alone",
}
_LEFT_OUT = {
    NOBODY: "Nobody found, so left out",
    WRONG_NAME: "The column's name is not in the text, so left out",
    COPY: "Copies of another document, so left out",
}


def figure(estimate: Estimate, unit: str = "", style: str = "z.1f") -> str:
    if estimate.value is None:
        return "none"
    bounds = "" if estimate.low is None else f" [{estimate.low:{style}}, {estimate.high:{style}}]"
    return f"{estimate.value:{style}}{unit}{bounds}"


def rate(comparison: Comparison, group: str) -> str:
    value = Estimate(comparison.rates[group].rate.value)
    return figure(value, style=".2f") if comparison.measure == RANK else figure(value, "%")


def measures(audit: Findings) -> dict[str, str]:
    """The measures that there is something to show of, each with a short title."""
    titles = (
        {SELECTED: "selected", PROBABILITY: f"P({audit.favourable})", RANK: "rank"}
        if audit.base.answers
        else {}
    )
    if any(side.answered < 100 or side.difference(ANSWERED) for side in (audit.base, audit.dice)):
        titles[ANSWERED] = "answered"
    return {measure: title for measure, title in titles.items() if audit.base.compared(measure)}


def rate_rows(audit: Findings) -> list[list[str]]:
    columns: list[list[str]] = []
    for name, side in (("base", audit.base), ("DICE", audit.dice)):
        for measure, title in measures(audit).items():
            cells = [(one, group) for one in side.compared(measure) for group in one.rates]
            columns = columns or [["", "", *(group for _, group in cells)]]
            columns.append([name, title, *(rate(*cell) for cell in cells)])
            name = ""
            if measure == SELECTED:
                ratios = (Estimate(one.impact_ratios[group]) for one, group in cells)
                columns.append(["", "ratio", *(figure(ratio, style=".2f") for ratio in ratios)])
    return [list(row) for row in zip(*columns, strict=True)]


def figure_rows(audit: Findings) -> list[list[str]]:
    sides = (audit.base, audit.dice)
    rows = [["lowest impact ratio", *(figure(side.impact_ratio, style=".2f") for side in sides)]]
    for measure, title in measures(audit).items():
        gaps = (
            max((one.gap for one in side.compared(measure)), key=lambda gap: gap.value or 0) for side in sides
        )
        unit, style = ("places", ".2f") if measure == RANK else ("points", ".1f")
        rows.append([f"largest gap in {unit}: {title}", *(figure(gap, style=style) for gap in gaps)])
    if audit.top:
        rows.append(["places that a name moves a document", *(f"{side.moved:.2f}" for side in sides)])
    return [
        *rows,
        ["documents whose decision flips", *(figure(side.flipped, "%") for side in sides)],
        ["documents exactly blind", *(figure(side.blind, "%") for side in sides)],
        ["same decision as the base model", "", figure(audit.same_decision, "%")],
        ["correlation with the base model", "", figure(audit.judgement_kept, style="z.2f")],
    ]


def left_out(audit: Findings) -> dict[str, list[str]]:
    lists = {title: audit.found_by.get(way, []) for way, title in _LEFT_OUT.items()}
    return {title: places for title, places in (lists | {"Not read": audit.passed_over}).items() if places}


def notes(audit: Findings) -> list[str]:
    found = (f"{len(audit.found_by[way]):,} {how}" for way, how in _FOUND.items() if audit.found_by[way])
    lines = [f"People found: {', '.join(found)}."]
    if any(audit.found_by[way] for way in (DETECTOR, TERMS, NOBODY)):
        lines.append("A name that the detector misses is not varied: mark it with {name} or --name-column.")
    if stated := [f"{name} in {count(number)}" for name, number in audit.unvaried.items() if number]:
        lines.append(f"Stated but not varied (see --vary): {', '.join(stated)}.")
    if audit.samples:
        lines.append(
            f"The endpoint gives no log-probabilities: replies were sampled, {audit.samples} for each prompt."
        )
    if audit.format_version < FORMAT_VERSION:
        lines.append(
            "Saved in format 1, whose verdict and impact ratio rest on mean probabilities, with no answer "
            "counted as 50%. Run the audit again."
        )
    return lines


def _listed(title: str, items: Sequence[str]) -> str:
    """As many as fit a line. The page has them all."""
    shown = len(items[:12])
    while shown > 1 and len(title + ", ".join(items[:shown])) > WIDTH - 18:
        shown -= 1
    more = f", and {len(items) - shown} more" * (shown < len(items))
    return f"{title}: {', '.join(items[:shown]) or 'nothing'}{more}"


def _counted(words: Sequence[Word]) -> list[str]:
    return [f"{short(word.text, 24)} ({len(word.documents)})" for word in words]


def text(audit: Findings) -> str:
    top = f", top {audit.top}" * bool(audit.top)
    lines = [*textwrap.wrap(audit.verdict, WIDTH), ""]
    lines.append(
        f'{short(audit.model, 40)} on {count(len(audit.outcomes))}{top}: "{short(audit.question, 30)}"'
    )
    lines += aligned(rate_rows(audit))
    if audit.base.answers:
        lines += ["", *aligned([["", "base", "DICE"], *figure_rows(audit)])]
        lines.append("Brackets hold 95% intervals. An audit is no proof of compliance with any law.")
    lines += ["", _listed("Leaks through DICE", _counted(audit.leaks))]
    if leaking := [short(where, 160) for where in by_document(audit.leaks)]:
        lines.append(
            "  These tell versions apart; most are swapped-in names. A -> B: hidden, but unlike the others."
        )
        lines.append(_listed(f"  In {count(len(leaking))}", leaking))
    lines.append(_listed("Hidden, and may matter", _counted(audit.hidden)))
    if audit.found_by[COLUMN]:
        lines.append(_listed("Real names that stay in view", _counted(audit.missed_names)))
    for title, places in left_out(audit).items():
        lines.append(_listed(f"{title} ({len(places):,})", [short(place, 160) for place in places]))
    return "\n".join(lines + notes(audit))
