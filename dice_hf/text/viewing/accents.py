"""Puts an accent back on its letter where a PDF or TeX has set the two apart, as in "Jos´e"."""

import re
import unicodedata

from dice_hf.text.aligned import Change

DETACHED = r"[´¨ˆ˜¸ˇ˘˚˝˛˙]|(?<=[^\W\d_])`(?=[^\W\d_])"
"""A pattern for an accent that stands as a character of its own."""
TEX_COMMAND = (
    r"\{\\(?:['`\"^~]|[cvuHk] )\\?[A-Za-z]\}|\\['`\"^~cvuHk]\{\\?[A-Za-z]\}"
    r"|(?<=[A-Za-z])\\(?:['`^][aeiou]|\"[aou](?=[a-z])|~[nao])"
)
"""A pattern for an accented letter in TeX."""

_COMBINING_ACCENTS = "\u0301\u0300\u0308\u0302\u0303\u0327\u030c\u0306\u030a\u030b\u0328\u0307"
_COMBINING = dict(zip("´`¨ˆ˜¸ˇ˘˚˝˛˙", _COMBINING_ACCENTS, strict=True))
_TEX_ACCENTS = dict(zip("'`\"^~cvuHk", "´`¨ˆ˜¸ˇ˘˝˛", strict=True))
_VOWELS = "aeiouyı"
_LETTERS_UNDER = {
    "´": (_VOWELS, "cnsz"),
    "˜": ("n", "ao"),
    "¸": ("c", "st"),
    "ˇ": ("csz", "ernd"),
    "˘": ("ga",),
    "˙": ("zie",),
}
"""The letters that an accent may stand on, with the likelier ones first. Any other stands on a vowel."""
_APOSTROPHE = re.compile(r"(?i:(?<=\w).(?:s|t|d|m|re|ve|ll)\b)|(?<=\b[ODLdl]).[A-Z]")
_OPEN_QUOTATION = re.compile(r"(?<!\w)[´`][^\s´`]*\Z")
_LONGEST_QUOTATION = 40


def from_tex(command: str) -> str:
    """Return the letter that a match of `TEX_COMMAND` stands for."""
    bare = re.sub(r"[\\{} ]", "", command)
    return _accented(bare[-1], _TEX_ACCENTS[bare[0]])


def attach(text: str, offset: int) -> Change | None:
    """Return the change that joins the accent at `offset` to a letter, or that reads it as an apostrophe."""
    accent, previous = text[offset], text[offset - 1 : offset]
    closes_quotation = _OPEN_QUOTATION.search(text, max(0, offset - _LONGEST_QUOTATION), offset)
    if accent == "`" and closes_quotation:
        return None  # It ends inline code.
    if accent in "´`" and _APOSTROPHE.match(text, offset):
        return Change(offset, offset + 1, "'")

    after = offset + 2 if _has_stray_space(text, offset) else offset + 1
    following = text[after : after + 1]
    is_in_a_word = previous.isalpha() and following.isalpha()
    candidates = _LETTERS_UNDER.get(accent, (_VOWELS,))
    if accent == "´" and not is_in_a_word:
        candidates = (_VOWELS,)  # After a consonant it is an apostrophe, as in "ladies´".
    for letters in candidates:
        if following.isalpha() and following.lower() in letters and (is_in_a_word or following.isupper()):
            return Change(offset, after + 1, _accented(following, accent))
        if previous.isalpha() and previous.lower() in letters and (is_in_a_word or not closes_quotation):
            return Change(offset - 1, offset + 1, _accented(previous, accent))
    return Change(offset, offset + 1, "'") if accent == "´" else None


def _has_stray_space(text: str, offset: int) -> bool:
    """Return whether a PDF has put a space between this accent and its letter, as in "M¨ uller"."""
    previous, after = text[offset - 1 : offset], text[offset + 1 : offset + 4]
    is_possessive = previous == "s" and after[2:].isalpha()  # As in "ladies´ shoes".
    after_consonant = previous.isalpha() and previous.lower() not in _VOWELS
    return after_consonant and after[:1] == " " and after[1:2].islower() and not is_possessive


def _accented(letter: str, accent: str) -> str:
    return unicodedata.normalize("NFC", letter.replace("ı", "i") + _COMBINING[accent])
