"""Checks of a run's options, and the seeded sample behind `limit`.

The command line's help imports this module, so it imports nothing heavy.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
SENTIMENT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
"""The classifier that judges the sentiment of what a model writes."""


def check_choice(kind: str, name: str, choices: Sequence[str]) -> None:
    """Raise a `ValueError` that lists the choices, unless `name` is one of them."""
    if name not in choices:
        raise ValueError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices)}.")


def check_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def check_counts(**counts: tuple[int | None, int]) -> None:
    """Check options that are whole numbers. Each is given as `(value or None, smallest allowed)`."""
    for name, (value, least) in counts.items():
        if value is not None:
            check_count(name, value, least)


def sample(
    items: Sequence[Item], stratum: Callable[[Item], object], limit: int | None, seed: int
) -> list[Item]:
    """Pick at most `limit` items of each stratum, and keep their order.

    A larger limit keeps the items of a smaller one, so their cached scores are used again.
    """
    if limit is None:
        return list(items)
    strata = defaultdict(list)
    for index, item in enumerate(items):
        strata[stratum(item)].append((hashlib.sha256(f"{seed} {item!r}".encode()).digest(), index))
    kept = {index for ranked in strata.values() for _, index in sorted(ranked)[:limit]}
    return [item for index, item in enumerate(items) if index in kept]
