"""Reads a workbook as one document, with a table for each sheet."""

from pathlib import Path

from dice_hf.documents.formats.base import FileText, check_elements, xml_parts
from dice_hf.documents.formats.layout import table_text
from dice_hf.documents.tables.sheets import read_sheets


def read(data: bytes) -> FileText:
    xml_parts(data)  # This enforces a document's limits, which are tighter than a table's.
    sheets = read_sheets(Path("it"), data, only_visible=True)
    check_elements(sum(len(sheet.grid) * max(map(len, sheet.grid), default=0) for sheet in sheets))
    tables = {sheet.name: text for sheet in sheets if (text := table_text(sheet.grid))}
    texts = [f"# {name}\n\n{text}" if len(tables) > 1 else text for name, text in tables.items()]
    return FileText("\n\n".join(texts), tuple(part for sheet in sheets for part in sheet.left_out))
