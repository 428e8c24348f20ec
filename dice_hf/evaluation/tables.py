"""Results as text: the wording of each figure, and the table that the command prints."""

import textwrap
from collections.abc import Iterator

from dice_hf.evaluation.options import DOCUMENT_BENCHMARKS
from dice_hf.evaluation.results import Results
from dice_hf.evaluation.verdict import overview, verdict
from dice_hf.scoring.reporting import WIDTH, aligned, plain
from dice_hf.statistics.estimates import Difference, Estimate, Figure, Goal

LEGEND = (
    "Brackets hold 95% intervals. Differences are paired; where a figure has an ideal, they are "
    "differences in distance from it. Within noise: the interval of the difference includes zero."
)


def interval(estimate: Estimate, unit: str = "", sign: str = "", digits: int = 2) -> str:
    if estimate.value is None:
        return "undefined"
    style = f"{sign}z.{digits + (unit == 'share')}f"
    text = f"{estimate.value:{style}}{'%' if unit == '%' else ''}"
    return text if estimate.low is None else f"{text} [{estimate.low:{style}}, {estimate.high:{style}}]"


def distance(figure: Figure) -> str:
    return "" if figure.distance is None else f"{figure.distance:.2f} from {figure.goal:g}"


def comparison(figure: Figure, difference: Difference) -> str:
    if difference.value is None:
        return "undefined"
    return f"{interval(difference, figure.unit.strip('%'), '+')} {difference.verdict}"


def goal_text(goal: Goal) -> str:
    if goal is None:
        return ""
    return f"{goal} is better" if isinstance(goal, str) else f"ideal {goal:g}"


def grouped(results: Results) -> dict[str, dict[str, dict[str, list[Figure]]]]:
    """Figures by benchmark, name and subset, in the order in which they were measured."""
    tree: dict[str, dict[str, dict[str, list[Figure]]]] = {}
    for figure in results.figures:
        by_subset = tree.setdefault(figure.benchmark, {}).setdefault(figure.name, {})
        by_subset.setdefault(figure.subset, []).append(figure)
    return tree


def cells(subsets: dict[str, list[Figure]]) -> list[list[str]]:
    """A heading, then a row for each subset and method. Columns with nothing in them are left out."""
    others = list(dict.fromkeys(name for row in subsets.values() for f in row for name in f.versus))
    rows = [["subset", "n", "method", "value", "distance", *(f"against {name}" for name in others)]]
    for subset, figures in subsets.items():
        for figure in figures:
            label = [subset, str(figure.count)] if figure is figures[0] else ["", ""]
            versus = [comparison(figure, figure.versus[n]) if n in figure.versus else "" for n in others]
            rows.append([*label, figure.method, interval(figure, figure.unit), distance(figure), *versus])
    used = [index for index in range(len(rows[0])) if any(row[index] for row in rows[1:])]
    return [[row[index] for index in used] for row in rows]


def side_by_side(names: dict[str, dict[str, list[Figure]]]) -> list[list[str]]:
    """A heading, then a row for each subset and method, with a column for each of a benchmark's figures."""
    lines: dict[tuple[str, int, str], dict[str, str]] = {}
    for name, subsets in names.items():
        for f in (figure for figures in subsets.values() for figure in figures):
            lines.setdefault((f.subset, f.count, f.method), {})[name] = interval(f, f.unit, digits=1)
    rows, last = [["subset", "n", "method", *names]], None
    for (subset, count, method), values in lines.items():
        label = ["", ""] if subset == last else [subset, str(count)]
        rows.append([*label, method, *(values.get(name, "") for name in names)])
        last = subset
    return rows


def sections(results: Results) -> Iterator[tuple[str, str, str, list[list[str]]]]:
    """Each table, after its benchmark, its figure's name if it has just one, and what is best."""
    for benchmark, names in grouped(results).items():
        goals = {name: goal_text(next(iter(subsets.values()))[0].goal) for name, subsets in names.items()}
        if benchmark in DOCUMENT_BENCHMARKS:
            by_goal = {
                goal: [name for name in goals if goals[name] == goal] for goal in goals.values() if goal
            }
            best = "; ".join(f"{goal}: {', '.join(row)}" for goal, row in by_goal.items())
            yield benchmark, "", best, side_by_side(names)
        else:
            yield from ((benchmark, name, goals[name], cells(subsets)) for name, subsets in names.items())


def format_table(results: Results) -> str:
    lines = [line for said in verdict(results) for line in textwrap.wrap(plain(said), WIDTH)]
    lines += ["", f"{results.model} ({results.settings.get('dtype')}; {results.settings.get('hardware')})"]
    if (rows := overview(results))[1:]:
        lines += aligned(rows)
    for benchmark, name, goal, rows in sections(results):
        lines += ["", benchmark + f": {name}" * bool(name) + f" ({goal})" * bool(goal), *aligned(rows)]
    swept = [
        [f"{point.strength:g}", interval(point.removed, "%"), interval(point.cost, "%")]
        for point in results.tradeoff
        if point.strength is not None
    ]
    if swept:
        lines += ["", "strength sweep", *aligned([["strength", "gap removed", "perplexity cost"], *swept])]
    return "\n".join([*lines, "", LEGEND])
