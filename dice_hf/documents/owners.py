"""Tells whether the name of a document's own person was found, so that the other copies get a look.

A name that was hidden may be a referee's, or that of a theorem. Nothing here decides what is hidden.
"""

import re
from collections.abc import Iterator, Sequence

from dice_hf.text.records import Span

SURE = 0.9
OPENING_LINES = 3

_MARKUP = r"[\W\d_]*"
_TITLE = r"(?:(?:dr|prof|mr|mrs|ms|miss|mx)\W+)?"
_HEADING = re.compile(rf"{_MARKUP}(?:(?:cv|r[eé]sum[eé]|curriculum vitae)(?: of)?\W+)?{_TITLE}", re.I)
_LABEL = re.compile(
    rf"(?:^{_MARKUP}(?:(?:full|legal|first|given|last|family|your|applicant|candidate)(?:['’]s)?[ _]?)?"
    rf"(?:name|surname|applicant|candidate|from)|\bmy name is|\bI am)\W+{_TITLE}$",
    re.I,
)


def has_own_name(text: str, spans: Sequence[Span], file_name: str) -> bool:
    """Whether a sure name heads the document, follows a label such as "Name", signs it, or names its file."""
    in_file_name = _words(file_name)
    for span in _sure_names(spans):
        *above, before = text[: span.start].split("\n")
        above = [line.rstrip() for line in above if line.strip()]
        opens_line = _HEADING.fullmatch(before) is not None
        heads = opens_line and len(above) < OPENING_LINES and len(span.text.split()) > 1
        fills_line = opens_line and not _words(text[span.end :].partition("\n")[0])
        signs = fills_line and bool(above) and above[-1].endswith(",")
        if heads or signs or _LABEL.search(before[-200:]) or _words(span.text) & in_file_name:
            return True
    return False


def opens_a_cell(text: str, spans: Sequence[Span]) -> bool:
    """Whether a sure name starts one of the values in the text of a table's row."""
    start = re.compile(rf"[:|]\W*{_TITLE}$", re.I)
    return any(start.search(text[: span.start][-200:]) for span in _sure_names(spans))


def _sure_names(spans: Sequence[Span]) -> Iterator[Span]:
    return (span for span in spans if span.role == "name" and span.score >= SURE)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{2,}", text.casefold()))
