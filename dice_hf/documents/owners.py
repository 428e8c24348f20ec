"""Tells whether the detector found the name of the person whom a document is about.

A name that was hidden may be a referee's, or that of a theorem, while the applicant's was missed. The summary
of a run lists such copies for a person to check. Nothing here decides what is hidden.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from dice_hf.text.records import Span

MIN_SCORE = 0.9
"""A name counts only if the detector's score for it is at least this."""
OPENING_LINES = 3
LABEL_REACH = 100
"""How many characters before a name its label may start."""

_LINE = re.compile(r"[^\W\d_].*")
_MARKUP = r"[\W\d_]*"
_TITLE = r"(?:(?:dr|prof|mr|mrs|ms|miss|mx)\W+)?"
_DOCUMENT_KIND = r"(?:cv|r[eé]sum[eé]|curriculum vitae|application|cover letter)(?: of| from| by)?"
_HEADING = re.compile(rf"{_MARKUP}(?:{_DOCUMENT_KIND}\W+)?{_TITLE}", re.I)
_LABEL = re.compile(
    rf"(?:^{_MARKUP}(?:(?:full|legal|first|given|last|family|your|applicant|candidate)(?:['’]s)?[ _]?)?"
    rf"(?:name|surname|applicant|candidate|from)|\bmy name is|\bI am)\W+{_TITLE}\Z",
    re.I | re.M,
)
_CELL_START = re.compile(rf"[:|]\W*{_TITLE}\Z", re.I)


def has_own_name(text: str, spans: Sequence[Span], file_name: str) -> bool:
    """Whether a sure name heads the document, follows a label such as "Name", signs it, or names its file."""
    in_file_name = _words(file_name)
    opening_end = max((line.end() for line in islice(_LINE.finditer(text), OPENING_LINES)), default=0)
    for span in _sure_names(spans):
        above, _, before = text[max(0, span.start - LABEL_REACH) : span.start].rpartition("\n")
        opens_line = _HEADING.fullmatch(before) is not None
        is_heading = opens_line and span.start < opening_end and len(span.text.split()) > 1
        fills_line = opens_line and not _words(text[span.end : span.end + LABEL_REACH].partition("\n")[0])
        is_signature = fills_line and above.rstrip().endswith(",")
        if is_heading or is_signature or _follows_label(text, span) or _words(span.text) & in_file_name:
            return True
    return False


def row_has_own_name(text: str, spans: Sequence[Span]) -> bool:
    """Whether a sure name starts one of the values in the text of a table's row, or follows a label there."""
    return any(
        _CELL_START.search(text, max(0, span.start - LABEL_REACH), span.start) or _follows_label(text, span)
        for span in _sure_names(spans)
    )


def _follows_label(text: str, span: Span) -> bool:
    return _LABEL.search(text, max(0, span.start - LABEL_REACH), span.start) is not None


def _sure_names(spans: Sequence[Span]) -> Iterator[Span]:
    return (span for span in spans if span.role == "name" and span.score >= MIN_SCORE)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{2,}", text.casefold()))
