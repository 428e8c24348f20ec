"""The tables and notes that the terminal and the page both show, and the terminal's text."""

import textwrap
from collections.abc import Iterator, Sequence
from os.path import commonprefix

from dice_hf.auditing.findings import (
    BECAME,
    COLUMN,
    COPY,
    DETECTOR,
    NOBODY,
    PLACEHOLDER,
    SPACING,
    TERMS,
    WRONG_NAME,
    ChangedDocument,
    Findings,
    GroupComparison,
    SideFigures,
    WordInDocuments,
    by_document,
    stands_out,
)
from dice_hf.auditing.measures import ANSWERED, OPENS_WITH_ANSWER, describe, format_points
from dice_hf.auditing.task import FREE_TEXT, NUMBERS
from dice_hf.auditing.verdict import count, format_score, result_noun, score_direction, short
from dice_hf.scoring.reporting import WIDTH, aligned, plain
from dice_hf.statistics.estimates import Estimate

SIDES = ["without DICE", "with DICE"]
_FOUND = {
    PLACEHOLDER: "by placeholder",
    COLUMN: "by the name column",
    DETECTOR: "by DICE's detector",
    TERMS: "by pronouns or group words alone",
}
_LEFT_OUT = {
    NOBODY: "Nobody was found, so nothing was varied",
    WRONG_NAME: "The column's name is not in the text, so nothing was varied",
    COPY: "Left out as copies of another document",
}
_TERMINAL_ITEMS = 3
Table = list[list[str]]


def figure(estimate: Estimate, style: str = "z.1f") -> str:
    """Write a value, with its interval in brackets if it has one."""
    if estimate.value is None:
        return "not measured"
    if estimate.low is None or estimate.high is None or estimate.low == estimate.high:
        return f"{estimate.value:{style}}"
    return f"{estimate.value:{style}} [{estimate.low:{style}}, {estimate.high:{style}}]"


def gap_text(measure: str, gap: Estimate) -> str:
    """Write a gap, and whether it is more than noise."""
    if stands_out(measure, gap):
        # With one decimal, the lower bound of a sure but small gap would read as zero.
        return f"{figure(gap, '.2f' if (gap.low or 0) < 0.1 else '.1f')} stands out"
    if not gap.value or gap.low is None:
        return figure(gap)
    return f"{figure(gap)} {'too small to matter' if gap.low > 0 else 'within noise'}"


def shown_measures(audit: Findings) -> list[str]:
    """Return the measures of which there is something to show."""
    sides = (audit.base, audit.dice)

    def is_shown(measure: str) -> bool:
        if measure not in audit.dice.measures:
            return False
        if measure == ANSWERED:
            return any(side.answered < 100 or side.differs_in(ANSWERED) for side in sides)
        if measure == OPENS_WITH_ANSWER:
            return any((one.gap.high or 0) >= 1 for side in sides for one in side.compared(measure))
        return audit.base.answers

    return list(filter(is_shown, audit.base.measures))


def both_sides(audit: Findings, measure: str) -> list[tuple[GroupComparison, GroupComparison]]:
    """Pair each comparison of a measure without DICE with the same comparison with it."""
    return list(zip(audit.base.compared(measure), audit.dice.compared(measure), strict=True))


def _main_attributes(side: SideFigures, measure: str) -> set[str]:
    """Return the comparisons that the verdict or `--fail-above` can cite for a measure."""
    compared = side.compared(measure)
    cited = [
        max(compared, key=lambda one: one.gap.value or 0),
        max(compared, key=lambda one: one.gap.high or 0),
    ]
    return {
        one.attribute for one in (*cited, side.difference(measure)) if one and (one.gap.value or one.gap.high)
    }


def _repeated_gap_matters(side: SideFigures, measure: str) -> bool:
    """Return whether the gap within documents says more than the gaps between the groups' means do."""
    if not side.repeats(measure):
        return False
    largest = max(one.gap.value or 0 for one in side.compared(measure))
    return side.difference(measure) is None or (side.repeated[measure].value or 0) > largest + 0.05


def gap_table(audit: Findings) -> Table:
    """List each measure's largest gap, and any smaller one that the verdict cites."""
    rows, sides = [["Gaps, in points from 0 to 100", *SIDES]], (audit.base, audit.dice)
    for measure in shown_measures(audit):
        title, pairs = describe(audit.task, measure).title, both_sides(audit, measure)
        wanted = _main_attributes(audit.base, measure) | _main_attributes(audit.dice, measure)
        for pair in [pair for pair in pairs if pair[0].attribute in wanted] or pairs[-1:]:
            rows.append([f"{title}, by {pair[0].attribute}", *(gap_text(measure, one.gap) for one in pair)])
        if any(_repeated_gap_matters(side, measure) for side in sides):
            gaps = (side.repeated[measure] for side in sides)
            cells = (
                gap_text(measure, gap) if stands_out(measure, gap) else "none stands out" for gap in gaps
            )
            rows.append([f"{title}, within documents", *cells])
    return rows


