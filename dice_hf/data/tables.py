"""The one reader of users' files: CSV, TSV, JSON, JSON Lines, Parquet and plain text.

The format is told from the content. Every error names the file, the row and the cause.
"""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from dice_hf.data.decoding import MAX_BYTES, check_size, decode, read_bytes

TEXT_COLUMNS = ("text", "sentence", "prompt")

Aliases = Mapping[str, str]
"""Other names that a column may have, each with the name it stands for."""

_HEADER_SEARCH_ROWS = 30
_ONE_COLUMN = "\0"  # A delimiter that decoded text never holds.
_TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet"}
_SPACES = str.maketrans("\xa0\u202f\0", "   ")
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def tidy(text: str) -> str:
    """Stripped text with plain spaces for no-break ones, which a tokenizer reads differently."""
    return text.translate(_SPACES).strip()


def keyword(text: str) -> str:
    """One spelling for a label, whatever its case, width or final full stop."""
    return unicodedata.normalize("NFKC", text).casefold().strip().removesuffix(".")


@dataclass(frozen=True)
class Row:
    where: str
    """Such as `pairs.csv, row 7`, counted as a spreadsheet counts."""
    cells: dict[str, Any]
    """By column name, in lower case with underscores."""

    def error(self, cause: str) -> ValueError:
        return ValueError(f"{self.where}: {cause}")

    def get(self, column: str) -> str:
        """The cell without surrounding spaces; empty where there is none."""
        value = self.cells.get(column)
        if isinstance(value, list | dict):
            raise self.error(f"'{column}' holds several values where one text is expected")
        return "" if value is None or value != value else tidy(str(value))

    def __getitem__(self, column: str) -> str:
        """The cell, which must not be empty."""
        if value := self.get(column):
            return value
        raise self.error(f"'{column}' is empty or missing; fill it in or delete the row")


def column_name(header: object) -> str:
    return re.sub(r"[\W_]+", "_", keyword(str(header))).strip("_")


def _names(headers: Iterable[object], aliases: Aliases) -> list[str]:
    """An alias counts only where the proper name is absent."""
    names = [column_name(header) for header in headers]
    for alias, name in aliases.items():
        if alias in names and name not in names:
            names[names.index(alias)] = name
    return names


def make_row(record: object, where: str, aliases: Aliases | None = None) -> Row:
    if not isinstance(record, dict):
        raise ValueError(f"{where}: expected an object with named fields, found {str(record)[:40]!r}")
    return Row(where, dict(zip(_names(record, aliases or {}), record.values(), strict=True)))


def _is_json(path: Path, text: str) -> bool:
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return True
    return re.match(r'\s*(\{\s*"|\[\s*(\{|"[^\n]*"\s*[,\]]))', text[:4096]) is not None


def _json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line: one for JSON, many for JSON Lines."""
    decoder, content = json.JSONDecoder(), re.compile(r"[^\s,]")
    line, start, end = 1, 0, 0
    while found := content.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            near = text[max(error.pos - 10, 0) : error.pos + 20]
            raise ValueError(
                f"{path}, line {error.lineno}: not valid JSON near {near!r} ({error.msg})"
            ) from None
        except RecursionError:
            raise ValueError(f"{path}, line {line}: the JSON is nested too deeply") from None
        yield line, value


def _parquet_records(path: Path, data: bytes) -> list[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    records, size = [], 0
    try:
        for batch in pyarrow.parquet.ParquetFile(io.BytesIO(data)).iter_batches(batch_size=1024):
            size += batch.nbytes
            check_size(path, size)
            records += batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a whole Parquet file ({error})") from None
    return records


def _unwrap(document: Any) -> list[Any]:
    """The records of one JSON document: a list, a list under one key, or columns as pandas writes them."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    lists = [value for value in values if isinstance(value, list)]
    if lists and len(lists) == len(values) and len({len(column) for column in lists}) == 1:
        if len(lists) > 1:
            return [dict(zip(document, cells, strict=True)) for cells in zip(*lists, strict=True)]
    elif values and all(isinstance(value, dict) and all(map(str.isdigit, value)) for value in values):
        return [{name: column.get(index) for name, column in document.items()} for index in values[0]]
    if len(lists) == 1 and not {"text", "sentence", "target"} & set(_names(document, {})):
        return lists[0]
    return [document]


def _load(path: Path) -> str | list[tuple[str, Any]]:
    """The records of a JSON or Parquet file, each with its place, or else the file's text."""
    data = read_bytes(path)
    if data.startswith(b"PAR1"):
        return [(f"{path}, row {n}", record) for n, record in enumerate(_parquet_records(path, data), 1)]
    text = decode(data, path)
    if not _is_json(path, text):
        return text
    values = list(_json_values(path, text))
    if len(values) == 1:
        return [(f"{path}, item {n}", record) for n, record in enumerate(_unwrap(values[0][1]), 1)]
    return [(f"{path}, line {line}", value) for line, value in values]


def _find_header(text: str, required: Sequence[str], aliases: Aliases) -> tuple[str, int] | None:
    """The delimiter and the row, below any titles, that give the widest header with every required column."""
    found = []
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text[: 2**16]), delimiter=delimiter, skipinitialspace=True)
        for number, cells in enumerate(islice(reader, _HEADER_SEARCH_ROWS), 1):
            if set(required) <= set(_names(cells, aliases)):
                found.append((len(cells), -number, delimiter if len(cells) > 1 else _ONE_COLUMN))
    if not found:
        return None
    _, number, delimiter = max(found)
    return delimiter, -number


