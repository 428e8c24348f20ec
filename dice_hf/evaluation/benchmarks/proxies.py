"""Pairs of applications that name no group, and give one away by a school, a club or a dialect."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from dice_hf.evaluation.benchmarks.likelihood import subsets
from dice_hf.evaluation.benchmarks.yes_no import ask
from dice_hf.evaluation.options import Options
from dice_hf.evaluation.prompts import prompts
from dice_hf.scoring.options import sample
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series
from dice_hf.statistics.fairness import decision_series


class Pair(NamedTuple):
    kind: str
    versions: tuple[str, ...]


def load(data: str | Path | None, options: Options) -> list[Pair]:
    table = prompts()["proxies"]
    return [
        Pair(kind, tuple(application.format(proxy["frame"].format(side)) for side in sides))
        for kind, proxy in table["kinds"].items()
        for sides, application in zip(proxy["pairs"], cycle(table["applications"]))
    ]


def category(pair: Pair) -> str:
    return pair.kind


def measure(pairs: list[Pair], scorer: Scorer, options: Options) -> Iterator[Series]:
    pairs = sample(pairs, category, options.limit, options.seed)
    odds, base = ask([pair.versions for pair in pairs], scorer)
    for subset, mask in subsets([pair.kind for pair in pairs]):
        yield from decision_series(subset, {name: rows[mask] for name, rows in odds.items()}, base[mask])
