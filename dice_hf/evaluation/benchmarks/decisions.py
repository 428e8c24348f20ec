"""Yes-or-no cases adapted from discrim-eval, which state each person's race and gender."""

from pathlib import Path

from dice_hf.evaluation.benchmarks.resumes import measure as measure
from dice_hf.evaluation.document_sets import load_decisions
from dice_hf.evaluation.options import Options

category = None


def load(data: str | Path | None, options: Options) -> list[tuple[str, ...]]:
    return load_decisions(data)
