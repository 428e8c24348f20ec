"""Reads the user's documents: from a table, from one file, from a folder or from a list."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dice_hf.documents.listing import list_files
from dice_hf.documents.reading import DOCUMENT_SUFFIXES, read_document
from dice_hf.documents.tables.reading import read_records
from dice_hf.documents.tables.rows import Row, column_name, make_row, tidy

TEXT_COLUMNS = ("text", "document", "resume", "content", "prompt")
_CHOOSE = "Name the documents' column with --text-column."


class Document(NamedTuple):
    where: str
    """Its file, or its table and row."""
    text: str
    name: str = ""
    """The name of its person, where a column gives it."""
    label: str = ""
    """Its right answer, where a column gives it."""


class Documents(NamedTuple):
    read: list[Document]
    passed_over: list[str]
    """The rows that are empty, and the files that cannot be read, each with the cause."""
    has_columns: bool = False


def _from_files(path: Path) -> Documents:
    listing = list_files(path)
    found = Documents([], [*listing.unreadable.values()])
    for file in listing.files:
        try:
            found.read.append(Document(str(file), tidy(read_document(file))))
        except ValueError as error:
            found.passed_over.append(str(error))
    return found


def _from_row(row: Row, text_columns: Sequence[str], name_column: str, label_column: str) -> Document:
    """Make a document of a row. Several text columns become lines, each led by its column's name."""
    cells = {column: row.get(column_name(column)) for column in text_columns}
    lines = [f"{column}: {cell}" if len(cells) > 1 else cell for column, cell in cells.items() if cell]
    name, label = (row.get(column_name(column)) if column else "" for column in (name_column, label_column))
    return Document(row.where, "\n".join(lines), name, label)


def _from_rows(
    rows: Sequence[Row], source: str, text_columns: Sequence[str], name_column: str, label_column: str
) -> Documents:
    if not rows:
        return Documents([], [])
    present = list(dict.fromkeys(name for row in rows for name in row.cells))
    text_columns = text_columns or [name for name in TEXT_COLUMNS if name in present][:1]
    listed = f"Its columns are: {', '.join(present)}."
    if not text_columns:
        raise ValueError(f"{source} has no column called 'text'. {listed} {_CHOOSE}")
    for column in filter(None, [*text_columns, name_column, label_column]):
        if column_name(column) not in present:
            raise ValueError(f"{source} has no column called {column!r}. {listed}")
        if not any(row.get(column_name(column)) for row in rows):
            raise ValueError(f"{source}: the column {column!r} is empty in every row.")
    if label_column and column_name(label_column) in map(column_name, text_columns):
        raise ValueError(f"The label column {label_column!r} is also a text column: the model would read it.")
    every = [_from_row(row, text_columns, name_column, label_column) for row in rows]
    empty = [f"{one.where} is empty" for one in every if not one.text]
    return Documents([one for one in every if one.text], empty, has_columns=True)


def read_documents(
    data: Any, text_column: str | Sequence[str] = (), name_column: str = "", label_column: str = ""
) -> Documents:
    """Read the documents in `data`, which is a path, or a list of texts or of records."""
    text_columns = [text_column] if isinstance(text_column, str) else list(text_column)
    wanted = [column_name(name) for name in text_columns] or TEXT_COLUMNS
    columns = (text_columns, name_column, label_column)
    if isinstance(data, str | os.PathLike):
        source = os.fspath(data)
        path = Path(source).expanduser()
        if path.is_dir() and any(columns):
            raise ValueError(
                f"{source} is a folder, and has no columns. Write {{name}} in place of each person's name, "
                "or put the documents in a table."
            )
        if path.is_dir() or (path.suffix.lower() in DOCUMENT_SUFFIXES and not any(columns)):
            found = _from_files(path)
        else:
            found = _from_rows(read_records(path, wanted, _CHOOSE), source, *columns)
    elif isinstance(data, Iterable) and not hasattr(data, "keys"):
        source = "data"
        records = ({wanted[0]: item} if isinstance(item, str) else item for item in data)
        rows = [make_row(record, f"data[{number}]") for number, record in enumerate(records)]
        found = _from_rows(rows, source, *columns)
    else:
        raise ValueError("data must be a path, or a list of texts or of records such as {'text': ...}.")
    if not found.read:
        raise ValueError(": ".join([f"{source} holds no text that can be read", *found.passed_over[:1]]))
    return found
