"""Reads RTF files with striprtf.

striprtf copies invisible text, and loses tables, form fields, headers and text boxes. So the RTF source is
filtered first. Invisible text is removed, fields become their values, and the ends of cells and rows become
marker characters, from which the tables are rebuilt afterwards.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from striprtf.striprtf import destinations, rtf_to_text

from dice_hf.documents.formats.base import SMALLEST_FONT, FileText, check_elements, note_pictures
from dice_hf.documents.formats.layout import box, table_text

_TOKEN = re.compile(r"(?:\\\*\s*)?\\([a-zA-Z]+)(-?\d+)? ?|\\'..|\\.|[{}]|[^\\{}]+", re.DOTALL)
"""A control word with its number, an escaped character, a brace, or a run of text."""
_CELL_END, _ROW_END, _BREAK_IN_CELL = "\ufdd0", "\ufdd1", "\ufdd2"  # Unicode reserves these for internal use.
_TABLE_MARKS = {"cell": _CELL_END, "row": f"{_ROW_END}\\par ", "nestcell": "\t", "nestrow": _BREAK_IN_CELL}
_SHOWN_GROUPS = {
    **{kind + page: "\\par " for kind in ("header", "footer") for page in ("", "l", "r", "f")},
    **dict.fromkeys(("shp", "shpinst", "shpgrp", "field", "fldrslt", "listtext", "pntext"), ""),
    "nesttableprops": "",
    "shptxt": "\\par ",
    "footnote": " ",
}
"""Control words that make striprtf skip a group whose text a page shows, each with its replacement."""
_REST_OF_GROUP = re.compile(r"(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+")
_WINGDINGS_FIELD = re.compile(r'(?:[\s{]|\\\w+){0,40}+SYMBOL (\d{1,3}) \\\\f "Wingdings"')
_SHAPE_PROPERTY = re.compile(r"\\sn\s+(\w+)\s*\}\s*\{\\sv\s*(\d*)")
_TWIPS_PER_POINT = 20


@dataclass
class _GroupState:
    """The formatting that holds inside a pair of braces."""

    is_skipped: bool = False
    in_table: bool = False
    in_shape: bool = False
    paragraph_is_shaded: bool = False
    # The fields below describe characters, and `\plain` resets them.
    is_hidden: bool = False
    is_deleted: bool = False
    is_tiny: bool = False
    is_white: bool = False
    is_highlighted: bool = False


class _Colours:
    """Knows which of a document's colours are white, and where white text may have something behind it."""

    def __init__(self, source: str) -> None:
        table = re.search(r"\\colortbl([^}]*)", source)
        colours = enumerate(table[1].split(";") if table else ())
        self.white = {
            str(n) for n, colour in colours if re.search(r"red255\s*\\green255\s*\\blue255", colour)
        }
        self._cells_are_shaded = any(map(self.is_shade, re.findall(r"\\(?:cl|tr)cbpat(\d+)", source)))
        self._has_filled_shape = self._has_shape_behind_text = False
        for shape in source.split("\\shpinst")[1:]:
            properties = dict(_SHAPE_PROPERTY.findall(shape))
            is_coloured = properties.get("fillColor", str(0xFFFFFF)) != str(0xFFFFFF)
            is_filled = is_coloured and properties.get("fFilled") != "0"
            # A picture or a group of shapes may have any colour.
            if is_filled or properties.keys() & {"pib", "fillBlip", "groupLeft"}:
                self._has_filled_shape = True
                is_behind = "1" in (properties.get("fBehindDocument"), properties.get("fBackground"))
                self._has_shape_behind_text |= is_behind or bool(re.search(r"\\shpf(blwtxt|hdr)1", shape))

    def is_shade(self, number: str | None) -> bool:
        return number not in (None, "0") and number not in self.white

    def is_invisible(self, group: _GroupState) -> bool:
        has_backdrop = (
            group.is_highlighted
            or group.paragraph_is_shaded
            or (group.in_table and self._cells_are_shaded)
            or (self._has_filled_shape if group.in_shape else self._has_shape_behind_text)
        )
        return group.is_hidden or group.is_deleted or group.is_tiny or (group.is_white and not has_backdrop)


def _escape(text: str) -> str:
    return re.sub(r"[^\0-\x7f]", lambda match: f"{{\\uc0\\u{ord(match[0])} }}", text)


def _form_field_value(field: str) -> str:
    """Return what a check box or a drop-down list shows."""
    settings = dict(re.findall(r"\\(ff[a-z]+)(\d+)", field))
    result = settings.get("ffres", "25")
    chosen = int(settings.get("ffdefres", 0) if result == "25" else result)  # 25 stands for the default.
    if settings.get("fftype") == "1":
        return _escape(box(chosen))
    entries = re.findall(r"\\ffl\b ?([^{}]*)", field) if settings.get("fftype") == "2" else []
    return "".join(entries[chosen : chosen + 1])


