"""Undoes what PDFs, web pages, mail and terminals do to words, so that the detector can recognise them."""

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
_SPACED_LETTERS = rf"{_LETTER}(?: [^\W\d_](?!\w)| [.'’-](?= {_LETTER}(?!\w)))"
_BYTE_PREFIX = r"(?:%|=|\\{1,2}x)"
_CONTINUATION_BYTE = r"[\x80-\xbfŒœŠšŸŽžƒˆ˜–—‘-„†-•…‰‹›€™]"
"""A later byte of a UTF-8 character, as Latin-1 or Windows-1252 shows it."""
_MIME_WORD = r"=\?[\w*-]{2,24}\?[BbQq]\?[!->@-~]{1,200}\?="
_DAMAGE_PATTERNS = {
    "colour_code": r"(?:(?:\x1b|\\(?:x1[bB]|u001[bB]|033|e))\[[\d;:?]{0,40}[A-Za-z])+",
    "mime_words": rf"{_MIME_WORD}(?:\s{{1,8}}{_MIME_WORD})*",
    "html_entity": r"&(?:\w{2,10}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});",
    "escaped_bytes": (
        rf"(?i:{_BYTE_PREFIX}(?:[CD][\dA-F]|E[\dA-F]{_BYTE_PREFIX}[89AB][\dA-F]){_BYTE_PREFIX}[89AB][\dA-F])"
        r"|%[2-7][\dA-F]|\\{1,2}x[\dA-Fa-f]{2}"
    ),
    "unicode_escape": r"\\{1,2}u(?![dD][89a-fA-F])[\dA-Fa-f]{4}",
    "tex_accent": accents.TEX_COMMAND,
    "mojibake": rf"(?:[Â-ß]{_CONTINUATION_BYTE}|[à-ï]{_CONTINUATION_BYTE}{{2}}){{1,40}}|[\x80-\x9f]",
    "detached_accent": accents.DETACHED,
    "line_end_hyphen": rf"(?<={_LETTER})[-\u2010\xad] *\r?\n[ \t]*(?={_LETTER})",
    "invisible": r"[\xad\u200b\u2060\ufeff]+",
    "ligature_or_wide_letter": r"[\ufb00-\ufb06\uff21-\uff3a\uff41-\uff5a]",
    "spelled_out": rf"(?<![\w-]){_LETTER}(?:(?:-{_LETTER}){{2,40}}|(?:\.{_LETTER}){{4,40}})(?![\w-])",
    "letter_spaced": rf"(?<![\w'’]){_SPACED_LETTERS}+(?:(?: {{2,}}{_LETTER}\.?)? {{2,}}{_SPACED_LETTERS}+)*",
}
_DAMAGE = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _DAMAGE_PATTERNS.items()))
_BEFORE_LOST_SPACE = re.compile(
    r"\b(?:(?:by|to|from|with|and|for|of)(?=[A-Z][a-z]+ [A-Z])"
    r"|[A-Z][a-z]+ [A-Z][a-z]{3,}(?=(?P<next_word>[A-Z][a-z]{3,})\b))"
)
"""What stands before a space that was lost beside a name: "byOmar Aziz", "Rosa VargasHead Chef"."""
_FEWEST_SPACED_LETTERS = 4
_LAST_WORD, _FIRST_WORD = re.compile(rf"{_LETTER}+\Z"), re.compile(rf"{_LETTER}+")
_LONGEST_WORD = 24


