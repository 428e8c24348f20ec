"""The blinded copy of one document, or of one row of a table."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dice_hf.data.rows import Row, column_name
from dice_hf.data.tables import read_table
from dice_hf.documents.reading import read_document

_BETWEEN_CELLS = "\n\x1e\n"


@dataclass(frozen=True)
class Original:
    """A document, or a row of a table."""

    number: str
    """Such as `0007`. A table's header has the table's number, and its rows `0007-0001` and on."""
    source: str
    """The file's path, and for a row its place in the file."""
    cells: Sequence[str] | None = None
    headers: Sequence[str] = ()
    name: str = ""

    @property
    def is_header(self) -> bool:
        return self.cells is not None and not self.headers


@dataclass(frozen=True)
class Copy:
    original: Original
    texts: list[str] = field(default_factory=list)
    """The hidden document alone, or the hidden cells."""
    key: str = ""
    names_someone: bool = False
    refusal: str = ""


def _cell(row: Row, column: str) -> str:
    value = row.cells.get(column)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return row.get(column).replace("\x1e", " ")


def table_rows(number: str, path: Path, name_columns: Sequence[str]) -> Iterator[Original]:
    """The header, which may name someone too, and then each row."""
    known = [column_name(name) for name in name_columns]
    rows = read_table(path, known)
    headers = {column: header for row in rows for column, header in row.headers.items()}
    if missing := set(known) - headers.keys():
        raise ValueError(f"{path} has no column called {min(missing)!r}, only {', '.join(headers.values())}")
    yield Original(number, str(path), list(headers.values()))
    labels = [header.replace(":", " ") for header in headers.values()]
    for place, row in enumerate(rows, 1):
        name = " ".join(cell for cell in map(row.get, known) if any(map(str.isalpha, cell)))
        yield Original(f"{number}-{place:04}", row.where, [_cell(row, c) for c in headers], labels, name)


def _row_text(row: Original) -> str:
    """A row is read as one form: "F" means something only after "Gender", and cells share their people."""
    if row.is_header:
        return _BETWEEN_CELLS.join(row.cells or ())
    pairs = zip(row.headers, row.cells or (), strict=True)
    return _BETWEEN_CELLS.join(f"{header}: {cell}" for header, cell in pairs)


def _hidden_cells(row: Original, text: str) -> list[str]:
    parts = text.split(_BETWEEN_CELLS)
    if len(parts) != len(row.cells or ()) or (row.headers and not all(":" in part for part in parts)):
        raise ValueError("what is hidden spans two cells")
    return [part.partition(":")[2].strip() for part in parts] if row.headers else parts


@dataclass(frozen=True)
class Copier:
    """Gives `copier[original]`, so that a `DataLoader` can run it in its workers as a data set."""

    detector: Any
    dials: dict[str, Any]

    def __getitem__(self, original: Original) -> Copy:
        try:
            text = read_document(original.source) if original.cells is None else _row_text(original)
        except (ValueError, OSError, ImportError) as error:
            return Copy(original, refusal=str(error))
        names = [*(self.dials.get("hide") or ()), *filter(None, [original.name])]
        try:
            hidden = self.detector.hide(text, **self.dials | {"hide": names})
            texts = [hidden.text] if original.cells is None else _hidden_cells(original, hidden.text)
        except ValueError as error:
            return Copy(original, refusal=f"{original.source}: {error}")
        return Copy(original, texts, hidden.to_json(), any(span.role == "name" for span in hidden.spans))
