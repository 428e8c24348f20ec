"""Results as one HTML page that needs no other file, no network and no script."""

import math
from collections.abc import Sequence
from pathlib import Path

from dice_hf.evaluation import tables
from dice_hf.evaluation.results import Results
from dice_hf.scoring.reporting import Axis, template
from dice_hf.statistics.estimates import Estimate


def axis(estimates: Sequence[Estimate], start: float, end: float) -> Axis:
    """Round ticks that take in zero and every interval."""
    values = [0, 1, *(v for e in estimates for v in (e.value, e.low, e.high) if v is not None)]
    rough = (max(values) - min(values)) / 6
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first, last = math.floor(min(values) / step), math.ceil(max(values) / step)
    return Axis([index * step for index in range(first, last + 1)], start, end)


def render_report(results: Results) -> str:
    points = [p for p in results.tradeoff if p.removed.value is not None and p.cost.value is not None]
    figures = [figure for figure in results.figures if figure.name == "gap removed"]
    return template(Path(__file__).with_name("report.html.j2")).render(
        results=results,
        tables=tables,
        plotted_set=figures[0].subset if figures else "",
        points=points,
        methods=[point for point in points if point.strength is None],
        sweep=[point for point in points if point.strength is not None],
        x=axis([point.cost for point in points], 70, 610),
        y=axis([point.removed for point in points], 350, 20),
    )