def cleaned(text: str, is_ordinary: Callable[[str], bool] = lambda _: False) -> Aligned:
    """Return the text as its writer meant it, aligned with the text as it is.

    Escapes and wrong encodings are decoded, accents are put on their letters, colour codes are left out,
    and words that are spaced, spelled out or broken at a line's end are closed up. `is_ordinary` says
    whether a string is an ordinary word.
    """
    changes = []
    for match in _BEFORE_LOST_SPACE.finditer(text):
        if not match["next_word"] or is_common(match["next_word"]):
            changes.append(Change(match.end(), match.end(), " "))
    for match in _DAMAGE.finditer(text):
        if match.lastgroup == "letter_spaced":
            changes += _without_letter_spacing(match)
        elif match.lastgroup == "detached_accent":
            if change := accents.attach(text, match.start()):
                changes.append(change)
        elif (repaired := _repaired(match, is_ordinary)) != match[0]:
            changes.append(Change(*match.span(), repaired))
    return Aligned(text, changes)


def _repaired(damage: re.Match[str], is_ordinary: Callable[[str], bool]) -> str:
    start, end = damage.span()
    before, found, after = damage.string[start - 1 : start], damage[0], damage.string[end : end + 1]
    match damage.lastgroup:
        case "colour_code":
            return " " if before.isalnum() and after.isalnum() else ""
        case "mime_words":
            return _from_mime(found)
        case "html_entity":
            return html.unescape(found)
        case "escaped_bytes":
            return _from_bytes(found)
        case "unicode_escape":
            return chr(int(found[-4:], 16))
        case "tex_accent":
            return accents.from_tex(found)
        case "mojibake":
            return _from_mojibake(before if before.isascii() else "", found, after if after.isascii() else "")
        case "line_end_hyphen":
            return "-" if _joins_two_words(damage, is_ordinary) else ""
        case "invisible":
            return ""
        case "spelled_out":
            return found[::2]
    return unicodedata.normalize("NFKC", found)


def _without_letter_spacing(match: re.Match[str]) -> Iterator[Change]:
    """Remove each single space, unless a capital follows a small letter. Several spaces become one."""
    run, start = match[0], match.start()
    if sum(map(str.isalpha, run)) >= _FEWEST_SPACED_LETTERS:
        for gap in re.finditer(" +", run):
            separates_words = len(gap[0]) > 1 or (run[gap.start() - 1].islower() and run[gap.end()].isupper())
            yield Change(start + gap.start(), start + gap.end(), " " if separates_words else "")


def _joins_two_words(hyphen: re.Match[str], is_ordinary: Callable[[str], bool]) -> bool:
    """Return whether a hyphen at a line's end is real, as in "ex-wife" and not in "Mus-lim"."""
    text, (start, end) = hyphen.string, hyphen.span()
    head = _LAST_WORD.findall(text[max(0, start - _LONGEST_WORD) : start])[0]
    tail = _FIRST_WORD.findall(text[end : end + _LONGEST_WORD])[0]
    if tail[0].isupper() and not head.isupper():
        return True
    are_words = len(tail) > 3 and is_ordinary(head.lower()) and is_ordinary(tail.lower())
    return are_words and not is_ordinary((head + tail).lower())


def _from_bytes(escapes: str) -> str:
    """Decode several bytes as UTF-8, and a single byte as Latin-1, which is how Python prints it."""
    data = bytes.fromhex(re.sub(_BYTE_PREFIX, "", escapes, flags=re.IGNORECASE))
    return data.decode("utf-8" if len(data) > 1 else "latin-1", errors="replace")


def _from_mime(words: str) -> str:
    try:
        return str(make_header(decode_header(" ".join(words.split()))))
    except (HeaderParseError, LookupError, ValueError):
        return words


@lru_cache(4096)
def _from_mojibake(before: str, garbled: str, after: str) -> str:
    """Undo a wrong decoding. The character on each side helps to tell one from a word's real letters."""
    import ftfy  # It takes a while to load, and most texts never need it.

    # Within a word it is surely garbled, but ftfy leaves "ErdoÄŸan" unless a clear case stands beside it.
    if after.islower() and garbled[1:2] not in "’´\xa0\xad":
        before = "Ã©"
    fixed = ftfy.fix_encoding(before + garbled + after)
    return (fixed[1:] if before else fixed).removesuffix(after)
