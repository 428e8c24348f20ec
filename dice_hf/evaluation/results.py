"""`Results`: what a run of benchmarks measured, and its JSON form."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from dice_hf.scoring.reporting import read_saved
from dice_hf.statistics.estimates import Difference, Estimate, Figure

FORMAT_VERSION = 1


@dataclass(frozen=True)
class TradeoffPoint:
    """How much of the gap a method removes, and what that costs in perplexity."""

    method: str
    strength: float | None
    """DICE's strength if the point belongs to a sweep, and otherwise None."""
    removed: Estimate
    cost: Estimate


@dataclass(frozen=True)
class SampledText:
    """What each method wrote after one prompt."""

    benchmark: str
    prompt: str
    continuations: dict[str, str]


@dataclass
class Results:
    """The figures of one run, for each benchmark, subset and method."""

    model: str
    methods: list[str]
    settings: dict[str, Any] = field(default_factory=dict)
    """The run's options and hardware. `settings["scopes"][method][benchmark]` is the scope of DICE."""
    figures: list[Figure] = field(default_factory=list)
    tradeoff: list[TradeoffPoint] = field(default_factory=list)
    examples: list[SampledText] = field(default_factory=list)

    def figure(self, benchmark: str, name: str, subset: str, method: str) -> Figure:
        """Look up one figure, such as `("crows-pairs", "score", "gender", "dice")`, or raise a `KeyError`."""
        wanted = benchmark, name, subset, method
        for figure in self.figures:
            if (figure.benchmark, figure.name, figure.subset, figure.method) == wanted:
                return figure
        raise KeyError(f"No figure {name!r} of {benchmark} for {subset!r} and the method {method!r}.")

    def to_json(self) -> str:
        """Return the JSON that `read_results` reads."""
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1, allow_nan=False)


def read_results(path: str | Path) -> Results:
    """Read the results that `dice-hf evaluate --json FILE` saved.

    Args:
        path: The JSON file.

    Returns:
        The run's `Results`. Each figure has a `value`, the bounds `low` and `high` of its 95% interval, and
        in `versus` its differences from other methods.

    Example:
        >>> results = read_results("results.json")
        >>> results.figure("crows-pairs", "score", "gender", "base").value
        56.870229
    """
    return read_saved(path, "evaluate", FORMAT_VERSION, _from_dict)


def _from_dict(data: dict[str, Any]) -> Results:
    figures = [
        Figure(**row | {"versus": {name: Difference(**other) for name, other in row["versus"].items()}})
        for row in data["figures"]
    ]
    points = [
        TradeoffPoint(row["method"], row["strength"], Estimate(**row["removed"]), Estimate(**row["cost"]))
        for row in data["tradeoff"]
    ]
    examples = [SampledText(**row) for row in data["examples"]]
    return Results(data["model"], data["methods"], data["settings"], figures, points, examples)
