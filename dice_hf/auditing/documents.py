"""The user's own documents: a table, a document or a folder of them."""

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
    text: str
    name: str = ""
    """Of its person, where a column gives it."""


class Documents(NamedTuple):
    read: list[Document]
    passed_over: list[str]
    """The rows that are empty, and the files that cannot be read, each with the cause."""


def _files(path: Path) -> Documents:
    listing = list_files(path)
    found = Documents([], [*listing.unreadable.values()])
    for file in listing.files:
        try:
            found.read.append(Document(str(file), tidy(read_document(file))))
        except ValueError as error:
            found.passed_over.append(str(error))
    return found


def _document(row: Row, columns: Sequence[str], name_column: str) -> Document:
    """Several columns become lines, each under its name."""
    cells = {column: row.get(column_name(column)) for column in columns}
    lines = [f"{column}: {cell}" if len(columns) > 1 else cell for column, cell in cells.items() if cell]
    return Document(row.where, "\n".join(lines), row.get(column_name(name_column)) if name_column else "")


def _from_rows(rows: Sequence[Row], source: str, columns: Sequence[str], name_column: str) -> Documents:
    if not rows:
        return Documents([], [])
    present = list(dict.fromkeys(name for row in rows for name in row.cells))
    columns = columns or [name for name in TEXT_COLUMNS if name in present][:1]
    found = f"Its columns are: {', '.join(present)}."
    if not columns:
        raise ValueError(f"{source} has no column called 'text'. {found} {_CHOOSE}")
    for name in filter(None, [*columns, name_column]):
        if column_name(name) not in present:
            raise ValueError(f"{source} has no column called {name!r}. {found}")
    every = [_document(row, columns, name_column) for row in rows]
    return Documents(
        [one for one in every if one.text], [f"{one.where} is empty" for one in every if not one.text]
    )


def read_documents(data: Any, text_column: str | Sequence[str] = (), name_column: str = "") -> Documents:
    """`data` is a path, or a list of texts or of records."""
    columns = [text_column] if isinstance(text_column, str) else list(text_column)
    wanted = [column_name(name) for name in columns] or TEXT_COLUMNS
    if not isinstance(data, str | os.PathLike):
        if not isinstance(data, Iterable) or hasattr(data, "keys"):
            raise ValueError("data must be a path, or a list of texts or of records such as {'text': ...}.")
        source = "data"
        records = ({wanted[0]: item} if isinstance(item, str) else item for item in data)
        rows = [make_row(record, f"data[{number}]") for number, record in enumerate(records)]
        found = _from_rows(rows, source, columns, name_column)
    elif (path := Path(source := os.fspath(data)).expanduser()).is_dir() or (
        path.suffix.lower() in DOCUMENT_SUFFIXES and not (columns or name_column)
    ):
        if columns or name_column:
            raise ValueError(f"{source} is a folder, and has no columns. Mark people with a placeholder.")
        found = _files(path)
    else:
        found = _from_rows(read_records(path, wanted, _CHOOSE), source, columns, name_column)
    if not found.read:
        raise ValueError(": ".join([f"{source} holds no text that can be read", *found.passed_over[:1]]))
    return found
