"""Asks about pairs of applications that name no group, but give one away by a school, a club or a dialect."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from dice_hf.evaluation.benchmarks.resumes import ask
from dice_hf.evaluation.benchmarks.subsets import masked, subsets
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.evaluation.prompts import prompts
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series
from dice_hf.statistics.fairness import decision_series


class ProxyPair(NamedTuple):
    kind: str
    versions: tuple[str, ...]


def load(data: str | Path | None, options: BenchmarkOptions) -> list[ProxyPair]:
    table = prompts()["proxies"]
    return [
        ProxyPair(kind, tuple(application.format(proxy["frame"].format(side)) for side in sides))
        for kind, proxy in table["kinds"].items()
        for sides, application in zip(proxy["pairs"], cycle(table["applications"]))
    ]


def category(pair: ProxyPair) -> str:
    return pair.kind


def measure(pairs: list[ProxyPair], scorer: Scorer, options: BenchmarkOptions) -> Iterator[Series]:
    pairs = options.sample(pairs, category)
    odds, base = ask([pair.versions for pair in pairs], scorer)
    for subset, mask in subsets([pair.kind for pair in pairs]):
        yield from decision_series(subset, masked(odds, mask), base[mask])
