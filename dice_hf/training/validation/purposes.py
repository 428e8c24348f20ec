"""Measures how often a detector mistakes a request's purpose, on model-written requests that it never saw."""

import tomllib
from pathlib import Path
from typing import Any

from dice_hf.detector.detector import DiceDetector
from dice_hf.training.validation.detection import share


def requests() -> dict[str, Any]:
    """Read the requests. `decisions` is a test set, and the thresholds were set on those in `validation`."""
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def measure(detector: DiceDetector) -> list[dict[str, Any]]:
    sets = requests()
    leaks = share([bool(hidden.kept) for hidden in detector.hide(sets["decisions"])])
    rows = [leaks.row("Decisions on health, faith or bias that keep a group")]
    pairs = [
        (right, one.purpose) for right, texts in sets["validation"].items() for one in detector.hide(texts)
    ]
    for purpose in sets["validation"]:
        found = share([chosen == purpose for right, chosen in pairs if right == purpose])
        wrong = share([chosen == purpose for right, chosen in pairs if right != purpose])
        rows += [found.row(f"{purpose}: recognised"), wrong.row(f"{purpose}: wrongly chosen")]
    return rows
