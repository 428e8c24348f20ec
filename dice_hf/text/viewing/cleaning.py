"""The text as the detector reads it: without what PDFs, web pages, mail and terminals do to words."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from functools import lru_cache

from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.english import is_common
from dice_hf.text.viewing import accents

_LETTER = r"[^\W\d_]"
_SPACED = rf"{_LETTER}(?: [^\W\d_](?!\w)| [.'’-](?= {_LETTER}(?!\w)))"
_BYTE = r"(?:%|=|\\{1,2}x)"
_TRAILING = r"[\x80-\xbfŒœŠšŸŽžƒˆ˜–—‘-„†-•…‰‹›€™]"
"""A later byte of a character of UTF-8, as Latin-1 or Windows-1252 shows it."""
_MIME_WORD = r"=\?[\w*-]{2,24}\?[BbQq]\?[!->@-~]{1,200}\?="
_MARRED = re.compile(
    r"(?P<colour>(?:(?:\x1b|\\(?:x1[bB]|u001[bB]|033|e))\[[\d;:?]{0,40}[A-Za-z])+)"
    rf"|(?P<mime>{_MIME_WORD}(?:\s{{1,8}}{_MIME_WORD})*)"
    r"|(?P<entity>&(?:\w{2,10}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});)"
    rf"|(?P<bytes>(?i:{_BYTE}(?:[CD][\dA-F]|E[\dA-F]{_BYTE}[89AB][\dA-F]){_BYTE}[89AB][\dA-F])"
    r"|%[2-7][\dA-F]|\\{1,2}x[\dA-Fa-f]{2})"
    r"|(?P<unicode>\\{1,2}u(?![dD][89a-fA-F])[\dA-Fa-f]{4})"
    rf"|(?P<command>{accents.COMMAND})"
    rf"|(?P<mojibake>(?:[Â-ß]{_TRAILING}|[à-ï]{_TRAILING}{{2}}){{1,40}}|[\x80-\x9f])"
    rf"|(?P<accent>{accents.DETACHED})"
    rf"|(?P<broken>(?<={_LETTER})[-\u2010\xad] *\r?\n[ \t]*(?={_LETTER}))"
    r"|(?P<unseen>[\xad\u200b\u2060\ufeff]+)"
    r"|(?P<variant>[\ufb00-\ufb06\uff21-\uff3a\uff41-\uff5a])"
    rf"|(?P<spelled>(?<![\w-]){_LETTER}(?:(?:-{_LETTER}){{2,40}}|(?:\.{_LETTER}){{4,40}})(?![\w-]))"
    rf"|(?P<spaced>(?<![\w'’]){_SPACED}+(?:(?: {{2,}}{_LETTER}\.?)? {{2,}}{_SPACED}+)*)"
)
_RUN_ON = re.compile(
    r"\b(?:(?:by|to|from|with|and|for|of)(?=[A-Z][a-z]+ [A-Z])"
    r"|[A-Z][a-z]+ [A-Z][a-z]{3,}(?=([A-Z][a-z]{3,})\b))"
)
"""What stands before a space that was lost beside a name: "byOmar Aziz", "Rosa VargasHead Chef"."""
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


def _from_bytes(escapes: str) -> str:
    """Several bytes are a character of UTF-8. One is a character of Latin-1, as Python prints it."""
    data = bytes.fromhex(re.sub(_BYTE, "", escapes, flags=re.IGNORECASE))
    return data.decode("utf-8" if len(data) > 1 else "latin-1", errors="replace")


def _from_mime(words: str) -> str:
    try:
        return str(make_header(decode_header(" ".join(words.split()))))
    except (HeaderParseError, LookupError, ValueError):
        return words


@lru_cache(4096)
def _mended(before: str, garbled: str, after: str) -> str:
    """Undo a wrong decoding. The characters on each side help to tell one from a word's real letters."""
    import ftfy  # It takes a while to load, and most texts never need it.

    # Within a word it is surely garbled, though ftfy doubts "ErdoÄŸan" unless it sees a plain case beside it.
    before = "Ã©" if after.islower() and garbled[1:2] not in "’´\xa0\xad" else before
    return ftfy.fix_encoding(before + garbled + after)[bool(before) :].removesuffix(after)


def _changes(text: str, is_ordinary: Callable[[str], bool]) -> Iterator[Change]:
    for match in _RUN_ON.finditer(text):
        if not match[1] or is_common(match[1]):
            yield Change(match.end(), match.end(), " ")
    for match in _MARRED.finditer(text):
        start, end = match.span()
        before, after = text[start - 1 : start], text[end : end + 1]
        match match.lastgroup:
            case "spaced":
                yield from _closed_up(match)
                continue
            case "accent":
                yield from filter(None, [accents.attached(text, start)])
                continue
            case "colour":
                plain = " " * (before.isalnum() and after.isalnum())
            case "mime":
                plain = _from_mime(match[0])
            case "entity":
                plain = html.unescape(match[0])
            case "bytes":
                plain = _from_bytes(match[0])
            case "unicode":
                plain = chr(int(match[0][-4:], 16))
            case "command":
                plain = accents.from_command(match[0])
            case "mojibake":
                plain = _mended(before * before.isascii(), match[0], after * after.isascii())
            case "broken":
                plain = _hyphen(match, is_ordinary)
            case "unseen":
                plain = ""
            case "spelled":
                plain = match[0][::2]
            case _:
                plain = unicodedata.normalize("NFKC", match[0])
        if plain != match[0]:
            yield Change(start, end, plain)


def cleaned(text: str, is_ordinary: Callable[[str], bool] = lambda _: False) -> Aligned:
    """Return the text as its writer meant it, aligned with the text as it is.

    Escapes and wrong encodings are decoded, accents are put on their letters, colour codes are left out,
    and words that are spaced, spelled out or broken at a line's end are closed up.
    """
    return Aligned(text, _changes(text, is_ordinary))
