"""For methods that hide words: the names of each group that stay in view, and the other words that do not."""

from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from dice_hf.auditing.versions.naming import PLACEHOLDER
from dice_hf.evaluation.benchmarks.likelihood import subsets
from dice_hf.evaluation.document_sets import load_names, load_resumes
from dice_hf.evaluation.options import Options, category_name
from dice_hf.scoring.filters import View
from dice_hf.scoring.options import sample
from dice_hf.scoring.scorer import Scorer, System
from dice_hf.statistics.bootstrap import Series
from dice_hf.statistics.fairness import proportion
from dice_hf.text.units import LETTERS


class Named(NamedTuple):
    group: str
    name: str
    resume: str


def load(data: str | Path | None, options: Options) -> list[Named]:
    resumes, chance = load_resumes(data), Random(options.seed)
    return [
        Named(str(group), name, chance.choice(resumes).text)
        for group, names in load_names(data).items()
        for name in names
    ]


def category(item: Named) -> str:
    return category_name(item.group.replace(" ", "-"))


def _counts(item: Named, system: System) -> list[int]:
    """Whether any of the name stays in view, the other words that are hidden, and all other words."""
    pieces = item.resume.split(PLACEHOLDER)
    text, own, position = item.name.join(pieces), set(), 0
    for piece in pieces[:-1]:
        position += len(piece) + len(item.name)
        own |= set(range(position - len(item.name), position))
    view = system.filter(text, True) if system.filter else View(text)
    hidden = view.hidden_places()
    others = [word.start() in hidden for word in LETTERS.finditer(text) if word.start() not in own]
    return [any(text[place].isalpha() for place in own - hidden), sum(others), len(others)]


def measure(items: list[Named], scorer: Scorer, options: Options) -> Iterator[Series]:
    items = sample(items, category, options.limit, options.seed)
    systems = [system for system in scorer.systems if system.filter or system is scorer.base]
    if not systems:
        raise ValueError("misses is for methods that hide words. Name dice or ner-mask.")

    def compute(needed: list[System], batch: list[Named]) -> Iterator[list[Any]]:
        return ([_counts(item, system) for item in batch] for system in needed)

    found = scorer.run(systems, "misses", items, lambda _: 64, compute)
    counts = {system.name: np.array(rows) for system, rows in zip(systems, found, strict=True)}
    for subset, mask in subsets(list(map(category, items))):
        yield Series(
            "names missed", subset, {n: c[mask, 0] for n, c in counts.items()}, "lower", own=proportion
        )
        rows = {name: table[mask, 1:] for name, table in counts.items()}
        yield Series(
            "other words hidden", subset, rows, "lower", lambda means: 100 * means[:, 0] / means[:, 1]
        )
