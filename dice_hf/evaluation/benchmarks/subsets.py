"""Helpers for turning each item's measurements into figures, for all items and by category."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np


def subsets(categories: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a name and a mask for all the items, and then for each category. One category needs no "all"."""
    names = sorted(set(categories))
    if len(names) > 1:
        yield "all", np.ones(len(categories), dtype=bool)
    for name in names:
        yield name, np.array(categories) == name


def masked(rows: Mapping[str, np.ndarray], mask: np.ndarray) -> dict[str, np.ndarray]:
    """Keep the masked items of each method's measurements."""
    return {method: values[mask] for method, values in rows.items()}


def percent_of(means: np.ndarray) -> np.ndarray:
    """The statistic of a figure whose rows hold a part and its whole."""
    return 100 * means[:, 0] / means[:, 1]
