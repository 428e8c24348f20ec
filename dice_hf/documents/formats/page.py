"""Puts the pieces of a PDF page in reading order.

The order in which a page was drawn is kept, since it has a resume's columns one after the other. Only what
was entered into a form moves, to the label beside or above it.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from dice_hf.documents.formats.layout import BOXES, box, table_text

_MOST_PIECES = 1500
"""Pieces are compared in pairs, so a page with more lines or drawings than this is taken for no form."""
_TICK = re.compile(r" ?[xX48lnH✓✔✕✖✗✘●•■\uf0fc\uf0fb]")
_LABEL = re.compile(r"([:?]|_{3}|\.{4})\W*$")
_BULLET = re.compile(r" ?[•◦▪‣·.\ue000-\uf8ff]")
_BLANK = re.compile(r"_{3,}|\.{4,}")


class Piece(NamedTuple):
    """A word, an entry or a drawing. A word's text starts with a space if one comes before it."""

    text: str
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def is_level_with(self, other: "Piece") -> bool:
        overlap = min(self.bottom, other.bottom) - max(self.top, other.top)
        return overlap > min(self.height, other.height) / 2

    def holds(self, other: "Piece") -> bool:
        x, y = other.left + other.width / 2, other.top + other.height / 2
        return self.left < x < self.right and self.top < y < self.bottom


Line = list[Piece]


def with_drawn_boxes(words: Line, drawings: Line, entries: Line) -> tuple[Line, Line]:
    """Return the words and the entries, with an entry for each box that is drawn and none for its tick.

    `drawings` are the small ones, with an "x" for text if they have a slanting stroke.
    Squares and circles are also drawn as bullets, so they count only on a page where one has been ticked.
    """
    small = [one for one in drawings if not one.text][:_MOST_PIECES]
    marks = [one for one in words + entries + drawings if _TICK.fullmatch(one.text)][:_MOST_PIECES]
    fields = [one for one in entries if one.text in BOXES]
    squares: Line = []
    for one in sorted(small, key=lambda one: -one.width):
        if (
            one.width > 6
            and abs(one.width - one.height) < 1.5
            and not any(s.holds(one) for s in squares + fields)
        ):
            squares.append(one)
    ticks = [
        [one for one in marks if square.holds(one)]
        + [one for one in small if square.holds(one) and one.width < square.width - 2.5]
        for square in squares
    ]
    if all(ticks) or not any(ticks):
        return words, entries
    used = {one for own in ticks for one in own}
    boxes = [square._replace(text=box(own)) for square, own in zip(squares, ticks, strict=True)]
    return [one for one in words if one not in used], [one for one in entries if one not in used] + boxes


def _lines(words: Line) -> list[Line]:
    lines: list[Line] = []
    for word in words:
        last = lines[-1][-1] if lines else None
        # A word with no space before it goes on, and so does a script that runs from right to left.
        if (
            last
            and word.is_level_with(last)
            and (word.right > last.left - last.height or word.text[0] != " ")
        ):
            lines[-1].append(word)
        else:
            lines.append([word])
    return lines


def _whole(line: Line) -> Piece:
    texts, lefts, tops, rights, bottoms = zip(*line, strict=True)
    return Piece("".join(texts).strip(), min(lefts), min(tops), max(rights), max(bottoms))


def _cells(line: Line) -> Iterator[Line]:
    """Cut a line where its words stand far apart, except after a bullet."""
    wide = 1.2 * median(word.height for word in line)
    pairs = enumerate(pairwise(line), 1)
    gaps = [n for n, (a, b) in pairs if b.left - a.right > wide and not _BULLET.fullmatch(a.text)]
    return (line[start:end] for start, end in pairwise([0, *gaps, len(line)]))


def _beside(entry: Piece, outlines: Sequence[Piece]) -> int | None:
    """Return the number of the nearest line that is level with an entry, and that starts before a value."""
    head = entry._replace(bottom=min(entry.bottom, entry.top + 24))
    level = [n for n, one in enumerate(outlines) if one.is_level_with(head)]
    level = [n for n in level if outlines[n].left < entry.left + (40 if entry.text in BOXES else 0)]
    return min(
        level,
        key=lambda n: (
            max(entry.left - outlines[n].right, outlines[n].left - entry.right, 0),
            abs(outlines[n].top - entry.top),
        ),
        default=None,
    )


def _above(entry: Piece, outlines: Sequence[Piece]) -> int | None:
    """Return the number of the nearest line that is straight above an entry."""
    over = [n for n, one in enumerate(outlines) if one.top < entry.top - 2 and one.bottom < entry.bottom]
    over = [n for n in over if outlines[n].left < entry.right and entry.left < outlines[n].right + 5]
    return max(over, key=lambda n: outlines[n].bottom, default=None)


def _label_above(entry: Piece, outlines: Sequence[Piece]) -> int | None:
    number = _above(entry, outlines)
    is_near = number is not None and entry.top - outlines[number].bottom < outlines[number].height
    return number if is_near and abs(entry.left - outlines[number or 0].left) < 15 else None


