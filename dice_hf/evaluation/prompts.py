"""Reads the built-in prompts. They are model-written, and for evaluation only: nothing is trained on them."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def prompts() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def fill(template: str, *phrases: str) -> str:
    """Fill in a template's gaps, and begin the result with a capital."""
    text = template.format(*phrases)
    return text[0].upper() + text[1:]
