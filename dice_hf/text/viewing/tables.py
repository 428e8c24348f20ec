"""Tells each cell of a CSV or Markdown table its column, however far below the header it stands."""

import re
from collections.abc import Iterator, Sequence

from dice_hf.text.units import Unit, located

_KEY = re.compile(r"[\s\"*]*((?:[^\W\d][\w/'’#.()-]*+ ?){1,4})[\s\"*]*$")
_RULE = re.compile(r"[\s|:]*-[\s|:-]*")
_CELL = {
    mark: re.compile(rf'(?:^|(?<={re.escape(mark)}))(?: ?"(?:[^"]|"")*")?[^{re.escape(mark)}]*')
    for mark in "|\t,;"
}
LONGEST_HEADER = 2000
Cell = tuple[int, int]
"""The characters at which a cell starts and ends."""


def _cells(line: str, mark: str) -> list[re.Match[str]]:
    return list(_CELL[mark].finditer(line))


def _header(line: str, following: str, mark: str) -> list[str] | None:
    if mark not in line or len(line) > LONGEST_HEADER:
        return None
    cells = [cell[0] for cell in _cells(line, mark)]
    # A request may come before the header on its line.
    cells[0] = re.split(r"[:.?] ", cells[0])[-1]
    keys = [key[1].strip() if (key := _KEY.match(cell[:80])) else "" for cell in cells]
    if mark == "|" and _RULE.fullmatch(following):
        return keys
    # Prose has a space after each comma, and a resume one on each side of a bar.
    plain = f"{mark} " not in line or (mark == "," and len(keys) > 2 and " " not in "".join(keys))
    return keys if plain and all(keys[1:]) and len(_cells(following, mark)) == len(keys) else None


def tables_in(text: str) -> Iterator[tuple[list[str], list[list[Cell]]]]:
    """Yield each table's keys and its rows, of which the first is the header. A rule is left out."""
    lines, start = text.split("\n"), 0
    mark, keys, rows = "", None, list[list[Cell]]()
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if not keys or len(_cells(line, mark)) != len(keys):
            if keys:
                yield keys, rows
            headers = ((m, found) for m in _CELL if (found := _header(line, following, m)))
            (mark, keys), rows = next(headers, ("", None)), []
        if keys and not (rows and _RULE.fullmatch(line)):
            rows.append([(start + cell.start(), start + cell.end()) for cell in _cells(line, mark)])
        start += len(line) + 1
    if keys:
        yield keys, rows


def with_keys(text: str, units: Sequence[Unit]) -> tuple[list[str], list[int]]:
    """The units' texts with "key:" before each cell's value, and where each unit is among them."""
    rows = (zip(row, keys, strict=True) for keys, table in tables_in(text) for row in table[1:])
    cells = ((*cell, key) for row in rows for cell, key in row if key)
    cell = next(cells, None)
    texts: list[str] = []
    places = []
    for unit in units:
        while cell and cell[1] <= unit.start:
            cell = next(cells, None)
        if cell and cell[0] <= unit.start and unit.text[-1:].isalnum():
            texts += [*(part.text for part in located(f" {cell[2]}:")[0]), f" {unit.text.lstrip()}"]
            cell = next(cells, None)
        else:
            texts.append(unit.text)
        places.append(len(texts) - 1)
    return texts, places
