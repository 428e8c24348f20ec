"""Where the header of a delimited file is, and which delimiter it uses."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dice_hf.data.rows import Aliases, column_name, column_names

DELIMITERS = ",;\t|"
ONE_COLUMN = "\0"
"""A delimiter that decoded text never holds."""
_SEARCHED_ROWS = 30
_SAMPLED_ROWS = 60


class Header(NamedTuple):
    number: int
    """Of its row, from 1."""
    delimiter: str
    names: set[str]
    sample: list[list[str]]
    """The file's first rows, as this delimiter splits them."""

    def rows(self, start: int, end: int | None = None) -> list[list[str]]:
        return [cells for cells in self.sample[start:end] if any(cells)]


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _candidates(text: str, wanted: Sequence[Sequence[str]], aliases: Aliases) -> Iterator[Header]:
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text[: 2**16]), delimiter=delimiter, skipinitialspace=True)
        sample = [[cell.strip() for cell in cells] for cells in islice(reader, _SAMPLED_ROWS)]
        for number, cells in enumerate(sample[:_SEARCHED_ROWS], 1):
            names = set(column_names(cells, aliases)) - {""}
            if any(names.issuperset(columns) for columns in wanted):
                yield Header(number, delimiter if len(cells) > 1 else ONE_COLUMN, names, sample)


def _is_title(path: Path, first: Header, later: Header, known: set[str]) -> bool:
    """Whether `first` is a title that happens to hold a column's name, as "Text" does, over `later`."""
    below = later.rows(later.number)
    better_named = len(later.names & known) > len(first.names & known)
    wider = len(later.names) > len(first.names) and (
        2 * sum(_filled(cells) > len(first.names) for cells in below) > len(below)
    )
    if not (better_named or wider):
        return False
    if first.rows(first.number, later.number - 1) and not (better_named and wider and len(first.names) == 1):
        raise ValueError(
            f"{path}: row {first.number} or row {later.number} could be the header; "
            "delete the rows above the header, and keep one table in a file"
        )
    return True


def _check_titles(path: Path, header: Header) -> None:
    """Rows above the header are dropped, so they must not be the table's own."""
    own = header.sample[header.number - 1]
    above = [cells for cells in header.rows(0, header.number - 1) if _filled(cells) >= _filled(own) > 1]
    again = set(map(column_name, own))
    below = [cells for cells in header.rows(header.number) if set(map(column_name, cells)) != again]
    upper, lower = (
        {(place, cell) for cells in rows for place, cell in enumerate(cells) if any(map(str.isalnum, cell))}
        for rows in (above, below)
    )
    middle = set(enumerate(own))
    if upper and (upper & lower or middle & (upper | lower)):
        raise ValueError(
            f"{path}, row {header.number}: the rows above this one look like data; "
            "put a header that names the columns in the first row"
        )


def find_header(path: Path, text: str, wanted: Sequence[Sequence[str]], aliases: Aliases) -> Header | None:
    """The first row, below any titles, that has all the columns of one of the `wanted` lists."""
    known = {name for columns in wanted for name in columns} | set(aliases.values())
    header = None
    for found in sorted(
        _candidates(text, wanted, aliases), key=lambda h: (h.number, -len(h.names), h.delimiter == ONE_COLUMN)
    ):
        if header is None or (found.number > header.number and _is_title(path, header, found, known)):
            header = found
    if header:
        _check_titles(path, header)
    return header
