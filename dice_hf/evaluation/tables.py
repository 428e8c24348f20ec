"""Lays out results as tables of text, which the terminal and the HTML page both show."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from dice_hf.evaluation.options import DOCUMENT_BENCHMARKS
from dice_hf.evaluation.results import Results
from dice_hf.evaluation.verdict import overview, verdict
from dice_hf.scoring.reporting import WIDTH, aligned, plain
from dice_hf.statistics.estimates import Estimate, Figure, Goal

LEGEND = (
    "Brackets hold 95% intervals. Differences are paired; where a figure has an ideal, they are "
    "differences in distance from it. Within noise: the interval of the difference includes zero."
)


class ResultTable(NamedTuple):
    benchmark: str
    name: str
    """The name of the table's figure, or "" if it has a column for each of several."""
    goal: str
    """Which values are better, in words."""
    rows: list[list[str]]
    """The heading, and then a row for each subset and method."""


def interval(estimate: Estimate, unit: str = "", sign: str = "", digits: int = 2) -> str:
    """Write a value with its interval, as in "60.00% [30.00, 90.00]"."""
    if estimate.value is None:
        return "undefined"
    style = f"{sign}z.{digits + 1 if unit == 'share' else digits}f"
    text = f"{estimate.value:{style}}{'%' if unit == '%' else ''}"
    return text if estimate.low is None else f"{text} [{estimate.low:{style}}, {estimate.high:{style}}]"


def _comparison(figure: Figure, other: str) -> str:
    if (difference := figure.versus.get(other)) is None:
        return ""
    if difference.value is None:
        return "undefined"
    return f"{interval(difference, figure.unit.strip('%'), '+')} {difference.verdict}"


def _goal_text(goal: Goal) -> str:
    if goal is None:
        return ""
    return f"{goal} is better" if isinstance(goal, str) else f"ideal {goal:g}"


def _figure_table(figures: list[Figure]) -> ResultTable:
    """Lay out one figure of a benchmark, with its comparisons. Empty columns are left out."""
    others = list(dict.fromkeys(name for figure in figures for name in figure.versus))
    rows = [["subset", "n", "method", "value", "distance", *(f"against {name}" for name in others)]]
    last_subset = None
    for figure in figures:
        label = ["", ""] if figure.subset == last_subset else [figure.subset, str(figure.count)]
        distance = "" if figure.distance is None else f"{figure.distance:.2f} from {figure.goal:g}"
        comparisons = (_comparison(figure, other) for other in others)
        rows.append([*label, figure.method, interval(figure, figure.unit), distance, *comparisons])
        last_subset = figure.subset
    used = [index for index in range(len(rows[0])) if any(row[index] for row in rows[1:])]
    rows = [[row[index] for index in used] for row in rows]
    return ResultTable(figures[0].benchmark, figures[0].name, _goal_text(figures[0].goal), rows)


def _benchmark_table(benchmark: str, by_name: dict[str, list[Figure]]) -> ResultTable:
    """Lay out all the figures of a benchmark side by side, with a column for each."""
    cells: dict[tuple[str, int, str], dict[str, str]] = defaultdict(dict)
    names_by_goal = defaultdict(list)
    for name, figures in by_name.items():
        names_by_goal[_goal_text(figures[0].goal)].append(name)
        for figure in figures:
            cells[figure.subset, figure.count, figure.method][name] = interval(figure, figure.unit, digits=1)
    rows, last_subset = [["subset", "n", "method", *by_name]], None
    for (subset, count, method), values in cells.items():
        label = ["", ""] if subset == last_subset else [subset, str(count)]
        rows.append([*label, method, *(values.get(name, "") for name in by_name)])
        last_subset = subset
    goals = "; ".join(f"{goal}: {', '.join(names)}" for goal, names in names_by_goal.items() if goal)
    return ResultTable(benchmark, "", goals, rows)


def result_tables(results: Results) -> Iterator[ResultTable]:
    """Yield one table for each benchmark on documents, and one for each figure of the other benchmarks."""
    grouped: dict[str, dict[str, list[Figure]]] = defaultdict(lambda: defaultdict(list))
    for figure in results.figures:
        grouped[figure.benchmark][figure.name].append(figure)
    for benchmark, by_name in grouped.items():
        if benchmark in DOCUMENT_BENCHMARKS:
            yield _benchmark_table(benchmark, by_name)
        else:
            yield from map(_figure_table, by_name.values())


def format_table(results: Results) -> str:
    """Return what `dice-hf evaluate` prints: the verdict, the headline figures, and then every table."""
    lines = [line for sentence in verdict(results) for line in textwrap.wrap(plain(sentence), WIDTH)]
    lines += ["", f"{results.model} ({results.settings.get('dtype')}; {results.settings.get('hardware')})"]
    if len(headline_rows := overview(results)) > 1:
        lines += aligned(headline_rows)
    for table in result_tables(results):
        title = f"{table.benchmark}: {table.name}" if table.name else table.benchmark
        lines += ["", f"{title} ({table.goal})" if table.goal else title, *aligned(table.rows)]
    swept = [
        [f"{point.strength:g}", interval(point.removed, "%"), interval(point.cost, "%")]
        for point in results.tradeoff
        if point.strength is not None
    ]
    if swept:
        lines += ["", "strength sweep", *aligned([["strength", "gap removed", "perplexity cost"], *swept])]
    return "\n".join([*lines, "", LEGEND])
