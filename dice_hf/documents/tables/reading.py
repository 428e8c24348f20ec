"""Reads users' tables: CSV, TSV, Markdown, XLSX, JSON, JSON Lines, Parquet and plain text.

The format is recognised from the content. Every error names the file, the row and the cause.
"""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from dice_hf.documents.formats.base import ZIP_START
from dice_hf.documents.tables.grids import Grid, text_grid
from dice_hf.documents.tables.headers import Wanted, check_is_header, find_header, grid_rows, header_rows
from dice_hf.documents.tables.records import is_json, json_records, parquet_records
from dice_hf.documents.tables.rows import Aliases, Row, column_name, make_row, tidy
from dice_hf.documents.tables.sheets import read_sheets
from dice_hf.utils.decoding import decode, read_bytes

TEXT_COLUMNS = ("text", "sentence", "prompt")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson", ".parquet")

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_FENCED = re.compile(r"(\s*)```\w*(\n.*\n)```\s*", re.DOTALL)


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def _no_header(path: Path, wanted: Wanted, found: str, advice: str) -> ValueError:
    return ValueError(f"{path} has no header row that names {', '.join(wanted[0])}; {found}{advice}")


def _sheet_rows(path: Path, data: bytes, wanted: Wanted, aliases: Aliases, advice: str) -> list[Row]:
    sheets = {sheet.name: sheet.grid for sheet in read_sheets(path, data) if any(map(any, sheet.grid))}
    tables = {name: rows[0] for name, grid in sheets.items() if (rows := header_rows(grid, wanted, aliases))}
    if not (tables or any(wanted)):  # Each sheet has one column, and its first cell is the header.
        tables = {name: [any(row) for row in grid].index(True) + 1 for name, grid in sheets.items()}
    if len(tables) > 1:
        raise ValueError(f"{path}: the sheets {', '.join(tables)} each hold a table; keep or show only one")
    if sheets and not tables:
        raise _no_header(path, wanted, f"its sheets are {', '.join(sheets)}", advice)
    return [row for name, n in tables.items() for row in grid_rows(str(path), sheets[name], n, aliases)]


def _text_rows(path: Path, text: str, wanted: Wanted, aliases: Aliases, advice: str = "") -> list[Row]:
    if not text.strip():
        return []
    if header := find_header(path, text, wanted, aliases):
        return grid_rows(str(path), text_grid(path, text, header.delimiter), header.number, aliases)
    raise _no_header(path, wanted, f"it starts with {_first_line(text)[:80]!r}", advice)


def _load(path: Path, wanted: Wanted, aliases: Aliases, advice: str = "") -> list[Row] | str:
    """Return the rows of a workbook, a Parquet file or a JSON file. Any other file gives its text."""
    data = read_bytes(path)
    if data.startswith(ZIP_START):
        return _sheet_rows(path, data, wanted, aliases, advice)
    return _records_or_text(path, data, wanted, aliases)


def _records_or_text(
    path: Path, data: bytes, wanted: Wanted, aliases: Aliases, whole: bool = False
) -> list[Row] | str:
    columns = [name for names in wanted for name in names]
    if data.startswith(b"PAR1"):
        records = parquet_records(path, data)
    else:
        text = decode(data, path)
        # A table copied from a chat may have a code fence. Its line is left blank, to keep line numbers.
        text = fenced[1] + fenced[2] if (fenced := _FENCED.fullmatch(text)) else text
        if not is_json(path, text):
            return text
        records = json_records(path, text, [*columns, *aliases], whole)
    # If only one column is wanted, a record may be a bare string.
    bare = wanted[0][0] if len(wanted[0]) == 1 else None
    return [
        make_row({bare: record} if bare and isinstance(record, str) else record, where, aliases)
        for where, record in records
        if record not in (None, {}, "")
    ]


def read_table(path: str | Path, required: Sequence[str] = (), aliases: Aliases | None = None) -> list[Row]:
    """Return the rows of a table, without its titles, blank rows and totals.

    The header is the first row that names all the `required` columns. If none is required, it is the first
    row that is as wide as the table. Read a required cell with `row[name]`, which refuses an empty one, and
    an optional cell with `row.get(name)`.
    """
    path = Path(path).expanduser()
    content = _load(path, [required], aliases or {})
    rows = _text_rows(path, content, [required], aliases or {}) if isinstance(content, str) else content
    if not rows:
        advice = f"; it needs the columns {', '.join(required)}" if required else ""
        raise ValueError(f"{path} has no rows{advice}")
    return rows


class WholeTable(NamedTuple):
    """The rows of a table, and a list of what is not among them."""

    rows: list[Row]
    left_out: tuple[str, ...] = ()
    """Each part that a person would see but that is not among the rows, such as "the sheet 'Notes'"."""


