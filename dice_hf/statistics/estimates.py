"""A measured value with its interval."""

import math
from dataclasses import dataclass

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
