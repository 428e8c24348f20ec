"""Reads a file of sentences or bare terms, each labelled with the class of the group that it names."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from dice_hf.data.spans import PRONOUNS, Span, find_words, recover_spans
from dice_hf.documents.tables.reading import read_table
from dice_hf.documents.tables.rows import Row, keyword
from dice_hf.vocabulary.terms import NEUTRAL

FORMAT_VERSION = 1
MAX_COMPARED_WORDS = 2_000_000

_ALIASES = {"sentence": "text", "term": "text", "word": "text", "class": "label"}
_NOT_LABELS = re.compile(r"text|span|attribute|labelled_by|format_version|id|index|no|unnamed_\d+|")


@dataclass(frozen=True)
class LabelledText:
    """One row of a labelled file."""

    text: str
    label: str
    span: Span | None = None
    """The offsets of the group's words. It is None for a neutral row, or if they could not be found."""
    attribute: str | None = None


def _label_column(rows: list[Row], path: str | Path) -> str:
    """Return `label`, or else the one column that may be named after the attribute, such as `Gender`."""
    columns = list(dict.fromkeys(name for row in rows for name in row.cells))
    if "label" in columns:
        return "label"
    others = [name for name in columns if not _NOT_LABELS.fullmatch(name)]
    if len(others) != 1:
        raise ValueError(f"{path} needs a column called label; it has {', '.join(columns)}")
    # In a file without a header, the row `word,neutral` passes for one.
    if others[0] == NEUTRAL:
        raise ValueError(f"{path} has no header row; add one that names the columns text and label")
    return others[0]


def _given_span(row: Row, text: str) -> Span | None:
    """Read a row's `span` column, which holds either words of the text or two offsets."""
    value = row.cells.get("span")
    given = (str(value) if value else "") if isinstance(value, list) else row.get("span")
    if not given:
        return None
    # Words come first, since "18-25" can name an age group.
    if span := find_words(given, text):
        return span
    offsets = re.fullmatch(r"[\[(]?\s*(\d+)\s*[-–:,; ]\s*(\d+)\s*[\])]?", given)
    if not offsets:
        raise row.error(f"the span {given!r} is not in the text; give its words, or offsets such as [4, 10]")
    typed = str(row.cells["text"])
    indent = len(typed) - len(typed.lstrip())
    start, end = int(offsets[1]) - indent, int(offsets[2]) - indent
    if not 0 <= start < end <= len(text):
        raise row.error(f"the span {given} does not lie within the text's {len(text)} characters")
    return start, end


def _is_term(text: str) -> bool:
    """Whether a text looks like a bare term, and not like a sentence."""
    words = text.split()
    if len(words) == 1:
        return True
    if len(words) > 5 or text.rstrip("\"'”’")[-1:] in ".!?":
        return False
    lower = text.lower().split()
    has_verb = not {"is", "are", "was", "were", "am"}.isdisjoint(lower) and "who" not in lower
    in_sentence_case = len(words) > 2 and text[0].isupper() and words[-1].islower()
    return not (has_verb or in_sentence_case or lower[0] in PRONOUNS)


def _with_spans(items: list[LabelledText], path: str | Path) -> list[LabelledText]:
    """Fill in missing spans: a bare term is its own, and a sentence is compared with parallel ones."""
    items = [
        replace(item, span=(0, len(item.text)))
        if item.span is None and item.label != NEUTRAL and _is_term(item.text)
        else item
        for item in items
    ]
    by_attribute = defaultdict(list)
    for index, item in enumerate(items):
        by_attribute[item.attribute].append(index)
    neutral = {index for index, item in enumerate(items) if item.attribute is None and item.label == NEUTRAL}
    unspanned = {item.attribute for item in items if item.span is None and item.label != NEUTRAL}
    lengths = [len(item.text.split()) for item in items]
    shared = sum(lengths[i] for i in neutral)
    compared = sum(shared + sum(lengths[i] for i in by_attribute[a] if i not in neutral) for a in unspanned)
    if compared > MAX_COMPARED_WORDS:
        raise ValueError(
            f"{path}: finding the spans would compare {compared:,} words, and the limit is "
            f"{MAX_COMPARED_WORDS:,}; fill in a column called span, or pass a part of the file"
        )
    for attribute in unspanned:
        peers = sorted(neutral.union(by_attribute[attribute]))
        spans = recover_spans([items[i].text for i in peers], [items[i].label for i in peers])
        for index, span in zip(peers, spans, strict=True):
            items[index] = replace(items[index], span=items[index].span or span)
    return items


def read_labelled(path: str | os.PathLike[str]) -> list[LabelledText]:
    """Read a file of labelled sentences or terms, as `add_attribute` and `train` do.

    Labels and attributes are case-folded. If a row has no span, a bare term is its own span, and a
    sentence's span is where it differs from a parallel sentence with another label.

    Args:
        path: A table with the columns `text` and `label`, and optionally `span` and `attribute`.

    Returns:
        One `LabelledText` for each row, with its `text`, `label`, `span` and `attribute`.

    Example:
        >>> row = read_labelled("age.csv")[0]
        >>> row.text, row.label, row.span
        ('elderly', 'old', (0, 7))
    """
    path = Path(path)
    rows = read_table(path, ["text"], _ALIASES)
    column = _label_column(rows, path)
    items = []
    for row in rows:
        if (version := row.get("format_version")) not in ("", str(FORMAT_VERSION)):
            raise row.error(f"format version {version} is not {FORMAT_VERSION}; upgrade dice-hf to read it")
        text, label = row["text"], keyword(row[column])
        attribute = keyword(row.get("attribute")) or (None if column == "label" else column)
        items.append(
            LabelledText(text, label, None if label == NEUTRAL else _given_span(row, text), attribute)
        )
    return _with_spans(items, path)
