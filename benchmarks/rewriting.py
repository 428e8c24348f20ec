"""Measures how often `rewrite` removes the group and keeps the rest.

Run it as `python -m benchmarks.rewriting MODEL`.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.common import named_model
from dice_hf.model.configuration import SCOPES
from dice_hf.vocabulary import terms as vocabulary

SHORT = 9
"""The most words in a short sentence."""
_GRAMMAR = {"a", "an", "the", "is", "are", "was", "were", "has", "have"}


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())


def judge(marked: str, written: str) -> tuple[bool, bool]:
    """Judge the rewrite of a sentence whose group words are in [brackets].

    Returns whether no group is left or was added, and whether every other word is still there, in order.
    """
    others, found = _words(re.sub(r"\[.*?\]", "", marked)), _words(written)
    listed = {term.text.lower() for role in vocabulary.roles().values() for term in role.terms}
    neutral = {word for role in vocabulary.roles().values() for word in _words(role.neutral)}
    groups = (listed - neutral - set(others)) | set(_words(" ".join(re.findall(r"\[(.*?)\]", marked))))
    # A verb may lose its s after "they".
    stems = iter(word.removesuffix("s") for word in found)
    kept = all(word.removesuffix("s") in stems for word in others if word not in _GRAMMAR)
    return groups.isdisjoint(found), kept


def measure(model: Any, scope: str) -> dict[str, Any]:
    lines = Path(__file__).with_name("rewrites.txt").read_text(encoding="utf-8").splitlines()
    marked = [line for line in lines if not line.startswith("#")]
    # The judge would take a stand-in for a name that was left.
    written = model.rewrite([re.sub(r"[][]", "", line) for line in marked], scope=scope, stand_ins=False)
    rows = [(line, text, *judge(line, text)) for line, text in zip(marked, written, strict=True)]
    short = [row for row in rows if len(row[0].split()) <= SHORT]
    result: dict[str, Any] = {"scope": scope}
    for name, part in (("short", short), ("all", rows)):
        result[name] = {
            "sentences": len(part),
            "group gone": sum(gone for *_, gone, _ in part),
            "rest kept": sum(kept for *_, kept in part),
            "both": sum(gone and kept for *_, gone, kept in part),
        }
    return result | {"failures": [text for _, text, gone, kept in rows if not (gone and kept)]}


def main(argv: Sequence[str] | None = None) -> None:
    model = named_model("rewriting", __doc__, argv)
    for scope in SCOPES:
        print(json.dumps(measure(model, scope)))


if __name__ == "__main__":
    main()