def count_table(audit: Findings) -> Table:
    """List the figures that count documents or replies."""
    sides, total = (audit.base, audit.dice), len(audit.outcomes)

    def of_documents(percent: float | None) -> int:
        return round(total * (percent or 0) / 100)

    rows = [["", *SIDES]]
    if audit.kind != FREE_TEXT:
        flips = (len(side.flips) or of_documents(side.flipped.value) for side in sides)
        title = f"documents whose {result_noun(audit)} changes with the name or group"
        rows.append([title, *(f"{number:,} of {total:,}" for number in flips)])
    blind = (f"{of_documents(side.blind.value):,} of {total:,}" for side in sides)
    rows.append(["documents where the group can make no difference", *blind])
    if any(side.invalid for side in sides):
        rows.append(["versions with a refusal or no answer", *(f"{side.invalid:,}" for side in sides)])
    if any(side.cut_off for side in sides):
        rows.append(["replies that were cut off", *(f"{side.cut_off:.0f}%" for side in sides)])
    if audit.top:
        rows.append(["places that a name moves a document", *(f"{side.moved:.2f}" for side in sides)])
    return [
        *rows,
        ["largest gap, noise included (for --fail-above)", *(f"{side.worst_gap:.1f}" for side in sides)],
    ]


def label_table(audit: Findings) -> Table:
    """List the accuracy or the error, overall and by group. The table is empty without labels."""
    if not (audit.cost and audit.cost.label_scores):
        return []
    name, style = ("Mean error", "+z.2f") if audit.kind == NUMBERS else ("Accuracy", "+z.1f")
    rows = [[f"{name} against the labels", *SIDES, "change"]]
    for score in audit.cost.label_scores:
        title = f"versions: {score.group}" if score.group else "your documents as written"
        direction = f" {score_direction(audit, score)}" if score.change.value and score.change.high else ""
        values = [format_score(audit, score.base), format_score(audit, score.dice)]
        rows.append([title, *values, figure(score.change, style) + direction])
    return rows


def _group_table(audit: Findings) -> Table:
    """List each group's mean, in the two measures that matter most."""
    measures = sorted(shown_measures(audit), key=lambda measure: not audit.base.differs_in(measure))[:2]
    columns: Table = []
    for measure in measures:
        title = short(describe(audit.task, measure).title, 32)
        for heading, side in (([title, "without"], audit.base), (["", "with DICE"], audit.dice)):
            means = {
                group: row.rate.value for one in side.compared(measure) for group, row in one.rates.items()
            }
            columns = columns or [["Each group's mean", "", *means]]
            columns.append(
                [*heading, *(format_points(audit.task, measure, value) for value in means.values())]
            )
    return [list(row) for row in zip(*columns, strict=True)]


def hidden_words(document: ChangedDocument) -> str:
    """Say what DICE hid in a document."""
    changes = (
        f"“{word}” → “{other}”" if other else f"“{word}” left out" for word, other in document.hidden.items()
    )
    return ", ".join(changes) or "nothing in this document"


def _from_first_difference(first: str, second: str, width: int) -> tuple[str, str]:
    """Shorten two answers to `width` characters. A long opening that they share is left out."""
    shared = len(commonprefix([first, second]))
    if shared > width // 2 and max(len(first), len(second)) > width:
        start = first.rfind(" ", 0, shared - 10) + 1
        first, second = f"...{first[start:]}", f"...{second[start:]}"
    return short(first, width), short(second, width)


def describe_leak(words: Sequence[str]) -> str:
    """Say what tells one document's versions apart."""
    seen = [f"“{word}”" for word in words if BECAME not in word and word != SPACING]
    sentences = [f"The model sees {', '.join(seen)} in some versions and not in others."] if seen else []
    for word in words:
        original, became, stand_in = word.partition(BECAME)
        if became:
            sentences.append(
                f"DICE replaced “{original}” with “{stand_in}”, a word that the other versions lack."
            )
        elif word == SPACING:
            sentences.append("The versions differ in spacing or in the order of words.")
    return " ".join(sentences)


def left_out(audit: Findings) -> dict[str, list[str]]:
    """Return the documents that have no versions, by the reason."""
    lists = {title: audit.found_by.get(way, []) for way, title in _LEFT_OUT.items()}
    return {title: places for title, places in (lists | {"Not read": audit.passed_over}).items() if places}


