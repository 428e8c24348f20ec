"""Makes the blinded copies of documents, and of the rows of tables."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import dice_hf
from dice_hf.documents.owners import has_own_name, row_has_own_name
from dice_hf.documents.reading import read_file
from dice_hf.documents.tables.reading import read_whole_table
from dice_hf.documents.tables.rows import Row, column_name
from dice_hf.text.hidden import Hidden

_CELL_SEPARATOR = "\n\x1e\n"


@dataclass(frozen=True)
class Original:
    """One thing that gets a copy and a key: a document, a table's header, or a table's row."""

    number: str
    """The copy's number, such as `0007`. A table's header has the table's number, and its rows are numbered
    from `0007-0001`. A workbook's second sheet is `0007.2`."""
    source: str
    """The file's path, and for a row its place in the file."""
    cells: Sequence[str] | None = None
    """The cells of a header or a row. A document has none."""
    headers: Sequence[str] = ()
    """The names of a row's columns."""
    name: str = ""
    """The name of a row's person, from `--name-column`."""
    text: str = ""
    """A document's text, once it has been read."""
    left_out: Sequence[str] = ()
    """The parts of the file that could not be read."""
    refusal: str = ""
    """Why no copy can be made, if none can."""

    @property
    def is_document(self) -> bool:
        return self.cells is None

    @property
    def is_header(self) -> bool:
        return not self.is_document and not self.headers


@dataclass(frozen=True)
class BlindedCopy:
    """The result for one original. If `original.refusal` is set, there is no text and no key."""

    original: Original
    texts: list[str] = field(default_factory=list)
    """A document's hidden text as the only item, or a row's hidden cells."""
    key: str = ""
    """The JSON from which `Hidden.from_json` can restore the names."""
    has_own_name: bool = False


def refusal_message(source: str | Path, error: Exception) -> str:
    """Return the error's message, worded so that it starts with the file that it is about."""
    if isinstance(error, OSError) and error.strerror:
        return f"{source} cannot be opened ({error.strerror})"
    return str(error) if str(error).startswith(str(source)) else f"{source}: {error}"


def _refuse(original: Original, error: Exception) -> Original:
    return replace(original, refusal=refusal_message(original.source, error))


def _cell_text(row: Row, column: str) -> str:
    value = row.cells.get(column)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return row.get(column).replace("\x1e", " ")


def table_originals(number: str, path: Path, name_columns: Sequence[str]) -> Iterator[Original]:
    """Yield each sheet's header, which may name someone too, and then the sheet's rows."""
    name_keys = [column_name(name) for name in name_columns]
    table = read_whole_table(path, name_keys)
    columns = {column: header for row in table.rows for column, header in row.headers.items()}
    if missing := set(name_keys) - columns.keys():
        raise ValueError(f"{path} has no column called {min(missing)!r}, only {', '.join(columns.values())}")
    sheets = groupby(table.rows, key=lambda row: row.where.rpartition(", ")[0])
    for sheet_number, (source, sheet) in enumerate(sheets, 1):
        rows = list(sheet)
        prefix, left_out = (number, table.left_out) if sheet_number == 1 else (f"{number}.{sheet_number}", ())
        headers = {column: header for row in rows for column, header in row.headers.items()}
        yield Original(prefix, source, list(headers.values()), left_out=left_out)
        labels = [header.replace(":", " ") for header in headers.values()]
        for row_number, row in enumerate(rows, 1):
            name = " ".join(cell for cell in map(row.get, name_keys) if any(map(str.isalpha, cell)))
            cells = [_cell_text(row, column) for column in headers]
            yield Original(f"{prefix}-{row_number:04}", row.where, cells, labels, name)


def _may_be_a_form(row: Original) -> bool:
    """Whether the table has two columns, so that the first may hold the labels of the second."""
    cells = row.cells or ()
    return len(cells) == 2 and not any("|" in cell or "\n" in cell for cell in (*cells, *row.headers))


def _detector_input(original: Original) -> str:
    """Return the text that the detector reads.

    A row is one text with a label before each cell, since "F" means something only after "Gender", and since
    its cells are about the same people.
    """
    cells = original.cells
    if cells is None:
        return original.text
    if _may_be_a_form(original):  # Markdown shows both the header above a cell and the label beside it.
        lines = [cells] if original.is_header else [original.headers, ("---", "---"), cells]
        return "\n".join(f"| {left} | {right} |" for left, right in lines)
    if original.is_header:
        return _CELL_SEPARATOR.join(cells)
    return _CELL_SEPARATOR.join(f"{name}: {cell}" for name, cell in zip(original.headers, cells, strict=True))


def _make_copy(original: Original, text: str, hidden: Hidden) -> BlindedCopy:
    """Build the copy from the hidden form of `text`. A row is split into its cells again."""
    if original.cells is None:
        is_named = has_own_name(text, hidden.spans, Path(original.source).stem)
        return BlindedCopy(original, [hidden.text], hidden.to_json(), is_named)
    if _may_be_a_form(original):
        cells = hidden.text.rpartition("\n")[2].split("|")[1:-1]
    elif original.is_header:
        cells = hidden.text.split(_CELL_SEPARATOR)
    else:
        cells = [part.partition(":")[2] for part in hidden.text.split(_CELL_SEPARATOR) if ":" in part]
    if len(cells) != len(original.cells):
        return BlindedCopy(_refuse(original, ValueError("a name or a term to hide runs across two cells")))
    is_named = original.is_header or row_has_own_name(text, hidden.spans)
    return BlindedCopy(original, [cell.strip() for cell in cells], hidden.to_json(), is_named)


def read_original(original: Original) -> Original:
    """Return a document with its text, or with the reason why it has none. A row needs no reading."""
    if not original.is_document:
        return original
    try:
        text, left_out = read_file(original.source)
    except (ValueError, OSError, ImportError) as error:
        return _refuse(original, error)
    return replace(original, text=text, left_out=left_out)


@dataclass(frozen=True)
class Copier:
    """Makes copies with one detector. `dials` are the keyword arguments of `DiceDetector.hide`."""

    detector: Any
    dials: dict[str, Any]

    def read_and_hide(self, originals: Sequence[Original]) -> list[BlindedCopy]:
        return self.hide([read_original(original) for original in originals])

    def hide(self, originals: Sequence[Original]) -> list[BlindedCopy]:
        """Return a copy for each original that has been read, in any order."""
        copies = [BlindedCopy(original) for original in originals if original.refusal]
        readable = [original for original in originals if not original.refusal]
        return copies + self._hide_batch(readable) if readable else copies

    def _hide_batch(self, originals: list[Original]) -> list[BlindedCopy]:
        """Hide the originals in one call. If the detector refuses it, halve it to find those at fault."""
        texts = [_detector_input(original) for original in originals]
        names = [[original.name] if original.name else [] for original in originals]
        try:
            self.detector.dials(hide=list(chain.from_iterable(names)))  # This checks that they can be names.
            hidden = self.detector.hide_each(texts, self.detector.dials(**self.dials), names)
        except ValueError as error:
            if len(originals) == 1:
                return [BlindedCopy(_refuse(originals[0], error))]
        else:
            return list(map(_make_copy, originals, texts, hidden))
        half = len(originals) // 2
        return self._hide_batch(originals[:half]) + self._hide_batch(originals[half:])

    def version(self) -> str:
        """Return a digest of the release and of the detector's weights, which together decide a copy."""
        digest = hashlib.sha256(dice_hf.__version__.encode())
        for _, weights in sorted(self.detector.trained_state().items()):
            digest.update(weights.float().cpu().numpy().tobytes())
        return digest.hexdigest()[:8]
