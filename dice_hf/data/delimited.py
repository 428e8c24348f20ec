"""The rows of CSV, TSV and Markdown tables."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from dice_hf.data.decoding import MAX_BYTES
from dice_hf.data.headers import ONE_COLUMN, Header
from dice_hf.data.rows import Aliases, Row, column_names

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_MARKDOWN_RULE = re.compile(r"(?=.*\|)(?=.*-)[-:|\s]+")
_QUOTE = "put the whole cell in quotes and double the quotes inside it"


def _is_rule(cells: list[str]) -> bool:
    """A lone dash may be data."""
    line = "".join(cells)
    return not line.strip("-=:+| ") and any("--" in cell or "==" in cell for cell in cells)


def _as_typed(path: Path, text: str, header: Header, broken: int) -> list[list[str]]:
    """Where nothing is quoted, quotation marks are text."""
    lines = [line.split(header.delimiter) for line in text.split("\n")]
    edge = re.escape(header.delimiter)
    quoted = re.findall(f'(?:^|{edge})"((?:[^"]|"")*+)"(?={edge}|$)', text, re.MULTILINE)
    # What a program that writes CSV puts in quotes.
    needs_quotes = '"\n' + header.delimiter.replace(ONE_COLUMN, ",")
    if lines[header.number - 1][0].startswith('"') or any(set(cell) & set(needs_quotes) for cell in quoted):
        raise ValueError(
            f"{path}, row {broken}: a quotation mark is text here, but quotes a cell in another row; {_QUOTE}"
        )
    return lines


def _check_unmerged(path: Path, number: int, cells: list[str], typed: list[str], header: Header) -> None:
    """Text rarely holds a tab or a bar. One between quotation marks may well be a delimiter."""
    if header.delimiter in "\t|" and any(header.delimiter in cell for cell in cells):
        width = len(header.sample[header.number - 1])
        if all(0 < line.count(header.delimiter) < width for line in typed if line.strip()):
            raise ValueError(
                f"{path}, row {number}: the quotation marks could be text, or could join several cells; "
                f"{_QUOTE}, or save the table as CSV"
            )


def _split(path: Path, text: str, header: Header) -> list[list[str]]:
    delimiter, typed = header.delimiter, text.split("\n")
    if delimiter == "|" and _MARKDOWN_RULE.fullmatch("".join(typed[header.number : header.number + 1])):
        typed[header.number] = ""
        # Markdown has no quoting, and a row's outer bars are optional.
        rows = (re.split(r"(?<!\\)\|", line.strip().removeprefix("|")) for line in typed)
        return [[cell.replace("\\|", "|").strip() for cell in cells] for cells in rows]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    lines: list[list[str]] = []
    start = 0
    try:
        for cells in reader:
            lines.append(cells)
            _check_unmerged(path, len(lines), cells, typed[start : reader.line_num], header)
            start = reader.line_num
    except csv.Error:
        if delimiter in ("\t", ONE_COLUMN):
            return _as_typed(path, text, header, len(lines) + 1)
        # Spaces that align columns may follow a closing quote.
        trimmed = re.sub(f'(?<!")" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.MULTILINE)
        if trimmed != text:
            return _split(path, trimmed, header)
        raise ValueError(
            f"{path}, row {len(lines) + 1}: a quotation mark is not closed, or text follows it; {_QUOTE}"
        ) from None
    return lines


def _names(where: str, cells: list[str], aliases: Aliases) -> list[str]:
    names = column_names(cells, aliases)
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise ValueError(f"{where}: two columns are called '{name}'; rename one")
    return names


def _is_header(where: str, cells: list[str], first: list[str], names: set[str], aliases: Aliases) -> bool:
    """Whether a second table was pasted below the first, perhaps with its columns in another order."""
    if len(names) == 1:
        return "".join(cells).strip().casefold() == "".join(first).strip().casefold()
    found = set(column_names(cells, aliases)) - {""}
    if len(found & names) < 2:
        return False
    if found >= names:
        return True
    # An alias, such as "word" or "class", may well be data.
    if len(names.intersection(column_names(cells, {}))) >= max(2, len(names) / 2):
        raise ValueError(f"{where}: this could be the header of another table; keep one table in a file")
    return False


def _width(names: list[str], rows: Iterable[list[str]]) -> int:
    """Up to the last named column, or an unnamed one after it that numbers the rows."""
    width = max(place for place, name in enumerate(names, 1) if name)
    numbered = width < len(names) and all(
        "".join(cells[width : width + 1]).strip().isdecimal() for cells in rows
    )
    return width + numbered


def delimited_rows(path: Path, text: str, header: Header, aliases: Aliases) -> list[Row]:
    """A cell that its row is too short to reach is None."""
    lines = _split(path, text, header)
    first = lines[header.number - 1]
    tables: list[tuple[list[str], dict[int, list[str]]]] = []
    for number, cells in enumerate(lines[header.number - 1 :], header.number):
        where = f"{path}, row {number}"
        if not tables or _is_header(where, cells, first, header.names, aliases):
            tables.append((_names(where, cells, aliases), {}))
        elif "".join(cells).strip() and not (
            (header.delimiter == "|" or not tables[-1][1]) and _is_rule(cells)
        ):
            tables[-1][1][number] = cells
    rows = []
    for names, body in tables:
        width, absent = _width(names, body.values()), dict.fromkeys(filter(None, names))
        for number, cells in body.items():
            where = f"{path}, row {number}"
            if "".join(cells[width:]).strip():
                raise ValueError(
                    f"{where}: {len(cells)} cells under {len(absent)} named columns; "
                    f"put text that holds {header.delimiter!r} in quotes, or name the extra column"
                )
            named = {name: _unescape(cell) for name, cell in zip(names, cells, strict=False) if name}
            rows.append(Row(where, absent | named))
    return rows


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def format_csv(rows: Iterable[Sequence[str]]) -> str:
    """CSV that a spreadsheet opens as text: a would-be formula gets an apostrophe, which reading removes."""
    out = io.StringIO()
    # Quoting every cell keeps it whole in a spreadsheet that splits on semicolons.
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerows([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows)
    return "\ufeff" + out.getvalue()
