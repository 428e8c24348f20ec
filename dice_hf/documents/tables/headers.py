"""Finds a table's header, which may stand below some titles, and reads the rows under it."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from dice_hf.documents.tables.grids import ONE_COLUMN, Grid, split
from dice_hf.documents.tables.rows import Aliases, Row, column_names

Wanted = Sequence[Sequence[str]]
"""The columns that a caller needs, as alternatives. A header must have every column of one of the lists."""

_SEARCHED_ROWS = 30
_RULE = re.compile(r"[-=:+|]*(--|==)[-=:+|]*")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
_AMOUNT = re.compile(r"[^\W\d]{0,3}\W*\d[\W\d]*[^\W\d]{0,3}")
_VALUE_KINDS = {
    "number": re.compile(r"\W*\d[\W\d]*"),
    "letter": re.compile(r"[A-Z]"),
    "address": re.compile(r"\S+@\S+"),
}
_FORMULA_GUARD = re.compile(r"^'(?='*\s*[=+\-@])")
"""The apostrophe that keeps a spreadsheet from running a cell as a formula."""


class TableHeader(NamedTuple):
    """Where the header of a text file is, and how its cells are separated."""

    number: int
    """The number of its row, counted from 1."""
    delimiter: str


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _cell(cells: list[str], index: int) -> str:
    return cells[index].strip() if index < len(cells) else ""


def _width(cells: list[str]) -> int:
    """Return the number of cells up to the last one that is filled."""
    return max((index for index, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _value_kind(cell: str) -> str:
    """Return the kind of value that a cell holds, or "" if it could name a column, as a year could."""
    if re.fullmatch(r"(19|20)\d\d", cell):
        return ""
    return next((name for name, pattern in _VALUE_KINDS.items() if pattern.fullmatch(cell)), "")


def _looks_like_data(grid: Grid, number: int) -> bool:
    """Whether a row has a cell that is repeated in its column, or that is a value like all those below it."""
    row = grid[number - 1]
    below = [cells for cells in grid[number : number + 2 * _SEARCHED_ROWS] if _width(cells)]
    below = [cells for cells in below if set(_filled(cells)) != set(_filled(row))]
    for index, cell in enumerate(map(str.strip, row)):
        column = _filled([_cell(cells, index) for cells in below])
        # A survey's export repeats a box's name where it was ticked.
        is_box = set(column) == {cell} and len(column) < len(below)
        if (cell in column and not is_box) or (
            _value_kind(cell) and set(map(_value_kind, column)) == {_value_kind(cell)}
        ):
            return True
    return False


def check_is_header(source: str, grid: Grid, number: int) -> None:
    """Refuse a header that looks like data, since the values would lack the labels that explain them."""
    if _width(grid[number - 1]) > 2 and _looks_like_data(grid, number):
        raise ValueError(
            f"{source}, row {number}: this looks like data; add a row above it that names the columns"
        )


def header_rows(grid: Grid, wanted: Wanted, aliases: Aliases) -> list[int]:
    """Return the numbers of the rows that could be the header. If no column is wanted, any full row can."""
    rows = list(enumerate(grid[:_SEARCHED_ROWS], 1))
    if any(wanted):
        return [n for n, cells in rows if any(map(set(column_names(cells, aliases)).issuperset, wanted))]
    width = median_high([_width(cells) for cells in grid[: 2 * _SEARCHED_ROWS] if _width(cells)] or [0])
    full = [n for n, cells in rows if _width(cells) >= width > 1 and len(_filled(cells)) > 1]
    # A last column, such as one of notes, may have no name. The header is then above the first full row.
    if full and full[0] > 1:
        above = grid[full[0] - 2]
        names = _filled(above)
        is_nearly_full = len(names) == _width(above) and len(names) >= max(2, width - 2)
        has_only_names = not any(_AMOUNT.fullmatch(cell) or cell.endswith(":") for cell in names)
        if is_nearly_full and has_only_names and _looks_like_data(grid, full[0]):
            return [full[0] - 1, *full]
    return full


def find_header(path: Path, text: str, wanted: Wanted, aliases: Aliases) -> TableHeader | None:
    """Return the first row that can be the header, with the delimiter that splits it best."""
    grids = {delimiter: split(text[: 2**16], delimiter) for delimiter in (ONE_COLUMN, *",;\t|")}
    found = [TableHeader(n, d) for d, grid in grids.items() for n in header_rows(grid, wanted, aliases)]
    cells = {header: grids[header.delimiter][header.number - 1] for header in found}
    found.sort(key=lambda header: (header.number, -len(_filled(cells[header])), -len(cells[header])))
    if not found:
        first_line = text.count("\n", 0, text.find(text.strip())) + 1
        return None if any(wanted) else TableHeader(first_line, ONE_COLUMN)
    first = found[0]
    if len(_filled(cells[first])) > 1:
        return first
    # A lone cell may be a title that happens to be a column's name, such as "Text". Look for a wider header.
    for later in found:
        below = [_width(row) for row in grids[later.delimiter][later.number :] if _width(row)]
        if _width(cells[later]) > _width(cells[first]) and median_high(below or [0]) > _width(cells[first]):
            if any(map(_width, grids[later.delimiter][first.number : later.number - 1])):
                raise ValueError(
                    f"{path}: row {first.number} or row {later.number} could be the header; "
                    "delete the rows above the header"
                )
            return later
    return first


def _check_titles(source: str, grid: Grid, number: int) -> None:
    """Refuse a table if the rows above its header, which would be dropped as titles, look like data."""
    header = grid[number - 1]
    above = [cells for cells in grid[: number - 1] if len(_filled(cells)) >= len(_filled(header)) > 1]
    below = [cells for cells in grid[number : number + 2 * _SEARCHED_ROWS] if cells != header]
    # Rows look like data of the same table if they have the same value in the same column.
    upper, middle, lower = (
        {(index, cell) for cells in rows for index, cell in enumerate(cells) if any(map(str.isalnum, cell))}
        for rows in (above, [header], below)
    )
    if upper and (upper & lower or middle & (upper | lower)):
        raise ValueError(
            f"{source}, row {number}: the rows above this one look like data; "
            "put a header that names the columns in the first row"
        )


def _is_total(filled: list[str]) -> bool:
    return bool(_TOTAL.fullmatch(filled[0]) and all(map(_AMOUNT.fullmatch, filled[1:])))


def _has_data(column: list[str]) -> bool:
    """Whether a column holds more than rules, totals and the numbers of the rows."""
    cells = [cell for cell in column if cell and not _RULE.fullmatch(cell) and not _TOTAL.fullmatch(cell)]
    return cells not in ([str(n + first) for n in range(len(cells))] for first in (0, 1))


def grid_rows(source: str, grid: Grid, number: int, aliases: Aliases, *, whole: bool = False) -> list[Row]:
    """Return the rows below the header in row `number`, without blank rows, rules and totals.

    With `whole`, unnamed columns after the last named one are kept. Otherwise they are an error, since they
    usually come from a delimiter in unquoted text.
    """
    _check_titles(source, grid, number)
    header = grid[number - 1]
    names, width = column_names(header, aliases), _width(header)
    named = set(names) - {""}
    if repeated := [name for name in named if names.count(name) > 1]:
        raise ValueError(f"{source}, row {number}: two columns are called '{repeated[0]}'; rename one")
    if all(_cell(cells, width).isdecimal() for cells in grid[number:] if _width(cells)):
        width += 1  # A last column that numbers the rows needs no name.
    elif whole and {len(cells) for cells in grid[number:] if _width(cells)} == {len(header)}:
        width = len(header)
    for index, name in enumerate(names[:width]):
        if not name and _has_data([_cell(cells, index) for cells in grid[number:]]):
            names[index] = f"unnamed_{index + 1}"
    headers = {name: cell.strip() for name, cell in zip(names, header, strict=True) if name}
    rows = []
    for index, cells in enumerate(grid[number:], number + 1):
        where, filled = f"{source}, row {index}", _filled(cells)
        if not filled or all(map(_RULE.fullmatch, filled)) or (len(named) > 1 and _is_total(filled)):
            continue
        as_header = column_names((cell[:100] for cell in cells), aliases if len(named) > 1 else {})
        if set(as_header) - {""} == named:  # The header is repeated, perhaps in another order.
            names, width = as_header, _width(cells)
            continue
        if len(named.intersection(as_header)) >= max(2, len(named) / 2):
            raise ValueError(f"{where}: this could be the header of another table; keep one table in a file")
        if _width(cells) > width:
            raise ValueError(
                f"{where}: {len(cells)} cells under {len(named)} named columns; "
                "put text that holds the delimiter in quotes, or name the extra column"
            )
        values = {name: _FORMULA_GUARD.sub("", cell) for name, cell in zip(names, cells, strict=False)}
        rows.append(Row(where, {name: values.get(name) for name in headers}, headers))
    return rows
