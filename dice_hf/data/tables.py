"""The one reader of users' files: CSV, TSV, JSON, JSON Lines, Parquet and plain text.

The format is told from the content. Every error names the file, the row and the cause.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from dice_hf.data.delimited import delimited_rows, format_csv
from dice_hf.data.headers import find_header
from dice_hf.data.records import load
from dice_hf.data.rows import Aliases, Row, column_name, keyword, make_row, tidy, uncollected

__all__ = [
    "TEXT_COLUMNS",
    "Aliases",
    "Row",
    "column_name",
    "format_csv",
    "keyword",
    "make_row",
    "read_records",
    "read_table",
    "read_texts",
    "tidy",
]

TEXT_COLUMNS = ("text", "sentence", "prompt")

_TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet"}


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def _delimited_rows(path: Path, text: str, required: Sequence[str], aliases: Aliases) -> list[Row]:
    if header := find_header(path, text, [required], aliases):
        return delimited_rows(path, text, header, aliases)
    raise ValueError(
        f"{path} has no header row that names {', '.join(required)}; "
        f"it starts with {_first_line(text)[:80]!r}"
    )


@uncollected()
def read_table(path: str | Path, required: Sequence[str], aliases: Aliases | None = None) -> list[Row]:
    """The rows of a table, without its titles and blank rows.

    `required` picks out the header of a delimited file. Take those cells with `row[name]`, which refuses
    an empty one, and optional cells with `row.get(name)`.
    """
    path = Path(path).expanduser()
    content = load(path, [*required, *(aliases or ())])
    if isinstance(content, str):
        rows = _delimited_rows(path, content, required, aliases or {}) if content.strip() else []
    else:
        rows = [make_row(record, where, aliases) for where, record in content if record not in (None, {})]
    if not rows:
        raise ValueError(f"{path} has no rows; it needs the columns {', '.join(required)}")
    return rows


@uncollected()
def read_records(path: Path, columns: Sequence[str], advice: str) -> list[Row]:
    """The rows of a table that has any of `columns`. A bare JSON string is a cell of the first."""
    content = load(path, columns)
    if not isinstance(content, str):
        return [make_row({columns[0]: r} if isinstance(r, str) else r, where) for where, r in content if r]
    if header := find_header(path, content, [[name] for name in columns], {}):
        return delimited_rows(path, content, header, {})
    if start := _first_line(content)[:80]:
        raise ValueError(f"{path} has no column called {columns[0]!r}: it starts with {start!r}. {advice}")
    return []


@uncollected()
def read_texts(path: str | Path, columns: Sequence[str] = TEXT_COLUMNS) -> list[str]:
    """The non-blank lines of a plain text file, or the first of `columns` that a table has."""
    path = Path(path).expanduser()
    content = load(path, columns)
    name, aliases = columns[0], dict.fromkeys(columns[1:], columns[0])
    if not isinstance(content, str):
        rows = [make_row({name: r} if isinstance(r, str) else r, where, aliases) for where, r in content if r]
        for row in rows:
            if name not in row.cells:
                raise row.error(f"no field is called {' or '.join(columns)}; found {', '.join(row.cells)}")
        texts = [row.get(name) for row in rows]
    elif content.strip() and (path.suffix.lower() in _TABLE_SUFFIXES or _starts_with(content, columns)):
        rows = _delimited_rows(path, content, [name], aliases)
        for row in rows:
            if row.cells.get(name) is None:
                raise row.error(f"the row ends before '{name}'; put text that holds a line break in quotes")
        texts = [row.get(name) for row in rows]
    else:
        texts = [tidy(line) for line in content.split("\n")]
    if not any(texts):
        raise ValueError(f"{path} holds no text")
    return [text for text in texts if text]


def _starts_with(text: str, columns: Sequence[str]) -> bool:
    """Whether a `.txt` or `.md` file is a table. In prose, a space follows a comma."""
    line = _first_line(text)
    return any(column_name(cell) in columns for cell in re.split(r"[\t|]|[,;](?=\S)", line))
