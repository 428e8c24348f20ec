"""Finds the answer to a form's label, by layout alone. The detector says which labels ask for a group."""

import re
from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from heapq import merge
from typing import NamedTuple

from dice_hf.text.units import Passage, fold
from dice_hf.text.viewing.tables import Cell, tables_in

_REACH = 160
"""The most characters of a label on each side of its word. The bound keeps the search linear."""
_BOX = r"(?:[☐☑☒□■▢◻◼○●◯◉✓✔✗✘]|\[[ xX✓✔_]?\]|\([ xX•*]\))"
_CODE = rf"(?:[A-Z]|\d{{1,3}}|(?i:yes|no|true|false)|{_BOX}.*)"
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
_NEXT_LABEL = r"(?:[,;] *|\s+(?=[A-Z*]))\**(?:[^\W\d][\w/'’-]{0,30} ?){1,4}+[:=?]"
_END = rf"\r?$|\\n|[)\]}}]|\"(?=[,}}\]]|$)|(?<!\b[A-Z][a-z])[.!?](?: |\r?$)|, \d|{_NEXT_LABEL}"
_VALUE = re.compile(rf"(?:\([^()\n]{{0,200}}\)|(?!{_END}| ?\||\t|;).)*+", re.MULTILINE)
_BOXES = re.compile(rf"(?:{_BOX} ?(?:\w+(?: \(.{{0,30}}?\))?:?)?|(?!{_NEXT_LABEL}|\\n|\r|\. [A-Z]).)*+")
_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'(?!\w))"""
_LITERAL = re.compile(rf"(?:\[\s*)?(?P<quoted>{_STRING}(?:(?=,\s*{_STRING}\s*[,\]]),\s*{_STRING})*+)")
_BARE = re.compile(r"[\w-]++(?![.(\[])")
_ELEMENT = re.compile(r"[^<\n]++(?=</)")
_SPACE = re.compile(r"(?:[ \t]|[._…]{3,})*+")
_OPTION = rf"[ \t]*+(?:[-*•] )?{_BOX}[^\r\n]*"
_OPTIONS_BELOW = re.compile(rf"(?:\r?\n(?![^\n]{{1,6}} I (?!do|prefer|decline)){_OPTION})*+")
_BELOW = re.compile(
    rf"\s*?\n(?:[^\n:?]{{1,80}}[.:)]\s*?\n(?={_OPTION}))?(?P<answer>{_OPTION}(?:\r?\n{_OPTION})*+"
    rf"|(?:[^\n:?]{{1,60}}{_BOX}[ \t]*(?:\r?\n|\Z))++|(?:[ \t]*- [^\n:]{{1,60}}(?:\n|\Z))++"
    r"|(?P<line>[^\W_][^\n:?|\t]{0,59}(?<![.!\r]))(?=\r?\n|\Z))"
)
_YES_OR_NO = re.compile(rf"(?i:yes|no|true|false|[xyn01]?)|{_BOX}.*", re.DOTALL)
_FILLED = re.compile(r": *\w")


class Answer(NamedTuple):
    """A folded label, and the characters of its whole answer. An answer that was left blank has none."""

    label: str
    start: int
    end: int


def _answer(text: str, label: str, start: int, end: int) -> Answer:
    value = text[start:end]
    start += len(value) - len(value.lstrip(' \t\r\n"')) if value.strip(' "') else min(1, len(value))
    return Answer(" ".join(re.findall(r"[^\W_]+", fold(label))), start, start + len(value.strip(' \t\r\n"')))


def _is_form(texts: list[list[str]], asks: list[list[bool]]) -> bool:
    """Whether a table has its labels beside its answers, so that its first row is no header."""
    for place in (place for place, asking in enumerate(asks[0][:-1]) if asking):
        if texts[0][place].endswith(":") or re.fullmatch(_CODE, texts[0][place + 1]):
            return True
    if len(texts[0]) != 2 or asks[0] != [True, False]:
        return False
    labels, values = [row[0] for row in texts], [row[1] for row in texts[1:]]
    is_tally = len(values) > 1 and all(value[:1].isdigit() for value in values)
    return len(set(labels)) == len(labels) and min(map(len, labels)) > 2 and not is_tally


def _in_table(text: str, rows: list[list[Cell]], words: Sequence[int]) -> Iterator[Answer]:
    """Yield each cell under a header that asks, and each cell after another cell that asks."""
    if text.startswith("|", rows[0][0][1]):  # Nothing stands outside the outer bars.
        first, last = (not text[slice(*rows[0][place])].strip() for place in (0, -1))
        rows = [row[first : len(row) - last] for row in rows]
    texts = [[text[start:end].strip(' \r"*') for start, end in row] for row in rows]
    asks = [[bisect_left(words, start) < bisect_left(words, end) for start, end in row] for row in rows]
    has_header = not _is_form(texts, asks)
    headers = {place: cell for place, cell in enumerate(texts[0]) if has_header and asks[0][place]}
    for row, cells, asking in list(zip(rows, texts, asks, strict=True))[has_header:]:
        label = ""
        for place, cell in enumerate(row):
            if place in headers or label:
                yield _answer(text, headers.get(place, label), *cell)
                more_boxes = re.search(_BOX, "".join(cells[place + 1 : place + 2]))
                label = label if more_boxes else ""
            elif asking[place] and not (headers or re.search(rf"{_BOX}|[:?] *\w", cells[place])):
                label = cells[place] if len(row) % 2 == 0 or not place else ""
            elif asking[place]:
                yield from _in_lines(text, words, *cell)


