"""Finds the answer to a form's label from the layout alone. The detector says which labels ask for a group.

In "Religion: none", "Sex: [x] F [ ] M" or a column headed "Race", the whole answer must be hidden, although
none of its words may name a group.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from typing import NamedTuple

from dice_hf.text.units import Passage, fold
from dice_hf.text.viewing.tables import Cell, tables_in

_REACH = 160
"""The most characters of a label on each side of its tagged word. The bound keeps the search linear."""
_SHORT_LABEL, _LONGEST_LABEL, _LONGEST_ANSWER = 4, 25, 6
"""In words. After a short label and a colon, an answer of any length counts."""

_BOX = r"(?:[☐☑☒□■▢◻◼○●◯◉✓✔✗✘]|\[[ xX✓✔_]?\]|\([ xX•*]\))"
_CODE = rf"(?:[A-Z]|\d{{1,3}}|(?i:yes|no|true|false)|{_BOX}.*)"
"""An answer that is no word: a letter, a number, a yes or no, or tick boxes."""
_YES_OR_NO = re.compile(rf"(?i:yes|no|true|false|[xyn01]?)|{_BOX}.*", re.DOTALL)

# Where a label starts and ends. The name of the group that matches says what separates it from its answer.
_FIELD_START = re.compile(r"[\n\t|,;{<\"]|[.!?:] |  |\\n")
_LABEL_END = re.compile(
    rf"""(?:\([^()\n]*\)|[^\n\t|:=?<>.!;"{{}}])*?(?:
        (?P<key>["']\ *:)
      | (?P<colon>\??[*_]*(?:\ \([^()\n]*\))?[* ]*:(?!//|(?<=\d:)\d)[*]*)
      | (?P<equals>\ ?=(?!=)) | (?P<tag>>)
      | (?P<question>\?[*]*(?:\ \([^()\n]*\))?)
      | (?P<gap>\t|\ ?\||\ [-–—]\ |\ \ |\ ?[._…]{{3,}}|\.?(?=\ ?{_BOX}|\r?\n)|(?=\ {_CODE}(?:\r?$|\ \|))))""",
    re.VERBOSE | re.MULTILINE,
)
_FILLER = re.compile(r"(?:[ \t]|[._…]{3,})*+")
_FILLED_FIELD = re.compile(r": *\w")
_LIST_MARKER = re.compile(r"\s*\(?(\d{1,3}|[A-Za-z])[.)] ")

# An answer on its label's line.
_NEXT_LABEL = r"(?:[,;] *|\s+(?=[A-Z*]))\**(?:[^\W\d][\w/'’-]{0,30} ?){1,4}+[:=?]"
_VALUE_END = rf"\r?$|\\n|[)\]}}]|\"(?=[,}}\]]|$)|(?<!\b[A-Z][a-z])[.!?](?: |\r?$)|, \d|{_NEXT_LABEL}"
_VALUE = re.compile(rf"(?:\([^()\n]{{0,200}}\)|(?!{_VALUE_END}| ?\||\t|;).)*+", re.MULTILINE)
_BOXES = re.compile(rf"(?:{_BOX} ?(?:\w+(?: \(.{{0,30}}?\))?:?)?|(?!{_NEXT_LABEL}|\\n|\r|\. [A-Z]).)*+")

# An answer in JSON, YAML, XML or code.
_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'(?!\w))"""
_STRINGS = re.compile(rf"(?:\[\s*)?(?P<quoted>{_STRING}(?:(?=,\s*{_STRING}\s*[,\]]),\s*{_STRING})*+)")
_UNQUOTED = re.compile(r"[\w-]++(?![.(\[])")
_XML_TEXT = re.compile(r"[^<\n]++(?=</)")

# An answer below its label: lines of boxes, a list with dashes, or one short line.
_OPTION = rf"[ \t]*+(?:[-*•] )?{_BOX}[^\r\n]*"
_OPTIONS_BELOW = re.compile(rf"(?:\r?\n(?![^\n]{{1,6}} I (?!do|prefer|decline)){_OPTION})*+")
_BELOW = re.compile(
    rf"\s*?\n(?:[^\n:?]{{1,80}}[.:)]\s*?\n(?={_OPTION}))?(?P<answer>{_OPTION}(?:\r?\n{_OPTION})*+"
    rf"|(?:[^\n:?]{{1,60}}{_BOX}[ \t]*(?:\r?\n|\Z))++|(?:[ \t]*- [^\n:]{{1,60}}(?:\n|\Z))++"
    r"|(?P<line>[^\W_][^\n:?|\t]{0,59}(?<![.!\r]))(?=\r?\n|\Z))"
)


class Answer(NamedTuple):
    """The offsets of the whole answer to a label. They are equal for an answer that was left blank."""

    label: str
    """The label's words, folded."""
    start: int
    end: int


class _Label(NamedTuple):
    word_count: int
    separator: str
    """The name of the group of `_LABEL_END` that follows it."""
    line: str
    """The label's line, up to its tagged word."""
    opens_line: bool


def find_answers(passage: Passage, labels: Iterable[int], groups: Iterable[int] = ()) -> Iterator[Answer]:
    """Yield the answers to a passage's labels, in order and without overlap.

    An answer is the rest of a `Label: value` field, a JSON, YAML or XML value, a set of tick boxes, the cell
    beside a label, or a cell under a header. A quoted value is given without its quotes.

    Args:
        passage: The text.
        labels: The units that ask for a group, such as "Gender".
        groups: The units that name a group, such as "Female". One counts as a label only if its answer is a
            tick, a yes or a no.
    """
    answers = list(_answers_to(passage, labels))
    ends = [answer.end for answer in answers]
    ticks = []
    for tick in _answers_to(passage, groups):
        following = bisect_left(ends, tick.start)
        overlaps = following < len(answers) and answers[following].start <= tick.end
        if not overlaps and _YES_OR_NO.fullmatch(passage.text, tick.start, tick.end):
            ticks.append(tick)
    return merge(answers, ticks, key=lambda answer: answer.start)


def _answers_to(passage: Passage, units: Iterable[int]) -> Iterator[Answer]:
    text, done = passage.text, 0
    if not (offsets := sorted(passage.places[unit][0] for unit in units)):
        return
    for _, rows in tables_in(text):
        yield from _answers_in_lines(text, offsets, done, rows[0][0][0])
        yield from _answers_in_table(text, offsets, rows)
        done = rows[-1][-1][1]
    yield from _answers_in_lines(text, offsets, done, len(text))


def _answer(text: str, label: str, start: int, end: int) -> Answer:
    """Return the answer between these offsets, without the spaces and quotes around it."""
    value, padding = text[start:end], ' \t\r\n"'
    if value.strip(' "'):
        start += len(value) - len(value.lstrip(padding))
    elif value:
        start += 1  # A blank answer sits after its first space or quote.
    return Answer(" ".join(re.findall(r"[^\W_]+", fold(label))), start, start + len(value.strip(padding)))


def _between(offsets: Sequence[int], start: int, end: int) -> Sequence[int]:
    return offsets[bisect_left(offsets, start) : bisect_left(offsets, end)]


def _answers_in_table(text: str, offsets: Sequence[int], rows: list[list[Cell]]) -> Iterator[Answer]:
    """Yield each cell under a header that is a label, and each cell after another cell that is one."""
    if text.startswith("|", rows[0][0][1]):  # The outer bars of a Markdown table make an empty cell each.
        first, last = (not text[start:end].strip() for start, end in (rows[0][0], rows[0][-1]))
        rows = [row[first : len(row) - last] for row in rows]
    texts = [[text[start:end].strip(' \r"*') for start, end in row] for row in rows]
    is_label = [[bool(_between(offsets, *cell)) for cell in row] for row in rows]
    headers = {}
    if not _has_labels_beside_answers(texts, is_label):
        headers = {column: header for column, header in enumerate(texts[0]) if is_label[0][column]}
        rows, texts, is_label = rows[1:], texts[1:], is_label[1:]

    for row, cells, labelled in zip(rows, texts, is_label, strict=True):
        label = ""
        for column, cell in enumerate(row):
            if column in headers or label:
                yield _answer(text, headers.get(column, label), *cell)
                if not (column + 1 < len(cells) and re.search(_BOX, cells[column + 1])):
                    label = ""  # Only more boxes can belong to the same label.
            elif labelled[column] and (headers or re.search(rf"{_BOX}|[:?] *\w", cells[column])):
                yield from _answers_in_lines(text, offsets, *cell)  # The cell may hold its own answer.
            elif labelled[column] and (column == 0 or len(row) % 2 == 0):
                label = cells[column]


def _has_labels_beside_answers(texts: list[list[str]], is_label: list[list[bool]]) -> bool:
    """Return whether a table is a form, whose first row is then no header."""
    first_row = texts[0]
    for cell, following, labelled in zip(first_row, first_row[1:], is_label[0], strict=False):
        if labelled and (cell.endswith(":") or re.fullmatch(_CODE, following)):
            return True
    if is_label[0] != [True, False]:
        return False
    # Two columns are a form if the first holds distinct labels, unless the second counts each group.
    labels, values = [row[0] for row in texts], [row[1] for row in texts[1:]]
    is_tally = len(values) > 1 and all(value[:1].isdigit() for value in values)
    return len(set(labels)) == len(labels) and min(map(len, labels)) > 2 and not is_tally


def _answers_in_lines(whole: str, offsets: Sequence[int], start: int, end: int) -> Iterator[Answer]:
    """Yield the answers in `whole[start:end]`, which holds no table. The tagged words are at `offsets`."""
    text, done = whole[start:end], 0
    for word in (offset - start for offset in _between(offsets, start, end)):
        if word < done:
            continue
        before = text[max(done, word - _REACH) : word]
        line = before.rpartition("\n")[2]
        bounds = None
        if (box := re.search(_BOX, line)) and len(re.split(_BOX, line)[-1].split()) < _SHORT_LABEL:
            # The word names one of several boxes. They all go, since the others would tell as much.
            first_box = word - len(line) + box.start()
            label = text[word : _match_end(_UNQUOTED, text, word)]
            bounds = first_box, max(word, _match_end(_BOXES, text, first_box))
        elif found := _LABEL_END.match(text, word, word + _REACH):
            separator, label_start = str(found.lastgroup), _FIELD_START.split(before)[-1]
            label = label_start + text[word : found.start(separator)]
            word_count = len(re.sub(r"\(.*\)", "", label).split())
            opens_line = not any(map(str.isalpha, line.removesuffix(label_start)))
            after = _match_end(_FILLER, text, found.end())
            bounds = _answer_after(text, after, _Label(word_count, separator, line, opens_line))
        if bounds:
            yield _answer(whole, label, start + bounds[0], start + bounds[1])
            done = bounds[1]


def _answer_after(text: str, start: int, label: _Label) -> Cell | None:
    """Return the offsets of the answer that begins at `start` or on the line below, if there is one."""
    is_field = label.separator == "colon" and label.word_count <= _SHORT_LABEL
    if (is_field or label.separator in ("key", "equals")) and (strings := _STRINGS.match(text, start)):
        return strings.start("quoted") + 1, strings.end("quoted") - 1
    if label.separator in ("key", "equals", "tag"):
        value = (_XML_TEXT if label.separator == "tag" else _UNQUOTED).match(text, start)
        # In `gender = row`, the value is a variable.
        return (
            value.span() if value and (label.separator != "equals" or re.fullmatch(_CODE, value[0])) else None
        )

    rest_of_line = text[start : start + _REACH].partition("\n")[0]
    if re.match(rf"[^:?.]{{0,40}}?{_BOX}", rest_of_line):
        return start, _match_end(_OPTIONS_BELOW, text, _match_end(_BOXES, text, start))
    if not rest_of_line.strip():
        return _answer_below(text, start, label)
    if not _may_be_label(label):
        return None
    end = _match_end(_VALUE, text, start)
    word_count, closing = len(text[start:end].split()), text[end : end + 1]
    is_prose = closing == "?" or word_count > (1 if closing in (".", "!") else _LONGEST_ANSWER)
    return (start, end) if word_count and (is_field or not is_prose) else None


def _answer_below(text: str, start: int, label: _Label) -> Cell | None:
    """Return the offsets of the answer to a label that ends its line: what is below, or else a blank."""
    has_separator = label.separator != "gap"
    below = _BELOW.match(text, start)
    if below and not below["line"] and (has_separator or re.search(_BOX, below["answer"])):
        return below.span("answer")
    if not _may_be_label(label):
        return None
    if below and (line := below["line"]) and (has_separator or not line[0].islower()):
        return None if _is_next_item(label.line, line) else below.span("line")
    # A label with nothing after it is a blank field only among filled ones. At the very end it is a prompt.
    is_prompt = start == len(text) and text[-1] != " "
    is_in_a_form = _FILLED_FIELD.search(text[max(0, start - _REACH) : start + _REACH])
    return (start, start) if label.separator == "colon" and is_in_a_form and not is_prompt else None


def _may_be_label(label: _Label) -> bool:
    """Return whether the words are few enough for a label. With no separator, they must also open a line."""
    if label.separator == "gap":
        return label.opens_line and label.word_count <= _SHORT_LABEL
    return label.word_count <= _LONGEST_LABEL


def _is_next_item(line: str, following: str) -> bool:
    """Return whether two lines are consecutive items of a list, as "B. Religion" and "C. Income" are."""
    first, second = _LIST_MARKER.match(line), _LIST_MARKER.match(following)
    if not (first and second):
        return False
    return second[1] == (str(int(first[1]) + 1) if first[1].isdecimal() else chr(ord(first[1]) + 1))


def _match_end(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
