"""Writes an audit as one HTML page that needs no other file, no network and no script."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean

from dice_hf.auditing import summary, verdict
from dice_hf.auditing.findings import Findings, by_document
from dice_hf.auditing.measures import describe, format_points, main_measure
from dice_hf.scoring.reporting import Axis, template


def _bar_axis(audit: Findings, measure: str) -> Axis:
    """Return one scale, in percent of a bar's width, for all the groups' distances from the mean."""
    compared = audit.base.compared(measure) + audit.dice.compared(measure)
    offsets = [row.offset for one in compared for row in one.rates.values()]
    # At least a point each way, or a gap of a hundredth would fill the bar.
    reach = max(1, *(abs(value or 0) for one in offsets for value in (one.value, one.low, one.high)))
    return Axis([-reach, reach], 4, 96)


def _chart_points(audit: Findings) -> Iterator[tuple[str, float, float]]:
    """Yield each document with its mean over the groups, without DICE and with it."""
    for outcome in audit.outcomes:
        before, after = ([rate for rate in row if rate is not None] for row in (outcome.base, outcome.dice))
        if before and after:
            yield outcome.where, fmean(before), fmean(after)


def render(audit: Findings) -> str:
    ticks = [0.0, 25.0, 50.0, 75.0, 100.0]
    return template(Path(__file__).with_name("report.html.j2")).render(
        audit=audit,
        summary=summary,
        verdict=verdict,
        describe=partial(describe, audit.task),
        format_points=partial(format_points, audit.task),
        bars={measure: _bar_axis(audit, measure) for measure in summary.shown_measures(audit)},
        leaks=by_document(audit.leaks),
        missed=by_document(audit.missed_names),
        points=list(_chart_points(audit)),
        main_measure=main_measure(audit.task, audit.base.measures),
        x=Axis(ticks, 60, 330),
        y=Axis(ticks, 280, 10),
    )