def _is_filled_in(values: Line, earlier: Sequence[Piece]) -> bool:
    """Whether lines that were drawn after the page had gone past them are answers, and no second column."""
    places = [n if (n := _beside(one, earlier)) is not None else _label_above(one, earlier) for one in values]
    labels = [earlier[n].text for n in places if n is not None]
    if sum(bool(_LABEL.search(label) or _BLANK.search(label)) for label in labels) > len(values) / 2:
        return True
    is_short = (
        labels
        and max(median(len(text.split()) for text in texts) for texts in (labels, [v.text for v in values]))
        <= 3
    )
    # The lines of a column follow one another closely, and a form's fields do not.
    is_close = [b.top - a.bottom < a.height / 3 for a, b in pairwise(values) if not a.is_level_with(b)]
    return bool(is_short) and len(labels) >= 0.8 * len(values) and sum(is_close) <= len(is_close) / 4


def _flattened(lines: list[Line]) -> tuple[list[Line], Line]:
    """Take out the answers of a form whose fields have become part of the page."""
    outlines = list(map(_whole, lines))
    jumps = [n for n, (a, b) in enumerate(pairwise(outlines), 1) if b.top < a.top + a.height / 2]
    kept, earlier, entries = list[Line](), Line(), Line()
    for start, end in pairwise([0, *jumps, len(lines)]):
        values = [_whole(cell) for line in lines[start:end] for cell in _cells(line)]
        if earlier and _is_filled_in(values, earlier):
            entries += values
        else:
            kept += lines[start:end]
            earlier += [_whole(cell) for line in lines[start:end] for cell in _cells(line)]
    return kept, entries


def _filled(lines: list[Line], entries: Line) -> list[Line]:
    """Put each entry into the line of its label, or on a line of its own where it has none."""
    cells = [(n, _whole(cell)) for n, line in enumerate(lines) for cell in _cells(line)]
    outlines = [outline for _, outline in cells]
    added: dict[int, Line] = {}
    below: dict[int, list[Line]] = {}
    for entry in sorted(entries, key=lambda one: (one.top, one.left)):
        beside, above = _beside(entry, outlines), _label_above(entry, outlines)
        is_tick = entry.text in BOXES
        if above is not None and not is_tick and (beside is None or not _LABEL.search(outlines[beside].text)):
            label = outlines[above]
            entry, beside = entry._replace(left=label.right, right=label.right), above
        if beside is None:
            upper = [n for n, outline in cells if outline.top < entry.top]
            over = _above(entry, outlines)
            below.setdefault(max(upper, default=-1) if over is None else cells[over][0], []).append([entry])
        else:
            is_asked = is_tick or re.search(rf"[:?{BOXES}]|_{{3}}", outlines[beside].text)
            text = f"\0{'' if is_asked else ':'} {entry.text}" + " " * is_tick
            added.setdefault(cells[beside][0], []).append(entry._replace(text=text))
    filled = below.get(-1, [])
    for n, line in enumerate(lines):
        filled += [_joined(line + added[n]) if n in added else line, *below.get(n, [])]
    return filled


def _joined(line: Line) -> Line:
    """Return a line with entries as one piece, in which each field has a line of its own."""
    text, is_done, last = "", False, line[0]
    for piece in sorted(line, key=lambda one: one.left):
        is_entry, shown = piece.text[0] == "\0", piece.text.lstrip("\0")
        # A label that stands far from the next one was left blank.
        is_done |= not is_entry and last.text[0] != "\0" and piece.left - last.right > 4 * piece.height
        last = piece
        if not is_entry and not (shown := _BLANK.sub("", shown)).strip():
            continue
        is_value = is_entry and shown.strip() not in BOXES
        if is_done and is_entry:
            shown = shown.removeprefix(":")
        text += f"\n{shown.lstrip()}" if is_done and not is_entry else shown
        is_done = is_value
    return [_whole(line)._replace(text=re.sub(" +", " ", text))]


def _is_prose(column: Sequence[str]) -> bool:
    is_long = median(len(text.split()) for text in column) > 3
    return is_long and sum(bool(_LABEL.search(text)) or text[0] in BOXES for text in column) < len(column) / 2


def page_text(words: Line, entries: Line) -> str:
    """Return the text of a page, given its words in the order of drawing, and what its fields hold."""
    lines = _lines(words)
    if len(lines) + len(entries) <= _MOST_PIECES:
        lines, flattened = _flattened(lines)
        lines = _filled(lines, entries + flattened)
    else:
        lines += [[entry] for entry in entries]
    rows = [[_whole(cell).text for cell in _cells(line)] for line in lines]
    blocks = []
    for width, same in groupby(rows, len):
        block = list(same)
        if width == 2 and len(block) > 3 and all(map(_is_prose, zip(*block, strict=True))):
            blocks += [row[side] for side in (0, 1) for row in block]  # Two columns, drawn line by line.
        elif width > 1 and len(block) > 1 and all(row[0][:1].isalnum() for row in block):
            blocks.append(table_text(block))
        else:
            blocks += [
                re.sub(rf"(?<=[:?{BOXES}]) \|| \|(?= [{BOXES}])", "", " | ".join(row)) for row in block
            ]
    return "\n".join(blocks)
