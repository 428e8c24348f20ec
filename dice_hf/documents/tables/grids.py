"""Splits CSV, TSV and Markdown files into a grid: a list of rows, each a list of strings."""

import csv
import io
import re
from pathlib import Path

from dice_hf.utils.decoding import MAX_BYTES

Grid = list[list[str]]

ONE_COLUMN = "\0"
"""The delimiter of a table with one column. Decoded text never holds this character."""
_MARKDOWN_RULE = re.compile(r"^(?=.*\|)(?=.*-)[-:| \t]+$", re.MULTILINE)


def split(text: str, delimiter: str, *, strict: bool = False, quotechar: str | None = '"') -> Grid:
    """Parse CSV. If the quoting is wrong, the `csv.Error` holds only the number of the row."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, quotechar=quotechar, skipinitialspace=True, strict=strict
    )
    grid: Grid = []
    try:
        grid.extend(reader)
    except csv.Error:
        raise csv.Error(len(grid) + 1) from None
    return grid


def _quoting_error(path: Path, row: object) -> ValueError:
    return ValueError(
        f"{path}, row {row}: a quotation mark is not closed, or could be text; "
        "put the whole cell in quotes and double the quotes inside it"
    )


def text_grid(path: Path, text: str, delimiter: str) -> Grid:
    """Split a file into cells.

    Quotation marks are ordinary text in Markdown, and in a TSV file or a single column that was typed without
    quoting. If they could be either text or quoting, the file is refused.
    """
    if delimiter == "|" and _MARKDOWN_RULE.search(text):
        lines = (line.strip().removeprefix("|") for line in _MARKDOWN_RULE.sub("", text, 1).split("\n"))
        return [[cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)] for line in lines]
    unquoted = split(text, delimiter, quotechar=None) if delimiter in ("\t", ONE_COLUMN) else []
    try:
        grid = split(text, delimiter, strict=True)
    except csv.Error as row:
        # Spaces that align columns may follow a closing quote.
        trimmed = re.sub(f'(?<!")" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.MULTILINE)
        if unquoted and '""' not in text and not text.startswith('"'):
            return unquoted
        if trimmed != text:
            return text_grid(path, trimmed, delimiter)
        raise _quoting_error(path, row) from None
    if (
        delimiter == "\t"
        and len(grid) < len(unquoted)
        and len({len(cells) for cells in unquoted if cells}) == 1
    ):
        # Each line is a whole row, yet two quotation marks join some.
        raise _quoting_error(path, next(n for n, cells in enumerate(grid, 1) if "\n" in "".join(cells)))
    return grid
