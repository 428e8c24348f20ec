"""Writes ticks and tables in one way for all formats, so that each value stands beside its label."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress, zip_longest

BOXES = "☐☒"
# Word and PDF files hold Wingdings' boxes as characters of private use.
_TICKS = str.maketrans(
    dict.fromkeys("☑🗹🗷🗵⌧⊠⮽\uf0fe\uf0fd\uf078", "☒")
    | dict.fromkeys("🞎🞏🗆\uf0a8\uf06f", "☐")
    | {"\uf0fc": "✓", "\u2011": "-", "\xad": ""}
)
_SYMBOL_BULLET = re.compile(r"^ *[\ue000-\uf8ff](?=\s)", re.MULTILINE)
_LONGEST_LABEL = 200


def box(is_ticked: object) -> str:
    return BOXES[bool(is_ticked)]


def plain(text: str) -> str:
    """Return the text with plain ticks, bullets and hyphens, and one space after each label and box."""
    text = _SYMBOL_BULLET.sub("•", text.translate(_TICKS))
    text = re.sub(r"(?<=[:☐☒•])[ \t\xa0\u2002]+|(?<=[☐☒])(?=\w)|(?<=[\w:])(?=[☐☒])", " ", text)
    text = "\n".join(line.strip() if _has_box(line) else line.rstrip() for line in text.split("\n"))
    text = re.sub(r"^((?:- )?[☐☒].*\n)\n+(?=(?:- )?[☐☒])", r"\1", text, flags=re.MULTILINE)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _has_box(cell: str) -> bool:
    return any(mark in cell for mark in BOXES)


def _is_label(cell: str) -> bool:
    return len(cell) <= _LONGEST_LABEL and "\n" not in cell and ": " not in cell and not _has_box(cell)


def labelled(label: str, value: str) -> str:
    colon = "" if label.endswith((":", "?")) else ":"
    return label + colon + ("\n" if "\n" in value and _has_box(value) else " ") + value


def _form_row(cells: Sequence[str]) -> Iterator[str]:
    """Yield a line for each field of a row, and the lines of any other cell."""
    filled = [cell for cell in cells if cell]
    is_paired = len(filled) == 2 or (len(cells) % 2 == 0 and all(map(_is_label, cells[::2])))
    rest = list(reversed(cells if is_paired and len(filled) > 2 else filled))
    while rest:
        cell = rest.pop()
        if rest and cell and _is_label(cell) and not cell.startswith(("- ", "•")):
            if is_paired or cell.endswith((":", "?")) or _has_box(rest[-1]):
                cell = labelled(cell, "" if rest[-1].endswith(":") else rest.pop())
            elif all(map(_is_label, filled)):
                cell += "".join(f" | {rest.pop()}" for _ in range(len(rest)) if not rest[-1].endswith(":"))
        while rest and _has_box(cell) and ":" not in rest[-1] and (_has_box(rest[-1]) or cell[-1] in BOXES):
            cell += f" {rest.pop()}"
        if cell:
            yield cell


def _has_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row may name the columns. Markdown is the safer guess: it keeps both directions."""
    first, values = rows[0], [row[-1] for row in rows[1:]]
    if not values or any(cell.endswith(":") or not _is_label(cell.replace("\n", "", 1)) for cell in first):
        return False
    if len(first) > 2:
        return True
    if any(row[0].endswith((":", "?")) or _has_box("".join(row)) or "\n" in "".join(row) for row in rows):
        return False
    return len(values) < 3 or len(set(values)) <= len(values) * 0.7 or all(map(str.isdigit, values))


def table_text(grid: Sequence[Sequence[str]], is_headed: bool = False) -> str:
    """Write a table in Markdown, a form as `Label: value` lines, and a page's frame cell by cell.

    `is_headed` says that the file marks the first row as a header.
    """
    columns = [[plain(cell) for cell in column] for column in zip_longest(*grid, fillvalue="")]
    rows = [row for row in zip(*compress(columns, map(any, columns)), strict=True) if any(row)]
    titles = next((n for n, row in enumerate(rows) if sum(map(bool, row)) > 1), len(rows))
    lines, rows = ["".join(row) for row in rows[:titles]], rows[titles:]
    if rows and (is_headed or _has_header(rows)):
        rows.insert(1, ("---",) * len(rows[0]))
        cells = ([" ".join(cell.split()).replace("|", "¦") for cell in row] for row in rows)
        lines += [f"| {' | '.join(row)} |" for row in cells]
    else:
        lines += [line for row in rows for line in _form_row(row)]
    return "\n".join(lines)
