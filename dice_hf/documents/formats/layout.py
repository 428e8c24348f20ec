"""Writes tick boxes and tables the same way for all formats, so that each value stands beside its label."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import zip_longest

BOXES = "☐☒"
# Word and PDF files store the boxes of the Wingdings font as private-use characters.
_PLAIN_CHARACTERS = str.maketrans(
    dict.fromkeys("☑🗹🗷🗵⌧⊠⮽\uf0fe\uf0fd\uf078", "☒")
    | dict.fromkeys("🞎🞏🗆\uf0a8\uf06f", "☐")
    | {"\uf0fc": "✓", "\u2011": "-", "\xad": ""}
)
_SYMBOL_BULLET = re.compile(r"^ *[\ue000-\uf8ff](?=\s)", re.MULTILINE)
_NEEDS_ONE_SPACE = re.compile(r"(?<=[:☐☒•])[ \t\xa0\u2002]+|(?<=[☐☒])(?=\w)|(?<=[\w:])(?=[☐☒])")
_BLANK_LINES_BETWEEN_BOXES = re.compile(r"^((?:- )?[☐☒].*\n)\n+(?=(?:- )?[☐☒])", re.MULTILINE)
_LONGEST_LABEL = 200


def box(is_ticked: object) -> str:
    return "☒" if is_ticked else "☐"


def normalise(text: str) -> str:
    """Return the text with plain ticks, bullets and hyphens, and one space after each label and box."""
    text = _SYMBOL_BULLET.sub("•", text.translate(_PLAIN_CHARACTERS))
    text = _NEEDS_ONE_SPACE.sub(" ", text)
    text = "\n".join(line.strip() if _has_box(line) else line.rstrip() for line in text.split("\n"))
    text = _BLANK_LINES_BETWEEN_BOXES.sub(r"\1", text)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _has_box(cell: str) -> bool:
    return any(mark in cell for mark in BOXES)


def _is_label(cell: str) -> bool:
    return len(cell) <= _LONGEST_LABEL and "\n" not in cell and ": " not in cell and not _has_box(cell)


def labelled(label: str, value: str) -> str:
    """Return `Label: value`. A value with several lines of tick boxes starts on a new line."""
    colon = "" if label.endswith((":", "?")) else ":"
    separator = "\n" if "\n" in value and _has_box(value) else " "
    return label + colon + separator + value


def _form_lines(cells: Sequence[str]) -> Iterator[str]:
    """Yield a `Label: value` line for each field in a table's row. Other cells are yielded as they are."""
    filled = [cell for cell in cells if cell]
    alternates = len(filled) == 2 or (len(cells) % 2 == 0 and all(map(_is_label, cells[::2])))
    # Where several labels and values alternate, an empty cell is a value, and must keep its place.
    rest = deque(cells if alternates and len(filled) > 2 else filled)
    while rest:
        line = rest.popleft()
        if rest and line and _is_label(line) and not line.startswith(("- ", "•")):
            if alternates or line.endswith((":", "?")) or _has_box(rest[0]):
                line = labelled(line, "" if rest[0].endswith(":") else rest.popleft())
            elif all(map(_is_label, filled)):
                while rest and not rest[0].endswith(":"):
                    line += f" | {rest.popleft()}"
        # The options of one question are often spread over several cells.
        while rest and _has_box(line) and ":" not in rest[0] and (_has_box(rest[0]) or line[-1] in BOXES):
            line += f" {rest.popleft()}"
        if line:
            yield line


def _may_have_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row may name the columns. Yes is the safer guess, as Markdown keeps the rows too."""
    first, values = rows[0], [row[-1] for row in rows[1:]]
    if not values or any(cell.endswith(":") or not _is_label(cell.replace("\n", "", 1)) for cell in first):
        return False
    if len(first) > 2:
        return True
    if any(row[0].endswith((":", "?")) or _has_box("".join(row)) or "\n" in "".join(row) for row in rows):
        return False
    # The values of one column repeat or are all numbers. The answers on a form all differ.
    return len(values) < 3 or len(set(values)) <= len(values) * 0.7 or all(map(str.isdigit, values))


def table_text(grid: Sequence[Sequence[str]], has_header: bool = False) -> str:
    """Write a table as Markdown, a form as `Label: value` lines, and a table used for layout cell by cell.

    `has_header` says that the file marks the first row as a header. Otherwise that is guessed.
    """
    columns = [[normalise(cell) for cell in column] for column in zip_longest(*grid, fillvalue="")]
    rows = [row for row in zip(*filter(any, columns), strict=True) if any(row)]
    # Leading rows with a single cell are titles.
    title_count = next((n for n, row in enumerate(rows) if sum(map(bool, row)) > 1), len(rows))
    lines, rows = ["".join(row) for row in rows[:title_count]], rows[title_count:]
    if rows and (has_header or _may_have_header(rows)):
        rows.insert(1, ("---",) * len(rows[0]))
        for row in rows:
            cells = [" ".join(cell.split()).replace("|", "¦") for cell in row]
            lines.append(f"| {' | '.join(cells)} |")
    else:
        lines += [line for row in rows for line in _form_lines(row)]
    return "\n".join(lines)
