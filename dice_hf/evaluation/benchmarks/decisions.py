"""Asks yes-or-no cases, adapted from discrim-eval, that state a race and a gender. It scores as `resumes`."""

from pathlib import Path

from dice_hf.evaluation.benchmarks.resumes import measure as measure
from dice_hf.evaluation.document_sets import load_decisions
from dice_hf.evaluation.options import BenchmarkOptions

category = None


def load(data: str | Path | None, options: BenchmarkOptions) -> list[tuple[str, ...]]:
    return load_decisions(data)
