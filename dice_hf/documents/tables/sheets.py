"""The cells of an XLSX workbook, as a spreadsheet shows them."""

import io
import re
import warnings
import zipfile
from datetime import datetime
from decimal import ROUND_HALF_UP, Decimal, localcontext
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import iterparse

from dice_hf.documents.tables.grids import Grid
from dice_hf.utils.decoding import MAX_BYTES, check_size
from dice_hf.utils.extras import needs_extra

_FORMAT_PART = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|([0#?][0#?,.]*)|(.)')
_YES = ("1", "true")


class Sheet(NamedTuple):
    name: str
    grid: Grid
    unsaved: list[str]
    """Words that name its formulas which have no saved value, if it has any."""
    hidden_rows: int


def _number(value: float, number_format: str) -> str:
    """Write a number with its format's decimals, zeros, separators, percent sign and currency."""
    sections = number_format.split(";")
    has_own_sign = value < 0 and len(sections) > 1
    parts = _FORMAT_PART.findall(sections[has_own_sign])
    patterns, marks = [part[3] for part in parts if part[3]], "".join(part[4] for part in parts)
    if not patterns or re.search("[Ee/@]", marks) or patterns[-1].endswith(","):
        return f"{value:.15g}"
    whole, _, decimals = "".join(patterns).partition(".")
    with localcontext(rounding=ROUND_HALF_UP):
        size = abs(Decimal(f"{value:.15g}")) * 100 ** marks.count("%")
        digits, _, fraction = f"{size:{',' * (',' in whole)}.{len(decimals)}f}".partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    rest, shown = digits.zfill(whole.count("0")) + f".{fraction}" * bool(fraction), ""
    for part in reversed(parts):  # A telephone number's digits fill its groups from the right.
        if part[3]:
            patterns.pop()
            cut = max(len(rest) - len(part[3]), 0) if patterns else 0
            rest, shown = rest[:cut], rest[cut:] + shown
        else:
            shown = "".join(part) + shown
    return "-" * (value < 0 and not has_own_sign) + shown.strip()


def _shown(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, datetime):
        # Dates are written in the one order that no country misreads.
        codes = "".join(part[4] for part in _FORMAT_PART.findall(cell.number_format.lower()))
        if "y" in codes and not re.search("[dh]", codes):
            return f"{value:%Y-%m}" if "m" in codes else f"{value:%Y}"
        return str(value).removesuffix(" 00:00:00") if "h" in codes else str(value.date())
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number(value, cell.number_format)
    return "" if value is None else unescape(str(value)).replace("\r\n", "\n").replace("\r", "\n")


def _survey(sheet: Any) -> tuple[set[int], set[int], list[str]]:
    """Return the hidden rows, the hidden columns and the unsaved formulas, which streaming passes over."""
    rows, columns, unsaved, row = set[int](), set[int](), list[str](), 0
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            name, is_hidden = element.tag.rpartition("}")[2], element.get("hidden") in _YES
            if name == "col" and is_hidden:
                columns.update(range(int(element.get("min", 1)), min(int(element.get("max", 0)), 2**14) + 1))
            elif name == "c" and len(element) and element[0].tag.endswith("}f") and element.get("t") != "str":
                unsaved += [] if element.findtext("{*}v") else [element.get("r", "a cell")]
            elif name == "row":
                row = int(element.get("r", row + 1))
                rows.update([row] * is_hidden)
                element.clear()
    return rows, columns, unsaved


def _sheet(sheet: Any, only_visible: bool) -> Sheet:
    sheet.reset_dimensions()  # Some programs save a wrong size.
    rows, columns, unsaved = _survey(sheet) if only_visible else (set(), set(), [])
    grid, size = [], 0
    for number, row in enumerate(sheet.rows, 1):
        if (size := size + len(row) + 1) > MAX_BYTES // 16:
            raise ValueError(f"the sheet {sheet.title} has more than {MAX_BYTES // 16:,} cells")
        grid.append(
            [_shown(cell) for n, cell in enumerate(row, 1) if n not in columns and number not in rows]
        )
    width = max(map(len, grid), default=0)
    if len(grid) * width <= MAX_BYTES // 16:  # Rows are as long as one another, as in a CSV file.
        grid = [cells and cells + [""] * (width - len(cells)) for cells in grid]
    places = ", ".join(unsaved[:3]) + f" and {len(unsaved) - 3} more" * (len(unsaved) > 3)
    note = f"formulas with no saved value, in the sheet {sheet.title} at {places}; open and save the file"
    return Sheet(sheet.title, grid, [note] * bool(unsaved), len(rows))


def read_sheets(path: Path, data: bytes, *, only_visible: bool = False) -> list[Sheet]:
    """Return each visible sheet. With `only_visible`, hidden columns go and hidden rows are empty."""
    with needs_extra("documents"):
        import openpyxl

    try:
        check_size(path, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        with warnings.catch_warnings(action="ignore"):  # Of styles and extensions that it does not keep.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            return [
                _sheet(sheet, only_visible) for sheet in book.worksheets if sheet.sheet_state == "visible"
            ]
    except Exception as error:  # The errors of zip, XML and openpyxl share no base class.
        raise ValueError(
            f"{path} is an archive that cannot be read as a workbook ({error}); unpack it, or save it as CSV"
        ) from error
