"""The type of a table's row, and the functions that normalise column names and labels."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

Aliases = Mapping[str, str]
"""Other names that a column may have, each with the name it stands for."""

_SPACES = str.maketrans("\xa0\u202f\0", "   ")


def tidy(text: str) -> str:
    """Strip a text, and replace no-break spaces with plain ones, since a tokenizer tells them apart."""
    return text.translate(_SPACES).strip()


def keyword(text: str) -> str:
    """Normalise a label, so that its case, its characters' width and a final full stop make no difference."""
    return unicodedata.normalize("NFKC", text).casefold().strip().removesuffix(".")


@dataclass(frozen=True)
class Row:
    """One row of a user's table."""

    where: str
    """Its place, such as `pairs.csv, row 7`. Rows are counted as a spreadsheet counts them."""
    cells: dict[str, Any]
    """Its values by column name. The names are in lower case, with underscores."""
    headers: dict[str, str] = field(default_factory=dict)
    """Each column's name as it was typed."""

    def error(self, cause: str) -> ValueError:
        return ValueError(f"{self.where}: {cause}")

    def get(self, column: str) -> str:
        """Return a cell as stripped text, or "" if the cell is missing."""
        value = self.cells.get(column)
        if isinstance(value, list | dict):
            raise self.error(f"'{column}' holds several values where one text is expected")
        if isinstance(value, float) and value.is_integer():
            value = int(value)  # pandas writes 1.0 in a column of whole numbers that has a gap.
        try:
            text = value.decode() if isinstance(value, bytes) else str(value).encode().decode()
        except UnicodeError:
            raise self.error(f"'{column}' is not valid Unicode; write it again or delete the row") from None
        return "" if value is None or value != value else tidy(text)  # Only NaN differs from itself.

    def __getitem__(self, column: str) -> str:
        """Return a cell as stripped text, and raise an error that names the row if it is empty."""
        if value := self.get(column):
            return value
        raise self.error(f"'{column}' is empty or missing; fill it in or delete the row")


def column_name(header: object) -> str:
    """Normalise a header, so that "Full Name" becomes "full_name"."""
    return re.sub(r"[\W_]+", "_", keyword(str(header))).strip("_")


def column_names(headers: Iterable[object], aliases: Aliases) -> list[str]:
    """Normalise headers. An alias is replaced only if the name that it stands for is absent."""
    names = [column_name(header) for header in headers]
    for alias, name in aliases.items():
        if alias in names and name not in names:
            names[names.index(alias)] = name
    return names


def make_row(record: object, where: str, aliases: Aliases | None = None) -> Row:
    """Make a row from a record with named fields, such as a JSON object."""
    if not isinstance(record, dict):
        raise ValueError(f"{where}: expected an object with named fields, found {str(record)[:40]!r}")
    names = column_names(record, aliases or {})
    cells = dict(zip(names, record.values(), strict=True))
    if len(cells) < len(names):
        # Fields such as `id` and `_id` share a name. That is an error only if the column is read.
        for name, value in zip(names, record.values(), strict=True):
            if value is not None and value != cells[name]:
                cells[name] = value if cells[name] is None else [cells[name], value]
    return Row(where, cells, dict(zip(names, map(str, record), strict=True)))