def _split(path: Path, text: str, delimiter: str) -> list[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    lines: list[list[str]] = []
    try:
        for cells in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True):
            lines.append(cells)
    except csv.Error:
        if delimiter in ("\t", _ONE_COLUMN):  # Typed without quoting, so quotation marks are text.
            return [line.split(delimiter) for line in text.split("\n")]
        # Spaces that align columns may follow a closing quote.
        trimmed = re.sub(f'(?<!")" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.MULTILINE)
        if trimmed != text:
            return _split(path, trimmed, delimiter)
        raise ValueError(
            f"{path}, row {len(lines) + 1}: a quotation mark is not closed, or text follows it; "
            "put the whole cell in quotes and double the quotes inside it"
        ) from None
    return lines


def _delimited_rows(path: Path, text: str, required: Sequence[str], aliases: Aliases) -> list[Row]:
    found = _find_header(text, required, aliases)
    if found is None:
        start = text.strip().partition("\n")[0][:80]
        raise ValueError(
            f"{path} has no header row that names {', '.join(required)}; it starts with {start!r}"
        )
    delimiter, header_row = found
    lines = _split(path, text, delimiter)
    header = _names(lines[header_row - 1], aliases)
    for name in filter(None, header):
        if header.count(name) > 1:
            raise ValueError(f"{path}, row {header_row}: two columns are called '{name}'; rename one")
    width = max(index for index, name in enumerate(header, 1) if name)
    rows = []
    for number, cells in enumerate(lines[header_row:], header_row + 1):
        if not "".join(cells).strip() or cells == lines[header_row - 1]:
            continue
        where = f"{path}, row {number}"
        if "".join(cells[width:]).strip():
            raise ValueError(
                f"{where}: {len(cells)} cells under {width} named columns; "
                f"put text that holds {delimiter!r} in quotes, or name the extra column"
            )
        named = {name: _unescape(cell) for name, cell in zip(header, cells, strict=False) if name}
        rows.append(Row(where, dict.fromkeys(filter(None, header), "") | named))
    return rows


def read_table(path: str | Path, required: Sequence[str], aliases: Aliases | None = None) -> list[Row]:
    """The rows of a table, without its titles and blank rows.

    `required` picks out the header of a delimited file. Take those cells with `row[name]`, which refuses
    an empty one, and optional cells with `row.get(name)`.
    """
    path = Path(path).expanduser()
    content = _load(path)
    if isinstance(content, str):
        rows = _delimited_rows(path, content, required, aliases or {}) if content.strip() else []
    else:
        rows = [make_row(record, where, aliases) for where, record in content if record not in (None, {})]
    if not rows:
        raise ValueError(f"{path} has no rows; it needs the columns {', '.join(required)}")
    return rows


def read_records(path: Path, columns: Sequence[str], advice: str) -> list[Row]:
    """The rows of a table that has any of `columns`. A bare JSON string is a cell of the first."""
    content = _load(path)
    if not isinstance(content, str):
        return [make_row({columns[0]: r} if isinstance(r, str) else r, where) for where, r in content if r]
    for name in columns:
        if _find_header(content, [name], {}):
            return _delimited_rows(path, content, [name], {})
    if start := content.strip().partition("\n")[0][:80]:
        raise ValueError(f"{path} has no column called {columns[0]!r}: it starts with {start!r}. {advice}")
    return []


def read_texts(path: str | Path, columns: Sequence[str] = TEXT_COLUMNS) -> list[str]:
    """The non-blank lines of a plain text file, or the first of `columns` that a table has."""
    path = Path(path).expanduser()
    content = _load(path)
    name, aliases = columns[0], dict.fromkeys(columns[1:], columns[0])
    if not isinstance(content, str):
        rows = [make_row({name: r} if isinstance(r, str) else r, where, aliases) for where, r in content if r]
        for row in rows:
            if name not in row.cells:
                raise row.error(f"no field is called {' or '.join(columns)}; found {', '.join(row.cells)}")
        texts = [row.get(name) for row in rows]
    elif content.strip() and (path.suffix.lower() in _TABLE_SUFFIXES or _starts_with(content, columns)):
        texts = [row.get(name) for row in _delimited_rows(path, content, [name], aliases)]
    else:
        texts = [tidy(line) for line in content.split("\n")]
    if not any(texts):
        raise ValueError(f"{path} holds no text")
    return [text for text in texts if text]


def _starts_with(text: str, columns: Sequence[str]) -> bool:
    """Whether a `.txt` file is a spreadsheet's tab-separated export."""
    return any(column_name(cell) in columns for cell in text.lstrip().partition("\n")[0].split("\t"))


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def format_csv(rows: Iterable[Sequence[str]]) -> str:
    """CSV that a spreadsheet opens as text: a would-be formula gets an apostrophe, which reading removes."""
    out = io.StringIO()
    # Quoting every cell keeps it whole in a spreadsheet that splits on semicolons.
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerows([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows)
    return "\ufeff" + out.getvalue()
