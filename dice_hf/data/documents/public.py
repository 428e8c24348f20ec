"""Reads the public files that a detector learns from and is measured on. docs/detector.md lists them."""

import html
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from dice_hf.data.decoding import decode, read_bytes
from dice_hf.text.units import LETTERS

PERSON, OUTSIDE, UNSURE = "PER", "O", "?"
LABELLED = tuple(
    f"people/{name}"
    for name in (*(f"btc-{part}.conll" for part in "abgh"), "wikigold.conll.txt", "wnut17train.conll")
)
WEB = "people/emerging.dev.conll"
"""For validation only."""
PROSE = "wikitext-2/valid.txt"
_KINDS = {"person": PERSON, "creative-work": "MISC"}
_TAG = re.compile(r"O|[BI]-.+|[A-Z]+")
_CLOSES = re.compile(r"[.,;:!?%)\]'’/]+$|['’](?:s|t|re|ve|m|ll|d)$|n['’]t$", re.I)
# Each set has its own rule for these, and none says whether they hold a name.
_HANDLE = re.compile(r"[@#]\w|www\.")


class Tagged(NamedTuple):
    text: str
    words: list[tuple[int, int, str]]
    """Where each word is, and the kind of thing that it is part of."""


def _joined(rows: list[list[str]]) -> Tagged:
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
        kind = UNSURE if handle else _KINDS.get(kind, kind)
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
            yield _joined(tokens)