def _apply(word: str, number: str | None, group: _GroupState, colours: _Colours) -> _GroupState:
    """Return the group's state after a control word."""
    match word:
        case "plain":
            return _GroupState(group.is_skipped, group.in_table, group.in_shape, group.paragraph_is_shaded)
        case "pard":
            group.in_table = group.paragraph_is_shaded = False
        case "intbl":
            group.in_table = True
        case "shptxt":
            group.in_shape = True
        case "v":
            group.is_hidden = number != "0"
        case "deleted":
            group.is_deleted = number != "0"
        case "fs":
            group.is_tiny = int(number or 24) / 2 < SMALLEST_FONT  # The size is in half points.
        case "cf":
            group.is_white = number in colours.white
        case "highlight" | "cb" | "chcbpat":
            group.is_highlighted = colours.is_shade(number)
        case "cbpat" | "cfpat":
            group.paragraph_is_shaded |= colours.is_shade(number)
    return group


def _visible_tokens(source: str) -> Iterator[str]:
    """Yield the RTF source of what a page shows, with markers for the ends of cells and rows."""
    groups, colours, position = [_GroupState()], _Colours(source), 0
    while token := _TOKEN.match(source, position):
        position, group = token.end(), groups[-1]
        text, word, number = token[0], token[1], token[2]
        if word:
            text = text.rstrip() + " "  # What followed the word, and so ended it, may be removed.
            group = groups[-1] = _apply(word, number, group, colours)

        if text == "{":
            groups.append(replace(group))
        elif text == "}":
            groups.pop()
        elif word == "bin":
            position += abs(int(number or 0))
            continue
        elif word == "formfield" and (field := _REST_OF_GROUP.match(source, position)):
            position = field.end()
            yield _form_field_value(field[0])
            continue
        elif word == "fldinst" and (symbol := _WINGDINGS_FIELD.match(source, position)):
            yield _escape(chr(0xF000 + int(symbol[1])))
            group.is_skipped = True
        elif word in _SHOWN_GROUPS:
            text = _SHOWN_GROUPS[word]
        elif word in destinations or (word and text.startswith("\\*")) or word in ("sp", "shprslt"):
            group.is_skipped = word != "fonttbl"  # striprtf needs the fonts for their character sets.
        elif word in _TABLE_MARKS:
            text = _escape(_TABLE_MARKS[word])
        elif group.in_table and (word in ("par", "line") or text in ("\\\n", "\\\r")):
            text = _escape(_BREAK_IN_CELL)

        is_text = word is None or word == "u" or word.endswith(("dash", "quote", "bullet"))
        if text in ("{", "}") or not (group.is_skipped or (is_text and colours.is_invisible(group))):
            yield text
        if len(groups) == 1:
            return
    if not re.search(r"\\par\s*\}\s*$", source[-99:]):  # Some programs leave groups open in a complete file.
        raise ValueError("it is cut short")


def read(data: bytes) -> FileText:
    try:
        # RTF should escape all but ASCII. Scripts that fill in a template often write UTF-8 all the same.
        source, is_utf_8 = data.decode("utf-8-sig").lstrip(), True
    except UnicodeDecodeError:
        source, is_utf_8 = data.decode("latin-1").lstrip(), False
    if not source.startswith("{"):
        raise ValueError("it does not start with {\\rtf")
    check_elements((source.count("\\") + source.count("{")) // 5)  # A run of text has several control words.
    visible = "".join(_visible_tokens(source))
    if not is_utf_8:  # Escaped bytes are decoded with the code page of their font.
        visible = re.sub(r"[\x80-\xff]", lambda byte: f"\\'{ord(byte[0]):x}", visible)
    text = rtf_to_text(visible, errors="replace")
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # This joins surrogate pairs.
    blocks = []
    for is_table, lines in groupby(text.split("\n"), lambda line: line.endswith(_ROW_END)):
        rows = [line.replace(_BREAK_IN_CELL, "\n").removesuffix(_ROW_END).split(_CELL_END) for line in lines]
        check_elements(len(rows) * max(map(len, rows)))
        blocks.append(table_text(rows) + "\n" if is_table else "\n".join(map(" ".join, rows)))
    sizes = re.findall(r"\\picwgoal(\d+)\s*\\pichgoal(\d+)", source)
    areas = [int(width) * int(height) / _TWIPS_PER_POINT**2 for width, height in sizes]
    return note_pictures("\n".join(blocks), areas, has_objects="\\objemb" in source)
