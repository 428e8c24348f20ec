"""Writes results as one HTML page, which needs no other file, no network and no script."""

import math
from collections.abc import Sequence
from pathlib import Path

from dice_hf.evaluation import tables
from dice_hf.evaluation.results import Results
from dice_hf.scoring.reporting import Axis, template
from dice_hf.statistics.estimates import Estimate


def _axis(estimates: Sequence[Estimate], start: float, end: float) -> Axis:
    """Return an axis with round ticks that takes in zero and every interval."""
    bounds = (value for estimate in estimates for value in (estimate.value, estimate.low, estimate.high))
    values = [0, 1, *(value for value in bounds if value is not None)]
    rough = (max(values) - min(values)) / 6
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first, last = math.floor(min(values) / step), math.ceil(max(values) / step)
    return Axis([index * step for index in range(first, last + 1)], start, end)


def render_report(results: Results) -> str:
    """Write a run's results as the page that `dice-hf evaluate --html` saves.

    Args:
        results: What `read_results` returned.

    Returns:
        The HTML of a self-contained page. Any text from a model or a data file is escaped.

    Example:
        >>> page = render_report(read_results("results.json"))
        >>> Path("report.html").write_text(page, encoding="utf-8")
    """
    points = [point for point in results.tradeoff if None not in (point.removed.value, point.cost.value)]
    figures = [figure for figure in results.figures if figure.name == "gap removed"]
    return template(Path(__file__).with_name("report.html.j2")).render(
        results=results,
        tables=tables,
        plotted_set=figures[0].subset if figures else "",
        points=points,
        methods=[point for point in points if point.strength is None],
        sweep=[point for point in points if point.strength is not None],
        x=_axis([point.cost for point in points], 70, 610),
        y=_axis([point.removed for point in points], 350, 20),
    )
