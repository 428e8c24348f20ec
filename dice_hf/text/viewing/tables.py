"""Finds the CSV and Markdown tables in a text, so that a cell can be read together with its column's name."""

import re
from collections.abc import Iterator, Sequence

from dice_hf.text.units import Unit, cut

Cell = tuple[int, int]
"""The offsets at which a cell starts and ends."""

_LONGEST_HEADER, _LONGEST_KEY = 2000, 80
_KEY = re.compile(r"[\s\"*]*((?:[^\W\d][\w/'’#.()-]*+ ?){1,4})[\s\"*]*$")
"""The name of a column: up to four words, perhaps in quotes or in bold."""
_MARKDOWN_RULE = re.compile(r"[\s|:]*-[\s|:-]*")
_CELL = {
    delimiter: re.compile(rf'(?:^|(?<=[{delimiter}]))(?: ?"(?:[^"]|"")*")?[^{delimiter}]*')
    for delimiter in "|\t,;"
}


def tables_in(text: str) -> Iterator[tuple[list[str], list[list[Cell]]]]:
    """Yield the names of each table's columns, and its rows. The first row is the header."""
    lines = text.split("\n")
    delimiter, start = "", 0
    keys: list[str] = []
    rows: list[list[Cell]] = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if keys and len(_cells(line, delimiter)) != len(keys):
            yield keys, rows
            keys, rows = [], []
        if not keys:
            delimiter, keys = _header(line, following)
        if keys and not (rows and _MARKDOWN_RULE.fullmatch(line)):
            rows.append([(start + cell.start(), start + cell.end()) for cell in _cells(line, delimiter)])
        start += len(line) + 1
    if keys:
        yield keys, rows


def with_keys(text: str, units: Sequence[Unit]) -> tuple[list[str], list[int]]:
    """Write "key:" before the value of each cell, so that an "F" far below its header still means a sex.

    Returns:
        The texts of the units with those of the keys among them, and the index of each unit in that list.
    """
    cells = (
        (start, end, key)
        for keys, rows in tables_in(text)
        for row in rows[1:]
        for (start, end), key in zip(row, keys, strict=True)
        if key
    )
    cell = next(cells, None)
    texts: list[str] = []
    indices = []
    for unit in units:
        while cell and cell[1] <= unit.start:
            cell = next(cells, None)
        if cell and cell[0] <= unit.start and unit.text[-1:].isalnum():
            texts += [part for part, _ in cut(f" {cell[2]}:")]
            texts.append(f" {unit.text.lstrip()}")
            cell = next(cells, None)
        else:
            texts.append(unit.text)
        indices.append(len(texts) - 1)
    return texts, indices


def _cells(line: str, delimiter: str) -> list[re.Match[str]]:
    return list(_CELL[delimiter].finditer(line))


def _header(line: str, following: str) -> tuple[str, list[str]]:
    """Return the delimiter and the columns' names if the line is a table's header, and else empty ones."""
    for delimiter in _CELL:
        if delimiter not in line or len(line) > _LONGEST_HEADER:
            continue
        cells = [cell[0] for cell in _cells(line, delimiter)]
        cells[0] = re.split(r"[:.?] ", cells[0])[-1]  # A request may come before the header on its line.
        keys = [key[1].strip() if (key := _KEY.match(cell[:_LONGEST_KEY])) else "" for cell in cells]
        if delimiter == "|" and _MARKDOWN_RULE.fullmatch(following):
            return delimiter, keys
        # Prose has a space after each comma, and a resume has one on each side of a bar.
        are_single_words = delimiter == "," and len(keys) > 2 and " " not in "".join(keys)
        is_data = f"{delimiter} " not in line or are_single_words
        if is_data and all(keys[1:]) and len(_cells(following, delimiter)) == len(keys):
            return delimiter, keys
    return "", []
