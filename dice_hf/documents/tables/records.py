"""Reads the records of JSON, JSON Lines and Parquet files."""

import io
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from dice_hf.documents.tables.rows import column_name
from dice_hf.utils.decoding import check_size
from dice_hf.utils.extras import needs_extra


def is_json(path: Path, text: str) -> bool:
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return True
    return re.match(r'\s*(\{\s*"|\[\s*(\{|"[^\n]*"\s*[,\]]))', text[:4096]) is not None


def _json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value with its line number. JSON has one such value, and JSON Lines many."""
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


def parquet_records(path: Path, data: bytes) -> list[tuple[str, Any]]:
    """Return each record with its place in the file."""
    with needs_extra("eval"):
        import pyarrow.parquet

    records, size = [], 0
    try:
        for batch in pyarrow.parquet.ParquetFile(io.BytesIO(data)).iter_batches(batch_size=1024):
            size += batch.nbytes
            check_size(path, size)
            records += batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a complete Parquet file ({error})") from None
    return [(f"{path}, row {n}", record) for n, record in enumerate(records, 1)]


def _with_shared_fields(
    document: dict[str, Any], items: list[Any], item_fields: set[str], columns: Collection[str]
) -> list[Any]:
    """Return a list of people with the fields beside it added to each, or else the document as one record."""
    shared = {name: value for name, value in document.items() if value is not items}
    # The items are people if they have names, and the document around them does not.
    document_has_name = re.search(r'name"', json.dumps(shared, default=str), re.I)
    is_named = any("name" in name for name in item_fields) and not document_has_name
    if not (is_named or item_fields & {*columns, "text"}) or not all(
        isinstance(item, dict) for item in items
    ):
        return [document]
    return [item | {f"{name} (file)": value for name, value in shared.items()} for item in items]


def _unwrap(document: Any, columns: Collection[str], whole: bool) -> list[Any]:
    """Return the records of a JSON document: a list, a list under one key, or columns as pandas writes."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    lists = [value for value in values if isinstance(value, list)]
    if lists and len(lists) == len(values) and len({len(column) for column in lists}) == 1:
        # Lists of equal length are columns. In a copy, lists of objects are the sections of one record.
        are_sections = whole and any(isinstance(cell, dict) for cells in lists for cell in cells)
        if len(lists) > 1 and not are_sections:
            return [dict(zip(document, cells, strict=True)) for cells in zip(*lists, strict=True)]
    elif values and all(isinstance(value, dict) and all(map(str.isdigit, value)) for value in values):
        indices = dict.fromkeys(index for column in values for index in column)
        return [{name: column.get(index) for name, column in document.items()} for index in indices]
    if len(lists) != 1:
        return [document]
    # A file of one record may have a list in it, as a résumé has its skills.
    fields = {column_name(name) for name, value in document.items() if value is not lists[0]}
    item_fields = {column_name(name) for item in lists[0][:1] if isinstance(item, dict) for name in item}
    if whole and fields:
        return _with_shared_fields(document, lists[0], item_fields, columns)
    record_fields = {"text", "sentence", "target", *(columns if item_fields.isdisjoint(columns) else ())}
    return [document] if fields & record_fields else lists[0]


def json_records(path: Path, text: str, columns: Collection[str], whole: bool) -> list[tuple[str, Any]]:
    """Return each record with its place in the file. With `whole`, no field beside a list is dropped."""
    values = list(_json_values(path, text))
    if len(values) == 1:
        return [
            (f"{path}, item {n}", record) for n, record in enumerate(_unwrap(values[0][1], columns, whole), 1)
        ]
    return [(f"{path}, line {line}", value) for line, value in values]
