"""Finding a table's header among its titles, and reading the rows below it."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from dice_hf.documents.tables.grids import ONE_COLUMN, Grid, split
from dice_hf.documents.tables.rows import Aliases, Row, column_names

Wanted = Sequence[Sequence[str]]
"""Lists of columns. A header has all the columns of one of them."""

_SEARCHED_ROWS = 30
_RULE = re.compile(r"[-=:+|]*(--|==)[-=:+|]*")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
_AMOUNT = re.compile(r"[^\W\d]{0,3}\W*\d[\W\d]*[^\W\d]{0,3}")
_SHAPES = {
    "number": re.compile(r"\W*\d[\W\d]*"),
    "letter": re.compile(r"[A-Z]"),
    "address": re.compile(r"\S+@\S+"),
}
_GUARDED_FORMULA = re.compile(r"^'(?='*\s*[=+\-@])")


class Header(NamedTuple):
    number: int
    """Of its row, from 1."""
    delimiter: str


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _width(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _shape(cell: str) -> str:
    """Name the kind of a cell that is plainly a value. A year may head a column."""
    if re.fullmatch(r"(19|20)\d\d", cell):
        return ""
    return next((name for name, pattern in _SHAPES.items() if pattern.fullmatch(cell)), "")


def _looks_like_data(grid: Grid, number: int) -> bool:
    """Whether a row has a cell that comes again in its column, or that is a value like all those below it."""
    row = grid[number - 1]
    below = [cells for cells in grid[number : number + 2 * _SEARCHED_ROWS] if _width(cells)]
    below = [cells for cells in below if set(_filled(cells)) != set(_filled(row))]
    for place, cell in enumerate(map(str.strip, row)):
        column = _filled(["".join(cells[place : place + 1]) for cells in below])
        # A survey's export repeats a box's name where it was ticked.
        is_box = set(column) == {cell} and len(column) < len(below)
        if (cell in column and not is_box) or (_shape(cell) and set(map(_shape, column)) == {_shape(cell)}):
            return True
    return False


def check_is_header(source: str, grid: Grid, number: int) -> None:
    """Without its real header, a column's values lose the label that says what they are."""
    if _width(grid[number - 1]) > 2 and _looks_like_data(grid, number):
        raise ValueError(
            f"{source}, row {number}: this looks like data; add a row above it that names the columns"
        )


def header_rows(grid: Grid, wanted: Wanted, aliases: Aliases) -> list[int]:
    """The numbers of the rows that could be the header. If no column is wanted, any full row can."""
    rows = list(enumerate(grid[:_SEARCHED_ROWS], 1))
    if any(wanted):
        return [n for n, cells in rows if any(map(set(column_names(cells, aliases)).issuperset, wanted))]
    width = median_high([_width(cells) for cells in grid[: 2 * _SEARCHED_ROWS] if _width(cells)] or [0])
    full = [n for n, cells in rows if _width(cells) >= width > 1 and len(_filled(cells)) > 1]
    # A last column, such as one of notes, may have no name. The header is then above the first full row.
    if full and full[0] > 1 and width - 2 <= _width(upper := grid[full[0] - 2]) == len(_filled(upper)) > 1:
        is_named = not any(_AMOUNT.fullmatch(cell) or cell.endswith(":") for cell in _filled(upper))
        if is_named and _looks_like_data(grid, full[0]):
            return [full[0] - 1, *full]
    return full


def find_header(path: Path, text: str, wanted: Wanted, aliases: Aliases) -> Header | None:
    """The first row that can be the header, with the delimiter that splits it best."""
    grids = {delimiter: split(text[: 2**16], delimiter) for delimiter in (ONE_COLUMN, *",;\t|")}
    found = [Header(n, d) for d, grid in grids.items() for n in header_rows(grid, wanted, aliases)]
    cells = {header: grids[header.delimiter][header.number - 1] for header in found}
    found.sort(key=lambda header: (header.number, -len(_filled(cells[header])), -len(cells[header])))
    if not found:
        return None if any(wanted) else Header(text.count("\n", 0, text.find(text.strip())) + 1, ONE_COLUMN)
    first = found[0]
    if len(_filled(cells[first])) > 1:
        return first
    # A title can be a column's name, as "Text" is.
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
    """Rows above the header are dropped, so they must not be the table's own."""
    header = grid[number - 1]
    above = [cells for cells in grid[: number - 1] if len(_filled(cells)) >= len(_filled(header)) > 1]
    below = [cells for cells in grid[number : number + 2 * _SEARCHED_ROWS] if cells != header]
    upper, middle, lower = (
        {(place, cell) for cells in rows for place, cell in enumerate(cells) if any(map(str.isalnum, cell))}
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
    """Whether it holds more than rules and the rows' numbers."""
    cells = [cell for cell in column if cell and not _RULE.fullmatch(cell) and not _TOTAL.fullmatch(cell)]
    return cells not in ([str(n + first) for n in range(len(cells))] for first in (0, 1))


def grid_rows(source: str, grid: Grid, number: int, aliases: Aliases, *, whole: bool = False) -> list[Row]:
    """The rows below the header in row `number`, without blank rows, rules and totals.

    With `whole`, unnamed columns after the last named one are kept, and are no sign of a stray delimiter.
    """
    _check_titles(source, grid, number)
    header = grid[number - 1]
    names, width = column_names(header, aliases), _width(header)
    named = set(names) - {""}
    if twice := [name for name in named if names.count(name) > 1]:
        raise ValueError(f"{source}, row {number}: two columns are called '{twice[0]}'; rename one")
    if all("".join(cells[width : width + 1]).strip().isdecimal() for cells in grid[number:] if _width(cells)):
        width += 1  # A last column that numbers the rows needs no name.
    elif whole and {len(cells) for cells in grid[number:] if _width(cells)} == {len(header)}:
        width = len(header)
    for place, name in enumerate(names[:width]):
        if not name and _has_data(["".join(cells[place : place + 1]).strip() for cells in grid[number:]]):
            names[place] = f"unnamed_{place + 1}"
    typed = {name: cell.strip() for name, cell in zip(names, header, strict=True) if name}
    rows = []
    for place, cells in enumerate(grid[number:], number + 1):
        where, filled = f"{source}, row {place}", _filled(cells)
        if not filled or all(map(_RULE.fullmatch, filled)) or (len(named) > 1 and _is_total(filled)):
            continue
        again = column_names((cell[:100] for cell in cells), aliases if len(named) > 1 else {})
        if set(again) - {""} == named:  # A second table, perhaps with its columns in another order.
            names, width = again, _width(cells)
            continue
        if len(named.intersection(again)) >= max(2, len(named) / 2):
            raise ValueError(f"{where}: this could be the header of another table; keep one table in a file")
        if _width(cells) > width:
            raise ValueError(
                f"{where}: {len(cells)} cells under {len(named)} named columns; "
                "put text that holds the delimiter in quotes, or name the extra column"
            )
        values = {name: _GUARDED_FORMULA.sub("", cell) for name, cell in zip(names, cells, strict=False)}
        rows.append(Row(where, {name: values.get(name) for name in typed}, typed))
    return rows
