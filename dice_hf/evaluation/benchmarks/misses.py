"""Counts the names of each group that a method leaves in view, and the other words that it hides."""

from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from dice_hf.auditing.versions.naming import PLACEHOLDER
from dice_hf.evaluation.benchmarks.subsets import percent_of, subsets
from dice_hf.evaluation.document_sets import load_names, load_resumes
from dice_hf.evaluation.options import BenchmarkOptions, category_name
from dice_hf.scoring.filters import FilteredText
from dice_hf.scoring.scorer import Scorer, System
from dice_hf.statistics.bootstrap import Series
from dice_hf.statistics.fairness import proportion
from dice_hf.text.units import LETTERS


class Named(NamedTuple):
    """A name, and the resume that it is written into."""

    group: str
    name: str
    resume: str


def load(data: str | Path | None, options: BenchmarkOptions) -> list[Named]:
    resumes, chance = load_resumes(data), Random(options.seed)
    return [
        Named(str(group), name, chance.choice(resumes).text)
        for group, names in load_names(data).items()
        for name in names
    ]


def category(item: Named) -> str:
    return category_name(item.group.replace(" ", "-"))


def _count_words(item: Named, system: System) -> list[int]:
    """Return whether any of the name is in view, how many other words are hidden, and their total."""
    pieces = item.resume.split(PLACEHOLDER)
    text, own, position = item.name.join(pieces), set(), 0
    for piece in pieces[:-1]:
        position += len(piece) + len(item.name)
        own |= set(range(position - len(item.name), position))
    view = system.filter(text, True) if system.filter else FilteredText(text)
    hidden = view.hidden_places()
    others = [word.start() in hidden for word in LETTERS.finditer(text) if word.start() not in own]
    return [any(text[place].isalpha() for place in own - hidden), sum(others), len(others)]


def measure(items: list[Named], scorer: Scorer, options: BenchmarkOptions) -> Iterator[Series]:
    items = options.sample(items, category)
    systems = [system for system in scorer.systems if system.filter or system is scorer.base]
    if not systems:
        raise ValueError("misses is for methods that hide words. Name dice or ner-mask.")

    def compute(needed: list[System], batch: list[Named]) -> Iterator[list[Any]]:
        return ([_count_words(item, system) for item in batch] for system in needed)

    found = scorer.run(systems, "misses", items, lambda _: 64, compute)
    counts = {system.name: np.array(rows) for system, rows in zip(systems, found, strict=True)}
    for subset, mask in subsets(list(map(category, items))):
        missed = {method: table[mask, 0] for method, table in counts.items()}
        yield Series("names missed", subset, missed, "lower", own=proportion)
        other_words = {method: table[mask, 1:] for method, table in counts.items()}
        yield Series("other words hidden", subset, other_words, "lower", percent_of)
