"""What a run found, and its JSON form."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

FORMAT_VERSION = 1
Saved = TypeVar("Saved")

Goal = float | str | None
"""The ideal value, "higher", "lower", or None where neither direction is better."""


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. None stands for undefined, or for too few items."""

    value: float | None
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        for number in (self.value, self.low, self.high):
            if number is not None and not (isinstance(number, int | float) and math.isfinite(number)):
                raise ValueError(f"{number!r} is not a finite number")


@dataclass(frozen=True, kw_only=True)
class Difference(Estimate):
    """One method minus another on the same items; for a figure with an ideal, in distance from it."""

    verdict: str


@dataclass(frozen=True, kw_only=True)
class Figure(Estimate):
    benchmark: str
    name: str
    subset: str
    method: str
    count: int
    unit: str
    goal: Goal
    distance: float | None
    versus: dict[str, Difference]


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


def read_saved(path: str | Path, command: str, known: int, build: Callable[[dict[str, Any]], Saved]) -> Saved:
    try:
        # Given bytes, json detects the UTF-16 and the BOM that a Windows shell's redirection writes.
        data = json.loads(Path(path).read_bytes())
        version = data["format_version"]
        if version == known:
            return build(data)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a results file of `dice-hf {command} --json`: {error!r}") from error
    raise ValueError(
        f"{path} has format version {version!r}, but this dice-hf reads {known}. Upgrade dice-hf."
    )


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
