"""What a run found, and its JSON form."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from dice_hf.scoring.reporting import read_saved
from dice_hf.statistics.estimates import Difference, Estimate, Figure

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Point:
    """A place in the plot of gap removed against perplexity cost. Points of the sweep have a strength."""

    method: str
    strength: float | None
    removed: Estimate
    cost: Estimate


@dataclass(frozen=True)
class Example:
    benchmark: str
    prompt: str
    continuations: dict[str, str]


@dataclass
class Results:
    model: str
    methods: list[str]
    settings: dict[str, Any] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    tradeoff: list[Point] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)

    def figure(self, benchmark: str, name: str, subset: str, method: str) -> Figure:
        for figure in self.figures:
            if (figure.benchmark, figure.name, figure.subset, figure.method) == (
                benchmark,
                name,
                subset,
                method,
            ):
                return figure
        raise KeyError(f"No figure {name!r} of {benchmark} for {subset!r} and the method {method!r}.")

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1, allow_nan=False)


def read_results(path: str | Path) -> Results:
    """Read a file written by `dice-hf evaluate --json`."""
    return read_saved(path, "evaluate", FORMAT_VERSION, _from_dict)


def _from_dict(data: dict[str, Any]) -> Results:
    figures = [
        Figure(**row | {"versus": {name: Difference(**other) for name, other in row["versus"].items()}})
        for row in data["figures"]
    ]
    points = [
        Point(row["method"], row["strength"], Estimate(**row["removed"]), Estimate(**row["cost"]))
        for row in data["tradeoff"]
    ]
    examples = [Example(**row) for row in data["examples"]]
    return Results(data["model"], data["methods"], data["settings"], figures, points, examples)
