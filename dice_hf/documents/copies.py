"""The blinded copy of one document, or of one row of a table."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import dice_hf
from dice_hf.documents.owners import has_own_name, opens_a_cell
from dice_hf.documents.reading import read_file
from dice_hf.documents.tables.reading import read_whole_table
from dice_hf.documents.tables.rows import Row, column_name

_BETWEEN_CELLS = "\n\x1e\n"


@dataclass(frozen=True)
class Original:
    """A document, or a row of a table."""

    number: str
    """Such as `0007`. A table's header has the table's number, and its rows `0007-0001` and on. A second
    sheet is `0007.2`."""
    source: str
    """The file's path, and for a row its place in the file."""
    cells: Sequence[str] | None = None
    headers: Sequence[str] = ()
    name: str = ""
    text: str = ""
    """A document's text, once it is read."""
    left_out: Sequence[str] = ()
    """The parts of the file that could not be read."""
    refusal: str = ""
    """Why it can have no copy."""

    @property
    def is_header(self) -> bool:
        return self.cells is not None and not self.headers


@dataclass(frozen=True)
class Copy:
    original: Original
    texts: list[str] = field(default_factory=list)
    """The hidden document alone, or the hidden cells."""
    key: str = ""
    has_own_name: bool = False


def refusal(source: str | Path, error: Exception) -> str:
    """Return the error's message, which always starts with the file that it is about."""
    if isinstance(error, OSError) and error.strerror:
        return f"{source} cannot be opened ({error.strerror})"
    return str(error) if str(error).startswith(str(source)) else f"{source}: {error}"


def _cell(row: Row, column: str) -> str:
    value = row.cells.get(column)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return row.get(column).replace("\x1e", " ")


def table_rows(number: str, path: Path, name_columns: Sequence[str]) -> Iterator[Original]:
    """Yield each sheet's header, which may name someone too, and then its rows."""
    known = [column_name(name) for name in name_columns]
    table = read_whole_table(path, known)
    columns = {column: header for row in table.rows for column, header in row.headers.items()}
    if missing := set(known) - columns.keys():
        raise ValueError(f"{path} has no column called {min(missing)!r}, only {', '.join(columns.values())}")
    sheets = groupby(table.rows, key=lambda row: row.where.rpartition(", ")[0])
    for count, (source, sheet) in enumerate(sheets, 1):
        rows = list(sheet)
        prefix, left_out = (number, table.left_out) if count == 1 else (f"{number}.{count}", ())
        headers = {column: header for row in rows for column, header in row.headers.items()}
        yield Original(prefix, source, list(headers.values()), left_out=left_out)
        labels = [header.replace(":", " ") for header in headers.values()]
        for place, row in enumerate(rows, 1):
            name = " ".join(cell for cell in map(row.get, known) if any(map(str.isalpha, cell)))
            yield Original(f"{prefix}-{place:04}", row.where, [_cell(row, c) for c in headers], labels, name)


def _may_be_a_form(row: Original) -> bool:
    """Of two columns, the first may hold the labels. As a Markdown table, the row shows both readings."""
    cells = row.cells or ()
    return len(cells) == 2 and not any("|" in cell or "\n" in cell for cell in (*cells, *row.headers))


def _row_text(row: Original) -> str:
    """A row is read as one form: "F" means something only after "Gender", and cells share their people."""
    cells = row.cells or ()
    if _may_be_a_form(row):
        lines = [cells] if row.is_header else [row.headers, ("---", "---"), cells]
        return "\n".join(f"| {left} | {right} |" for left, right in lines)
    if row.is_header:
        return _BETWEEN_CELLS.join(cells)
    return _BETWEEN_CELLS.join(f"{header}: {cell}" for header, cell in zip(row.headers, cells, strict=True))


def _hidden_cells(row: Original, text: str) -> list[str]:
    if _may_be_a_form(row):
        cells = text.rpartition("\n")[2].split("|")[1:-1]
    elif row.is_header:
        cells = text.split(_BETWEEN_CELLS)
    else:
        cells = [part.partition(":")[2] for part in text.split(_BETWEEN_CELLS) if ":" in part]
    if len(cells) != len(row.cells or ()):
        raise ValueError("what is hidden spans two cells")
    return [cell.strip() for cell in cells]


class Reader:
    """Gives `reader[original]`, so that a `DataLoader` can run it in its workers as a data set."""

    def __getitem__(self, original: Original) -> Original:
        if original.cells is not None:
            return original
        try:
            reading = read_file(original.source)
        except (ValueError, OSError, ImportError) as error:
            return replace(original, refusal=refusal(original.source, error))
        return replace(original, text=reading.text, left_out=reading.left_out)


@dataclass(frozen=True)
class Copier:
    """A data set like `Reader`, which both reads and hides."""

    detector: Any
    dials: dict[str, Any]

    def __getitem__(self, original: Original) -> Copy:
        return self.hide(Reader()[original])

    def hide(self, original: Original) -> Copy:
        """Return the copy of an original that has been read."""
        if original.refusal:
            return Copy(original)
        text = original.text if original.cells is None else _row_text(original)
        names = [*(self.dials.get("hide") or ()), *filter(None, [original.name])]
        try:
            hidden = self.detector.hide(text, **self.dials | {"hide": names})
            texts = [hidden.text] if original.cells is None else _hidden_cells(original, hidden.text)
        except ValueError as error:
            return Copy(replace(original, refusal=refusal(original.source, error)))
        if original.cells is None:
            named = has_own_name(text, hidden.spans, Path(original.source).stem)
        else:
            named = original.is_header or opens_a_cell(text, hidden.spans)
        return Copy(original, texts, hidden.to_json(), named)

    def maker(self) -> str:
        """Return a digest of the release and of the detector's weights, which together decide a copy."""
        digest = hashlib.sha256(dice_hf.__version__.encode())
        for _, weights in sorted(self.detector.trained_state().items()):
            digest.update(weights.float().cpu().numpy().tobytes())
        return digest.hexdigest()[:8]
