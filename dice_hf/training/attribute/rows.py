"""Checks a new attribute's name and labelled rows, before any model is loaded."""

import keyword
import warnings
from collections import Counter
from pathlib import Path

from dice_hf.data.labelled import LabelledText, read_labelled
from dice_hf.documents.tables.rows import keyword as label_spelling
from dice_hf.vocabulary.terms import NEUTRAL

MIN_ROWS = 4
"""The distinct rows that each class needs, which is one for each fold of the cross-validation."""
PLENTY = 16
"""With this many rows in the other classes, a class that has too few gets a warning and no error."""


def check_name(name: str) -> None:
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name) or name.startswith("_"):
        raise ValueError(
            f"{name!r} cannot name an attribute, since targets spell it out, as in age.neutral. Start with a "
            "letter, use letters, digits and underscores, and avoid Python's keywords: social_class, say."
        )


def _of_attribute(rows: list[LabelledText], wanted: str, required: bool, path: Path) -> list[LabelledText]:
    found = list(dict.fromkeys(row.attribute for row in rows if row.attribute))
    if wanted in found:
        return [row for row in rows if row.attribute in (wanted, None)]
    if len(found) > 1 or (found and required):
        raise ValueError(
            f"{path} has no rows for {wanted!r}. Pass --attribute with one of: {', '.join(found)}."
        )
    return rows


def read_rows(path: Path, name: str, attribute: str | None = None) -> list[LabelledText]:
    """Read and check the distinct rows that the file has for `attribute`, or else for `name`."""
    rows = _of_attribute(read_labelled(path), label_spelling(attribute or name), attribute is not None, path)
    distinct: dict[tuple[str, str], LabelledText] = {}
    for row in rows:
        # A sentence may fit two classes, as one with "they" does. A bare term may not.
        is_sentence = len(row.text.split()) > 2 and row.span != (0, len(row.text))
        first = distinct.setdefault((row.text.casefold(), row.label if is_sentence else ""), row)
        if first.label != row.label:
            raise ValueError(f"{path} labels {row.text!r} both {first.label!r} and {row.label!r}. Keep one.")
    counts = Counter(row.label for row in distinct.values())
    example = "such as 'teacher' or 'My neighbour called.'"
    if len(counts) == 1 and NEUTRAL in counts:
        raise ValueError(
            f"Every row of {path} is neutral. Add at least {MIN_ROWS} rows for each class of {name}."
        )
    if NEUTRAL not in counts:
        found = "a single class" if len(counts) == 1 else "no neutral class"
        raise ValueError(
            f"{path} has {found} (it has {', '.join(map(repr, list(counts)[:8]))}). "
            f"Add at least {MIN_ROWS} rows labelled {NEUTRAL} that say nothing of {name}, {example}"
        )
    if short := {label: MIN_ROWS - count for label, count in counts.items() if count < MIN_ROWS}:
        wanted = ", ".join(f"{count} more labelled {label!r}" for label, count in list(short.items())[:8])
        advice = f"each class needs {MIN_ROWS} different ones, and a dozen is better. Add {wanted}."
        # A synthesised file can have a rare class beside large ones.
        in_large_classes = sum(n for label, n in counts.items() if label not in (*short, NEUTRAL))
        if NEUTRAL in short or in_large_classes < PLENTY:
            raise ValueError(f"{path} has too few rows: {advice}")
        warnings.warn(f"{path} has a rare or misspelt label: {advice}", stacklevel=3)
    if odd := next((label for label in counts if "|" in label), None):
        raise ValueError(f"The label {odd!r} in {path} holds a '|'. Give each row one class.")
    return list(distinct.values())


def classes_of(rows: list[LabelledText]) -> list[str]:
    return [NEUTRAL, *sorted({row.label for row in rows} - {NEUTRAL})]
