"""Records of measured values with their intervals."""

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
    """One method's value less another's, on the same items.

    For a figure that has an ideal value, it is the difference in their distances from that ideal.
    """

    verdict: str


@dataclass(frozen=True, kw_only=True)
class Figure(Estimate):
    """One method's result on one part of a benchmark."""

    benchmark: str
    name: str
    subset: str
    method: str
    count: int
    """The number of items that it was measured on."""
    unit: str
    goal: Goal
    distance: float | None
    """How far the value is from the goal, where the goal is a number."""
    versus: dict[str, Difference]
    """The difference from each method that it is compared with, by that method's name."""
