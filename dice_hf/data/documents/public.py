"""Reads the public files that a detector learns from and is measured on. docs/detector.md lists them."""

import html
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from dice_hf.data.decoding import decode, read_bytes
from dice_hf.text.units import LETTERS

PERSON, PLACE, ORGANISATION, OUTSIDE, UNSURE = "PER", "LOC", "ORG", "O", "?"
TOOL, THING = "TOOL", "THING"
"""Software, and anything else that is surely no person or group, whatever it is called."""
OTHER = "MISC"
"""Titles of works, events, nationalities and faiths."""
WEB = "people/emerging.dev.conll"
"""For validation only."""
_TAGS = {
    PERSON: "person politician researcher scientist writer musicalartist",
    PLACE: "location country",
    ORGANISATION: "corporation group organisation university politicalparty band conference",
    TOOL: "Application Library Language Operating_System Website programlang",
    OTHER: "creative-work misc album book song poem magazine event election literarygenre musicgenre",
    OUTSIDE: "",
}
_KINDS = {tag: kind for kind, tags in _TAGS.items() for tag in (kind, *tags.split())}
_TAG = re.compile(r"O|[BI]-.+|[A-Z]+")
_CLOSES = re.compile(r"[.,;:!?%)\]'’/]+$|['’](?:s|t|re|ve|m|ll|d)$|n['’]t$", re.I)
# Each set has its own rule for these, and none says whether they hold a name.
_HANDLE = re.compile(r"[@#]\w|www\.")


class Tagged(NamedTuple):
    text: str
    words: list[tuple[int, int, str]]
    """Where each word is, and the kind of thing that it is part of."""


def detokenised(rows: list[list[str]]) -> Tagged:
    """The text of these tokens, each of which comes first in its row, with its tag last."""
    text, words, quoted = "", [], False
    for token, *_, tag in rows:
        if token.startswith("http"):
            continue  # Shortened links are noise.
        token = html.unescape(token)
        quoted ^= token == '"'
        closes = _CLOSES.match(token) or (token == '"' and not quoted)
        opened = text[-1:] in ("", "(", "[", "@", "#", "$", "/") or (text[-1] == '"' and quoted)
        clitic = text[-1:] in ("'", "’") and _CLOSES.match(f"'{token}")
        handle = _HANDLE.match(token) or text[-1:] in ("@", "#")
        text += "" if closes or opened or clitic else " "
        kind = re.sub(r"^[BI]-", "", tag)
        kind = UNSURE if handle else _KINDS.get(kind, THING)
        words += [(len(text) + w.start(), len(text) + w.end(), kind) for w in LETTERS.finditer(token)]
        text += token
    return Tagged(text, words)


def read_conll(path: Path) -> Iterator[Tagged]:
    """A token and its tag on each line, and an empty line after each text."""
    lines = decode(read_bytes(path), path).splitlines()
    if not any(row[-1] == OUTSIDE for row in map(str.split, lines) if len(row) > 1):
        raise ValueError(f"{path} has no lines of a token and its tag. Download the file again.")
    for number, row in enumerate(map(str.split, lines), 1):
        if len(row) > 1 and not _TAG.fullmatch(row[-1]):
            raise ValueError(f"{path}, line {number}: {row[-1][:40]!r} is no tag. Download the file again.")
    for filled, rows in groupby(map(str.split, lines), bool):
        tokens = [row for row in rows if len(row) > 1 and row[0] != "-DOCSTART-"] if filled else []
        if tokens:
            yield detokenised(tokens)