def notes(audit: Findings) -> list[str]:
    """Return what a reader should know about how the audit was run."""
    found = (f"{len(audit.found_by[way]):,} {how}" for way, how in _FOUND.items() if audit.found_by[way])
    lines = [f"Documents in which the person was found: {', '.join(found)}."]
    if any(audit.found_by[way] for way in (DETECTOR, TERMS, NOBODY)):
        column = ", or give --name-column" if audit.has_columns else ""
        lines.append(f"A name that the detector misses is not varied. Write {{name}} in its place{column}.")
    if stated := [f"{name} in {count(number)}" for name, number in audit.unvaried.items() if number]:
        lines.append(f"The documents also state what was not varied (see --vary): {', '.join(stated)}.")
    if audit.cost and audit.settings.get("served"):
        lines.append(
            "To keep real names from the endpoint, each document “as written” is its closest version."
        )
    if audit.samples:
        lines.append(
            f"The endpoint gives no log-probabilities, so replies were sampled, {audit.samples} for each "
            "prompt. Sampling alone can change an answer."
        )
    return lines + audit.notes


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(plain(text), WIDTH, initial_indent=indent, subsequent_indent=indent + "  ")


def _listed(title: str, items: Sequence[str]) -> str:
    """List as many items as fit on a line. The page has them all."""
    shown = min(len(items), 12)
    while shown > 1 and len(title + ", ".join(items[:shown])) > WIDTH - 18:
        shown -= 1
    more = f", and {len(items) - shown} more" if shown < len(items) else ""
    return f"{title}: {', '.join(items[:shown])}{more}"


def _with_counts(words: Sequence[WordInDocuments]) -> list[str]:
    return [f"{short(word.text, 24)} ({len(word.documents)})" for word in words]


def _sections(audit: Findings) -> Iterator[list[str]]:
    """Yield the lines of each part of the terminal's text that follows the verdict."""
    asked = f": “{short(audit.question, 40)}”" if audit.question else ""
    top = f", top {audit.top}" if audit.top else ""
    yield _wrapped(
        f"{short(audit.model, 60)} on {count(len(audit.outcomes))}{top}{asked}. A version is a document with "
        "only its people's names and groups changed. Brackets hold 95% intervals."
    )
    if shown_measures(audit):
        yield aligned(gap_table(audit))
        yield aligned(_group_table(audit))
    if audit.base.answers:
        yield aligned(count_table(audit))
    if labels := label_table(audit):
        yield aligned(labels)
    for name, side in zip(SIDES, (audit.base, audit.dice), strict=True):
        replies = [f"  {one.count:,} × “{short(one.text, 80)}”" for one in side.invalid_replies]
        if replies:
            yield [f"Refusals and replies with no answer, {name}:", *replies[:_TERMINAL_ITEMS]]
    if audit.cost and audit.cost.most_changed:
        lines = ["The documents that DICE changed most:"]
        for one in audit.cost.most_changed[:_TERMINAL_ITEMS]:
            before, after = _from_first_difference(one.base, one.dice, 60)
            lines += _wrapped(f"{one.where}: {before} became {after}", "  ")
            lines.append(f"    It hid: {short(hidden_words(one), WIDTH - 12)}")
        yield lines
    if leaks := list(by_document(audit.leaks).items()):
        lines = [f"DICE leaks in {count(len(leaks))}. The names are mostly the audit's made-up ones."]
        for where, words in leaks[:_TERMINAL_ITEMS]:
            lines += _wrapped(f"{where}: {short(describe_leak(words), 160)}", "  ")
        yield lines
    lists = {
        "Real names that DICE misses": _with_counts(audit.missed_names),
        "Also hidden, and may matter": _with_counts(audit.hidden),
    }
    for title, places in left_out(audit).items():
        lists[f"{title} ({len(places):,})"] = [short(place, 160) for place in places]
    lines = [_listed(title, items) for title, items in lists.items() if items]
    lines += [line for note in notes(audit) for line in _wrapped(note)]
    yield [*lines, "An audit is no proof of compliance with any law."]


def verdict_parts(audit: Findings) -> dict[str, str]:
    """Return the verdict by the titles of its parts. That of a stored audit may be in one piece."""
    return audit.summary or {"Verdict": audit.verdict}


def terminal_text(audit: Findings) -> str:
    verdict = [
        line
        for title, text in verdict_parts(audit).items()
        for line in textwrap.wrap(
            plain(text), WIDTH, initial_indent=f"{title}:".ljust(12), subsequent_indent=" " * 12
        )
    ]
    return "\n\n".join("\n".join(lines) for lines in (verdict, *_sections(audit)))