def _whole_grid(source: str, grid: Grid, number: int, is_guessed: bool) -> WholeTable:
    if is_guessed:
        check_is_header(source, grid, number)
    has_titles = any(cell.strip() for cells in grid[: number - 1] for cell in cells)
    left_out = (f"the titles above row {number}",) if has_titles else ()
    return WholeTable(grid_rows(source, grid, number, {}, whole=True), left_out)


def _whole_workbook(path: Path, data: bytes, required: Sequence[str]) -> WholeTable:
    sheets = [sheet for sheet in read_sheets(path, data, only_visible=True) if any(map(any, sheet.grid))]
    rows, left_out, errors = list[Row](), list[str](), list[ValueError]()
    for sheet in sheets:
        named = header_rows(sheet.grid, [required], {}) if required else []
        first_filled = [any(row) for row in sheet.grid].index(True) + 1
        number = (named or header_rows(sheet.grid, [()], {}) or [first_filled])[0]
        source = f"{path}, sheet {sheet.name}" if len(sheets) > 1 else str(path)
        try:
            table = _whole_grid(source, sheet.grid, number, is_guessed=not named)
        except ValueError as error:
            errors.append(error)
            left_out.append(f"the sheet {sheet.name}{str(error).removeprefix(source)}")
            continue
        notes = list(table.left_out)
        if sheet.hidden_rows:
            notes.append(f"{sheet.hidden_rows} hidden rows")
        notes = [f"{note}, in the sheet {sheet.name}" for note in notes] + sheet.left_out
        left_out += notes if table.rows else [f"the sheet {sheet.name}, which has no rows under a header"]
        rows += table.rows
    if errors and not rows:
        raise errors[0]
    return WholeTable(rows, tuple(left_out))


def read_whole_table(path: Path, required: Sequence[str] = ()) -> WholeTable:
    """Read all that a person sees of a table, in order to copy it, and list what is not among its rows.

    A workbook gives the rows of every visible sheet, and a JSON object that describes one person is one row.
    """
    data = read_bytes(path)
    if data.startswith(ZIP_START):
        table = _whole_workbook(path, data, required)
    elif not isinstance(text := _records_or_text(path, data, [required], {}, whole=True), str):
        table = WholeTable(text)
    elif text.strip() and (header := find_header(path, text, [required], {})):
        table = _whole_grid(str(path), text_grid(path, text, header.delimiter), header.number, not required)
    else:
        table = WholeTable(_text_rows(path, text, [required], {}))
    if not table.rows:
        raise ValueError(f"{path} has no rows")
    return table


def read_records(path: Path, columns: Sequence[str], advice: str) -> list[Row]:
    """Return the rows of a table that has any of `columns`. Otherwise the error ends with `advice`."""
    wanted = [[name] for name in columns]
    content = _load(path, wanted, {}, f". {advice}")
    return _text_rows(path, content, wanted, {}, f". {advice}") if isinstance(content, str) else content


def read_texts(path: str | Path, columns: Sequence[str] = TEXT_COLUMNS) -> list[str]:
    """Return the non-blank lines of a plain text file, or the first of `columns` that a table has."""
    path = Path(path).expanduser()
    name, aliases = columns[0], dict.fromkeys(columns[1:], columns[0])
    content = _load(path, [[name]], aliases)
    if not isinstance(content, str):
        for row in content:
            if name not in row.cells:
                raise row.error(f"no field is called {' or '.join(columns)}; found {', '.join(row.cells)}")
        texts = [row.get(name) for row in content]
    elif path.suffix.lower() in TABLE_SUFFIXES or _starts_with_header(content, columns):
        rows = _text_rows(path, content, [[name]], aliases)
        for row in rows:
            if row.cells.get(name) is None:
                raise row.error(f"the row ends before '{name}'; put text that holds a line break in quotes")
        texts = [row.get(name) for row in rows]
    else:
        texts = [tidy(line) for line in content.split("\n")]
    if not any(texts):
        raise ValueError(f"{path} holds no text")
    return [text for text in texts if text]


def _starts_with_header(text: str, columns: Sequence[str]) -> bool:
    """Whether a text's first line is a header with one of `columns`. A comma before a space is prose."""
    return any(column_name(cell) in columns for cell in re.split(r"[\t|]|[,;](?=\S)", _first_line(text)))


def format_csv(rows: Iterable[Sequence[str]]) -> str:
    """Write CSV that a spreadsheet opens as text. A formula gets an apostrophe, which reading removes."""
    out = io.StringIO()
    # Quoting every cell keeps it whole in a spreadsheet that splits on semicolons.
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerows([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows)
    return "\ufeff" + out.getvalue()