def _after(text: str, start: int, kind: str, words: int, opens_line: bool) -> Cell | None:
    """Return the answer that follows a label of so many words and a separator of this kind."""
    if (
        kind in ("key", "equals", "colon")
        and (kind != "colon" or words <= 4)
        and (literal := _LITERAL.match(text, start))
    ):
        return literal.start("quoted") + 1, literal.end("quoted") - 1
    if kind in ("key", "equals", "tag"):
        found = (_ELEMENT if kind == "tag" else _BARE).match(text, start)
        return found.span() if found and (kind != "equals" or re.fullmatch(_CODE, found[0])) else None
    line = text[start : start + _REACH].partition("\n")[0]
    if re.match(rf"[^:?.]{{0,40}}?{_BOX}", line):
        return start, _end(_OPTIONS_BELOW, text, _end(_BOXES, text, start))
    below = None if line.strip() else _BELOW.match(text, start)
    if below and not below["line"] and (kind != "gap" or re.search(_BOX, below["answer"])):
        return below.span("answer")
    if words > (4 * opens_line if kind == "gap" else 25):
        return None
    if not line.strip():
        near = text[max(0, start - _REACH) : start + _REACH]
        is_blank = kind == "colon" and (line or start < len(text) or text[-1] == " ") and _FILLED.search(near)
        if below and below["line"] and (kind != "gap" or not below["line"][0].islower()):
            return below.span("line")
        return (start, start) if is_blank else None
    end = _end(_VALUE, text, start)
    count, closing = len(text[start:end].split()), text[end : end + 1]
    is_prose = closing == "?" or count > (1 if closing in (".", "!") else 6)
    return (start, end) if count and ((kind == "colon" and words <= 4) or not is_prose) else None


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    return found.end() if (found := pattern.match(text, start)) else start


def _in_lines(whole: str, words: Sequence[int], offset: int, end: int) -> Iterator[Answer]:
    """Yield the answers in a stretch of text that holds no table."""
    text, done = whole[offset:end], 0
    for word in (word - offset for word in words[bisect_left(words, offset) : bisect_left(words, end)]):
        if word < done:
            continue
        before = text[max(done, word - _REACH) : word]
        lead, line = _FIELD_START.split(before)[-1], before.rpartition("\n")[2]
        span, label = None, ""
        if (box := re.search(_BOX, line)) and len(re.split(_BOX, line)[-1].split()) < 4:
            # The word names one of the boxes. They all go, since the others tell as much.
            first = word - len(line) + box.start()
            span, label = (first, max(word, _end(_BOXES, text, first))), text[word : _end(_BARE, text, word)]
        elif found := _LABEL_END.match(text, word, word + _REACH):
            kind = str(found.lastgroup)
            label, start = lead + text[word : found.start(kind)], _end(_SPACE, text, found.end())
            count = len(re.sub(r"\(.*\)", "", label).split())
            span = _after(text, start, kind, count, not any(map(str.isalpha, line.removesuffix(lead))))
        if span:
            yield _answer(whole, label, offset + span[0], offset + span[1])
            done = span[1]


def _answers(passage: Passage, labels: Container[int]) -> Iterator[Answer]:
    text, done = passage.text, 0
    words = [start for number, (start, _) in enumerate(passage.places) if number in labels]
    for _, rows in tables_in(text) if words else ():
        yield from _in_lines(text, words, done, rows[0][0][0])
        yield from _in_table(text, rows, words)
        done = rows[-1][-1][1]
    yield from _in_lines(text, words, done, len(text))


def find_answers(passage: Passage, asking: Container[int], groups: Container[int] = ()) -> Iterator[Answer]:
    """Yield the answers to the labels that hold a unit in `asking`, in order and without overlap.

    An answer is the rest of a `Label: value` field, a JSON, YAML or XML value, a set of tick boxes, the cell
    beside a label, or a cell under a header. A quoted value is given without its quotes.

    `groups` are the units that name a group. One is a label only if its answer is a tick, a yes or a no.
    """
    asked = list(_answers(passage, asking))
    ends = [one.end for one in asked]
    ticked = [
        one
        for one in _answers(passage, groups)
        if _YES_OR_NO.fullmatch(passage.text, one.start, one.end)
        and ((n := bisect_left(ends, one.start)) == len(ends) or asked[n].start > one.end)
    ]
    return merge(asked, ticked, key=lambda one: one.start)
