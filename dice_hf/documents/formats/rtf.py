"""Reads RTF through striprtf, after marking its tables and fields and removing what is invisible."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from striprtf.striprtf import destinations, rtf_to_text

from dice_hf.documents.formats.base import SMALLEST_FONT, Reading, check_elements, with_pictures
from dice_hf.documents.formats.layout import box, table_text

_TOKEN = re.compile(r"(?:\\\*\s*)?\\([a-zA-Z]+)(-?\d+)? ?|\\'..|\\.|[{}]|[^\\{}]+", re.DOTALL)
_CELL, _ROW, _BREAK = "\ufdd0", "\ufdd1", "\ufdd2"
_MARKS = {"cell": _CELL, "row": f"{_ROW}\\par ", "nestcell": "\t", "nestrow": _BREAK, "listtext": ""}
_SHOWN = re.compile(
    r"(header|footer)[lrf]?|footnote|shp(inst|txt|grp)?|field|fldrslt|listtext|pntext|nesttableprops"
)
"""Groups that striprtf passes over, although a page shows their text."""
_WINGDINGS = re.compile(r'(?:[\s{]|\\\w+){0,40}+SYMBOL (\d{1,3}) \\\\f "Wingdings"')
_TWIPS_PER_POINT = 20


@dataclass
class _Group:
    is_skipped: bool = False
    is_hidden: bool = False
    is_deleted: bool = False
    is_tiny: bool = False
    is_white: bool = False
    in_table: bool = False


def _escaped(text: str) -> str:
    return re.sub(r"[^\0-\x7f]", lambda mark: f"{{\\uc0\\u{ord(mark[0])} }}", text)


def _field(found: re.Match[str]) -> str:
    """Return what a check box or a list shows. The result 25 stands for the default."""
    numbers = dict(re.findall(r"\\(ff[a-z]+)(\d+)", found[0]))
    chosen = int(numbers.get("ffdefres", 0) if numbers.get("ffres", "25") == "25" else numbers["ffres"])
    entries = re.findall(r"\\ffl\b ?([^{}]*)", found[0])
    return {"1": _escaped(box(chosen)), "2": "".join(entries[chosen : chosen + 1])}.get(
        numbers.get("fftype", ""), ""
    )


def _white(source: str) -> set[str]:
    """Return the numbers of the colours that cannot be seen: white, if the document has no background."""
    table = re.search(r"\\colortbl([^}]*)", source)
    colours = enumerate(table[1].split(";") if table else ())
    white = {str(n) for n, colour in colours if re.search(r"red255\s*\\green255\s*\\blue255", colour)}
    fills = set(re.findall(r"\\(?:(?:cl|ch)?cbpat|highlight|cb)(\d+)", source))
    return set() if fills - white - {"0"} or re.search(r"\\(shp|background)\b", source) else white


def _visible(source: str) -> Iterator[str]:
    """Yield the tokens that a page shows, with marks for the ends of cells and rows."""
    groups, white, place = [_Group()], _white(source), 0
    while token := _TOKEN.match(source, place):
        place, group, text, word, number = token.end(), groups[-1], token[0], token[1], token[2]
        if text == "{":
            groups.append(replace(group))
        elif text == "}":
            groups.pop()
        elif word == "bin":
            place += abs(int(number or 0))
            continue
        elif word == "formfield":
            field = re.compile(r"(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+").match(source, place)
            place = field.end() if field else place
            yield _field(field) if field else ""
            continue
        elif word == "fldinst" and (symbol := _WINGDINGS.match(source, place)):
            yield _escaped(chr(0xF000 + int(symbol[1])))
            group.is_skipped = True
        elif word and _SHOWN.fullmatch(word):
            text = "" if word.startswith(("f", "l", "p", "n")) and not word.startswith("foot") else "\\par "
            text = " " if word == "footnote" else text * (word not in ("shp", "shpinst", "shpgrp"))
        elif word in destinations or (word and text.startswith("\\*")) or word in ("sp", "shprslt"):
            group.is_skipped = word != "fonttbl"
        elif word == "plain":
            groups[-1] = _Group(group.is_skipped, in_table=group.in_table)
        elif word in ("v", "deleted"):
            setattr(group, "is_hidden" if word == "v" else "is_deleted", number != "0")
        elif word == "fs":
            group.is_tiny = int(number or 24) / 2 < SMALLEST_FONT
        elif word == "cf":
            group.is_white = number in white
        elif word in ("intbl", "pard"):
            group.in_table = word == "intbl"
        elif word in _MARKS:
            text = _escaped(_MARKS[word])
        elif group.in_table and (word in ("par", "line") or text in ("\\\n", "\\\r")):
            text = _escaped(_BREAK)
        is_unseen = group.is_hidden or group.is_deleted or group.is_tiny or group.is_white
        is_text = word is None or word == "u" or word.endswith(("dash", "quote", "bullet"))
        if text in ("{", "}") or not (group.is_skipped or (is_unseen and is_text)):
            yield re.sub(r"[\x80-\xff]", lambda byte: f"\\'{ord(byte[0]):x}", text) + " " * bool(
                word and text == token[0].rstrip()
            )
        if len(groups) == 1:
            return
    if not re.search(r"\\par\s*\}\s*$", source[-99:]):  # Some programs leave groups open in a whole file.
        raise ValueError("it is cut short")


def read(data: bytes) -> Reading:
    source = data.decode("latin-1")
    check_elements((source.count("\\") + source.count("{")) // 5)  # Formatting takes several words a run.
    text = rtf_to_text("".join(_visible(source)), errors="replace")
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    blocks = []
    for is_table, lines in groupby(text.split("\n"), lambda line: line.endswith(_ROW)):
        rows = [line.replace(_BREAK, "\n").removesuffix(_ROW).split(_CELL) for line in lines]
        check_elements(len(rows) * max(map(len, rows)))
        blocks.append(table_text(rows) + "\n" if is_table else "\n".join(map(" ".join, rows)))
    sizes = re.findall(r"\\picwgoal(\d+)\s*\\pichgoal(\d+)", source)
    areas = [int(width) * int(height) / _TWIPS_PER_POINT**2 for width, height in sizes]
    return with_pictures("\n".join(blocks), areas, "\\objemb" in source)
