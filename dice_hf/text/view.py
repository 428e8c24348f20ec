"""The text as the detector reads it: without what PDFs, web pages and links do to words."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from urllib.parse import unquote

from dice_hf.text.aligned import Aligned, Change

_LETTER = r"[^\W\d_]"
_SPACED = rf"{_LETTER}(?: [^\W\d_](?!\w)| [.'’-](?= {_LETTER}(?!\w)))"
_MARRED = re.compile(
    r"(?P<entity>&(?:\w{2,10}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});)"
    r"|(?P<percent>%[2-7][0-9A-F]|(?i:%[C-F][0-9A-F](?:%[89AB][0-9A-F]){1,3}))"
    rf"|(?P<broken>(?<={_LETTER})[-\u2010\xad] *\r?\n[ \t]*(?={_LETTER}))"
    r"|(?P<unseen>[\xad\u200b\u2060\ufeff]+)"
    r"|(?P<variant>[\ufb00-\ufb06\uff21-\uff3a\uff41-\uff5a])"
    rf"|(?P<spaced>(?<![\w'’]){_SPACED}+(?:(?: {{2,}}{_LETTER}\.?)? {{2,}}{_SPACED}+)*)"
)
_FEWEST_SPACED = 4
_BEFORE, _AFTER = re.compile(rf"{_LETTER}+\Z"), re.compile(rf"{_LETTER}+")
_REACH = 24


def _closed_up(match: re.Match[str]) -> Iterator[Change]:
    """One space between letters goes, unless a capital follows a small letter. Several become one."""
    run, start = match[0], match.start()
    if sum(map(str.isalpha, run)) >= _FEWEST_SPACED:
        for gap in re.finditer(" +", run):
            parts = len(gap[0]) > 1 or (run[gap.start() - 1].islower() and run[gap.end()].isupper())
            yield Change(start + gap.start(), start + gap.end(), " " * parts)


def _hyphen(match: re.Match[str], is_ordinary: Callable[[str], bool]) -> str:
    """What stands for a hyphen at a line's end: nothing in "Mus-lim", and a hyphen in "ex-wife"."""
    text = match.string
    head = _BEFORE.findall(text[max(0, match.start() - _REACH) : match.start()])[0]
    tail = _AFTER.findall(text[match.end() : match.end() + _REACH])[0]
    two_words = is_ordinary(head.lower()) and is_ordinary(tail.lower()) and len(tail) > 3
    compound = two_words and not is_ordinary((head + tail).lower())
    return "-" if compound or (tail[0].isupper() and not head.isupper()) else ""


def _changes(text: str, is_ordinary: Callable[[str], bool]) -> Iterator[Change]:
    for match in _MARRED.finditer(text):
        match match.lastgroup:
            case "spaced":
                yield from _closed_up(match)
                continue
            case "entity":
                plain = html.unescape(match[0])
            case "percent":
                plain = unquote(match[0])
            case "broken":
                plain = _hyphen(match, is_ordinary)
            case "unseen":
                plain = ""
            case _:
                plain = unicodedata.normalize("NFKC", match[0])
        yield Change(*match.span(), plain)


def readable(text: str, is_ordinary: Callable[[str], bool] = lambda _: False) -> Aligned:
    """With entities and percent escapes decoded, and letter-spaced or broken words closed up."""
    return Aligned(text, _changes(text, is_ordinary))
