"""Puts the words of a PDF page in reading order.

The order in which the page was drawn is kept, since that gives a resume's columns one after the other. Only
the answers on a form are moved, each to the label beside or above it.

All distances are in points, and `top` is less than `bottom`.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from dice_hf.documents.formats.layout import BOXES, box, table_text

_MAX_ITEMS = 1500
"""Items are compared in pairs, so a page with more lines or drawings than this is not treated as a form."""
_TICK = re.compile(r" ?[xX48lnH✓✔✕✖✗✘●•■\uf0fc\uf0fb]")
"""The digits and the other letters are ticks in the ZapfDingbats font."""
_LABEL_END = re.compile(r"([:?]|_{3}|\.{4})\W*$")
_BULLET = re.compile(r" ?[•◦▪‣·.\ue000-\uf8ff]")
_BLANK = re.compile(r"_{3,}|\.{4,}")
_ANSWER_MARK = "\0"
"""This starts the text of an answer while it is being merged into a line."""


class PageItem(NamedTuple):
    """A word, a form's answer or a drawing, with its bounding box.

    A word's text starts with a space if one comes before it.
    """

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

    def is_level_with(self, other: "PageItem") -> bool:
        overlap = min(self.bottom, other.bottom) - max(self.top, other.top)
        return overlap > min(self.height, other.height) / 2

    def contains_centre_of(self, other: "PageItem") -> bool:
        x, y = other.left + other.width / 2, other.top + other.height / 2
        return self.left < x < self.right and self.top < y < self.bottom


Items = list[PageItem]


def convert_drawn_boxes(words: Items, drawings: Items, answers: Items) -> tuple[Items, Items]:
    """Turn each drawn tick box into an answer, and return the words and the answers without the ticks.

    `drawings` are the small ones. Their text is "x" if they have a slanting stroke, and empty otherwise.
    Squares and circles are also drawn as bullets, so they count only on a page where some are ticked and
    some are not.
    """
    outlines = [item for item in drawings if not item.text][:_MAX_ITEMS]
    marks = [item for item in words + answers + drawings if _TICK.fullmatch(item.text)][:_MAX_ITEMS]
    real_boxes = [item for item in answers if item.text in BOXES]
    squares: Items = []
    for outline in sorted(outlines, key=lambda item: -item.width):
        is_square = outline.width > 6 and abs(outline.width - outline.height) < 1.5
        if is_square and not any(larger.contains_centre_of(outline) for larger in squares + real_boxes):
            squares.append(outline)
    ticks_by_square = [
        [mark for mark in marks if square.contains_centre_of(mark)]
        + [dot for dot in outlines if square.contains_centre_of(dot) and dot.width < square.width - 2.5]
        for square in squares
    ]
    if all(ticks_by_square) or not any(ticks_by_square):
        return words, answers
    used = {tick for ticks in ticks_by_square for tick in ticks}
    boxes = [square._replace(text=box(ticks)) for square, ticks in zip(squares, ticks_by_square, strict=True)]
    return [item for item in words if item not in used], [
        item for item in answers if item not in used
    ] + boxes


def _group_into_lines(words: Items) -> list[Items]:
    lines: list[Items] = []
    for word in words:
        last = lines[-1][-1] if lines else None
        # A step to the left starts a new line, unless it is small or has no space before it, as in Arabic.
        if (
            last
            and word.is_level_with(last)
            and (word.right > last.left - last.height or word.text[0] != " ")
        ):
            lines[-1].append(word)
        else:
            lines.append([word])
    return lines


def _merge(items: Items) -> PageItem:
    texts, lefts, tops, rights, bottoms = zip(*items, strict=True)
    return PageItem("".join(texts).strip(), min(lefts), min(tops), max(rights), max(bottoms))


def _cells(line: Items) -> Iterator[PageItem]:
    """Split a line where its words stand far apart, except after a bullet. Each part is one item."""
    wide = 1.2 * median(word.height for word in line)
    pairs = enumerate(pairwise(line), 1)
    gaps = [n for n, (a, b) in pairs if b.left - a.right > wide and not _BULLET.fullmatch(a.text)]
    return (_merge(line[start:end]) for start, end in pairwise([0, *gaps, len(line)]))


def _cell_beside(answer: PageItem, cells: Sequence[PageItem]) -> int | None:
    """Return the index of the nearest cell to the left of an answer. A tick box may also precede its cell."""
    first_line = answer._replace(bottom=min(answer.bottom, answer.top + 24))
    rightmost = answer.left + (40 if answer.text in BOXES else 0)

    def distance(n: int) -> tuple[float, float]:
        gap = max(answer.left - cells[n].right, cells[n].left - answer.right, 0)
        return gap, abs(cells[n].top - answer.top)

    level = [n for n, cell in enumerate(cells) if cell.is_level_with(first_line) and cell.left < rightmost]
    return min(level, key=distance, default=None)


def _cell_above(answer: PageItem, cells: Sequence[PageItem]) -> int | None:
    """Return the index of the nearest cell that is straight above an answer."""
    higher = [n for n, cell in enumerate(cells) if cell.top < answer.top - 2 and cell.bottom < answer.bottom]
    overlapping = [n for n in higher if cells[n].left < answer.right and answer.left < cells[n].right + 5]
    return max(overlapping, key=lambda n: cells[n].bottom, default=None)


def _label_above(answer: PageItem, cells: Sequence[PageItem]) -> int | None:
    """Return the index of the cell above an answer, if it is close and aligned enough to be its label."""
    index = _cell_above(answer, cells)
    if index is None:
        return None
    label = cells[index]
    return index if answer.top - label.bottom < label.height and abs(answer.left - label.left) < 15 else None


def _median_words(texts: Sequence[str]) -> float:
    return median(len(text.split()) for text in texts)


def _are_answers(candidates: Items, earlier: Items) -> bool:
    """Whether cells that were drawn higher up than the `earlier` ones are answers, or a second column."""
    labels = []
    for candidate in candidates:
        index = _cell_beside(candidate, earlier)
        index = _label_above(candidate, earlier) if index is None else index
        if index is not None:
            labels.append(earlier[index].text)
    if sum(bool(_LABEL_END.search(label) or _BLANK.search(label)) for label in labels) > len(candidates) / 2:
        return True
    if len(labels) < 0.8 * len(candidates):
        return False
    are_short = max(_median_words(labels), _median_words([item.text for item in candidates])) <= 3
    # The lines of a column follow one another closely, and a form's fields do not.
    is_close = [b.top - a.bottom < a.height / 3 for a, b in pairwise(candidates) if not a.is_level_with(b)]
    return are_short and sum(is_close) <= len(is_close) / 4


def _extract_flattened_answers(lines: list[Items]) -> tuple[list[Items], Items]:
    """Return the lines without the answers of a flattened form, and those answers.

    Flattening turns fields into ordinary text that is drawn last, so the drawing jumps back up the page.
    """
    merged = map(_merge, lines)
    jumps = [n for n, (a, b) in enumerate(pairwise(merged), 1) if b.top < a.top + a.height / 2]
    kept_lines, kept_cells, answers = list[Items](), Items(), Items()
    for start, end in pairwise([0, *jumps, len(lines)]):
        cells = [cell for line in lines[start:end] for cell in _cells(line)]
        if kept_cells and _are_answers(cells, kept_cells):
            answers += cells
        else:
            kept_lines += lines[start:end]
            kept_cells += cells
    return kept_lines, answers


def _insert_answers(lines: list[Items], answers: Items) -> list[Items]:
    """Put each answer into the line of its label, or on a line of its own if it has no label."""
    located = [(number, cell) for number, line in enumerate(lines) for cell in _cells(line)]
    line_of, cells = [number for number, _ in located], [cell for _, cell in located]
    in_line: dict[int, Items] = {}
    after_line: dict[int, list[Items]] = {}
    for answer in sorted(answers, key=lambda item: (item.top, item.left)):
        label, above = _cell_beside(answer, cells), _label_above(answer, cells)
        is_box = answer.text in BOXES
        if above is not None and not is_box and (label is None or not _LABEL_END.search(cells[label].text)):
            label = above
            answer = answer._replace(left=cells[label].right, right=cells[label].right)
        if label is None:
            nearest = _cell_above(answer, cells)
            last_higher = max((number for number, cell in located if cell.top < answer.top), default=-1)
            after_line.setdefault(last_higher if nearest is None else line_of[nearest], []).append([answer])
            continue
        needs_colon = not (is_box or re.search(rf"[:?{BOXES}]|_{{3}}", cells[label].text))
        text = f"{_ANSWER_MARK}{':' if needs_colon else ''} {answer.text}{' ' if is_box else ''}"
        in_line.setdefault(line_of[label], []).append(answer._replace(text=text))
    result = after_line.get(-1, [])
    for number, line in enumerate(lines):
        result.append([_merge_fields(line + in_line[number])] if number in in_line else line)
        result += after_line.get(number, [])
    return result


def _merge_fields(line: Items) -> PageItem:
    """Merge a line of labels and answers into one item, whose text has a line for each field."""
    text, field_has_ended, previous = "", False, line[0]
    for item in sorted(line, key=lambda item: item.left):
        is_answer, shown = item.text.startswith(_ANSWER_MARK), item.text.lstrip(_ANSWER_MARK)
        # A label that stands far from the next one was left blank.
        are_labels = not is_answer and not previous.text.startswith(_ANSWER_MARK)
        field_has_ended |= are_labels and item.left - previous.right > 4 * item.height
        previous = item
        if is_answer:
            text += shown.removeprefix(":") if field_has_ended else shown
            field_has_ended = shown.strip() not in BOXES
        elif (shown := _BLANK.sub("", shown)).strip():
            text += f"\n{shown.lstrip()}" if field_has_ended else shown
            field_has_ended = False
    return _merge(line)._replace(text=re.sub(" +", " ", text))


def _is_prose(column: Sequence[str]) -> bool:
    form_lines = sum(bool(_LABEL_END.search(text)) or text[0] in BOXES for text in column)
    return _median_words(column) > 3 and form_lines < len(column) / 2


def page_text(words: Items, answers: Items) -> str:
    """Return the text of a page, given its words in the order of drawing and the answers in its fields."""
    lines = _group_into_lines(words)
    if len(lines) + len(answers) <= _MAX_ITEMS:
        lines, flattened = _extract_flattened_answers(lines)
        lines = _insert_answers(lines, answers + flattened)
    else:
        lines += [[answer] for answer in answers]
    rows = [[cell.text for cell in _cells(line)] for line in lines]
    blocks = []
    for width, same_width in groupby(rows, len):
        block = list(same_width)
        if width == 2 and len(block) > 3 and all(map(_is_prose, zip(*block, strict=True))):
            blocks += [row[side] for side in (0, 1) for row in block]  # Two columns were drawn line by line.
        elif width > 1 and len(block) > 1 and all(row[0][:1].isalnum() for row in block):
            blocks.append(table_text(block))
        else:
            # A bar separates cells, but not a label from its value, nor a tick box from its neighbours.
            needless_bar = rf"(?<=[:?{BOXES}]) \|| \|(?= [{BOXES}])"
            blocks += [re.sub(needless_bar, "", " | ".join(row)) for row in block]
    return "\n".join(blocks)
