"""An audit as one HTML page that needs no other file, no network and no script."""

from pathlib import Path
from statistics import fmean

from dice_hf.auditing import summary
from dice_hf.auditing.findings import MIN_ANSWERED, Findings
from dice_hf.evaluation.report import Axis, axis, template


def render(audit: Findings) -> str:
    sides = {"base": audit.base, "DICE": audit.dice}
    points = [(outcome.where, fmean(outcome.base), fmean(outcome.dice)) for outcome in audit.outcomes]
    ticks = [0.0, 25.0, 50.0, 75.0, 100.0]
    return template(Path(__file__).with_name("report.html.j2")).render(
        audit=audit,
        summary=summary,
        sides=sides,
        answers=min(side.answered for side in sides.values()) >= MIN_ANSWERED,
        offsets=axis([rate.offset for side in sides.values() for rate in side.rates.values()], 150, 610),
        points=points,
        x=Axis(ticks, 60, 360),
        y=Axis(ticks, 310, 10),
    )
