"""Reads the cells of an XLSX workbook as a spreadsheet shows them."""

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
"""One part of a number format: quoted text, an escaped character, a currency, digits, or any other mark."""
_YES = ("1", "true")
_MAX_CELLS = MAX_BYTES // 16


class Sheet(NamedTuple):
    """One visible sheet of a workbook."""

    name: str
    grid: Grid
    left_out: list[str]
    """A note on the formulas that have no saved value, if there are any."""
    hidden_rows: int


def _format_number(value: float, number_format: str) -> str:
    """Write a number with its format's decimals, zeros, separators, percent sign and currency."""
    sections = number_format.split(";")
    # A second section is the format of negative numbers, with their sign or brackets.
    has_own_sign = value < 0 and len(sections) > 1
    parts = _FORMAT_PART.findall(sections[has_own_sign])
    patterns, marks = [part[3] for part in parts if part[3]], "".join(part[4] for part in parts)
    if not patterns or re.search("[Ee/@]", marks) or patterns[-1].endswith(","):
        return f"{value:.15g}"  # General, scientific, fractions and thousands are written as plain numbers.
    whole, _, decimals = "".join(patterns).partition(".")
    with localcontext(rounding=ROUND_HALF_UP):
        size = abs(Decimal(f"{value:.15g}")) * 100 ** marks.count("%")
        separator = "," if "," in whole else ""
        digits, _, fraction = f"{size:{separator}.{len(decimals)}f}".partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    rest, shown = digits.zfill(whole.count("0")) + (f".{fraction}" if fraction else ""), ""
    for part in reversed(parts):  # A telephone number's digits fill its groups from the right.
        if part[3]:
            patterns.pop()
            cut = max(len(rest) - len(part[3]), 0) if patterns else 0
            rest, shown = rest[:cut], rest[cut:] + shown
        else:
            shown = "".join(part) + shown
    sign = "-" if value < 0 and not has_own_sign else ""
    return sign + shown.strip()


def _cell_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, datetime):
        # Dates are written in the one order that no country misreads.
        codes = "".join(part[4] for part in _FORMAT_PART.findall(cell.number_format.lower()))
        if "y" in codes and not re.search("[dh]", codes):
            return f"{value:%Y-%m}" if "m" in codes else f"{value:%Y}"
        return str(value).removesuffix(" 00:00:00") if "h" in codes else str(value.date())
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _format_number(value, cell.number_format)
    return "" if value is None else unescape(str(value)).replace("\r\n", "\n").replace("\r", "\n")


def _scan_xml(sheet: Any) -> tuple[set[int], set[int], list[str]]:
    """Return the hidden rows, the hidden columns and the unsaved formulas, which openpyxl's stream omits."""
    rows, columns, unsaved, row = set[int](), set[int](), list[str](), 0
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            name, is_hidden = element.tag.rpartition("}")[2], element.get("hidden") in _YES
            if name == "col" and is_hidden:
                columns.update(range(int(element.get("min", 1)), min(int(element.get("max", 0)), 2**14) + 1))
            elif name == "c" and len(element) and element[0].tag.endswith("}f") and element.get("t") != "str":
                if not element.findtext("{*}v"):
                    unsaved.append(element.get("r", "a cell"))
            elif name == "row":
                row = int(element.get("r", row + 1))
                if is_hidden:
                    rows.add(row)
                element.clear()
    return rows, columns, unsaved


def _read_sheet(sheet: Any, only_visible: bool) -> Sheet:
    sheet.reset_dimensions()  # Some programs save a wrong size.
    rows, columns, unsaved = _scan_xml(sheet) if only_visible else (set(), set(), [])
    grid, size = [], 0
    for number, row in enumerate(sheet.rows, 1):
        if (size := size + len(row) + 1) > _MAX_CELLS:
            raise ValueError(f"the sheet {sheet.title} has more than {_MAX_CELLS:,} cells")
        grid.append(
            [_cell_text(cell) for n, cell in enumerate(row, 1) if n not in columns and number not in rows]
        )
    width = max(map(len, grid), default=0)
    if len(grid) * width <= _MAX_CELLS:  # Pad the rows to one length, as CSV does.
        grid = [cells and cells + [""] * (width - len(cells)) for cells in grid]
    places = ", ".join(unsaved[:3]) + (f" and {len(unsaved) - 3} more" if len(unsaved) > 3 else "")
    note = f"formulas with no saved value, in the sheet {sheet.title} at {places}; open and save the file"
    return Sheet(sheet.title, grid, [note] if unsaved else [], len(rows))


def read_sheets(path: Path, data: bytes, *, only_visible: bool = False) -> list[Sheet]:
    """Return each visible sheet. `only_visible` drops hidden columns, and empties hidden rows."""
    with needs_extra("documents"):
        import openpyxl

    try:
        check_size(path, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        with warnings.catch_warnings(action="ignore"):  # It warns of styles that it does not keep.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            return [
                _read_sheet(sheet, only_visible)
                for sheet in book.worksheets
                if sheet.sheet_state == "visible"
            ]
    except Exception as error:  # The errors of zip, XML and openpyxl share no base class.
        raise ValueError(
            f"{path} is an archive that cannot be read as a workbook ({error}); unpack it, or save it as CSV"
        ) from error
