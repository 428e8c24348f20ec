"""Puts an accent back on its letter, where a PDF or TeX has set the two apart."""

import re
import unicodedata

from dice_hf.text.aligned import Change

_COMBINING = dict(
    zip(
        "´`¨ˆ˜¸ˇ˘˚˝˛˙",
        "\u0301\u0300\u0308\u0302\u0303\u0327\u030c\u0306\u030a\u030b\u0328\u0307",
        strict=True,
    )
)
_TEX = dict(zip("'`\"^~cvuHk", "´`¨ˆ˜¸ˇ˘˝˛", strict=True))
_VOWELS = "aeiouyı"
_BEARERS = {
    "´": (_VOWELS, "cnsz"),
    "˜": ("n", "ao"),
    "¸": ("c", "st"),
    "ˇ": ("csz", "ernd"),
    "˘": ("ga",),
    "˙": ("zie",),
}
"""The letters that an accent may stand on, the likelier first. Any other accent stands on a vowel."""
DETACHED = r"[´¨ˆ˜¸ˇ˘˚˝˛˙]|(?<=[^\W\d_])`(?=[^\W\d_])"
COMMAND = (
    r"\{\\(?:['`\"^~]|[cvuHk] )\\?[A-Za-z]\}|\\['`\"^~cvuHk]\{\\?[A-Za-z]\}"
    r"|(?<=[A-Za-z])\\(?:['`^][aeiou]|\"[aou](?=[a-z])|~[nao])"
)
_APOSTROPHE = re.compile(r"(?i:(?<=\w).(?:s|t|d|m|re|ve|ll)\b)|(?<=\b[ODLdl]).[A-Z]")
_OPENED = re.compile(r"(?<!\w)[´`][^\s´`]*\Z")
_REACH = 40


def _accented(letter: str, accent: str) -> str:
    return unicodedata.normalize("NFC", letter.replace("ı", "i") + _COMBINING[accent])


def from_command(command: str) -> str:
    """Return the letter that a command of TeX's stands for, such as `\\'e`."""
    bare = re.sub(r"[\\{} ]", "", command)
    return _accented(bare[-1], _TEX[bare[0]])


def attached(text: str, place: int) -> Change | None:
    """Return the change that joins the accent at `place` to a letter, or that reads it as an apostrophe."""
    accent, before = text[place], text[place - 1 : place]
    closes = _OPENED.search(text, max(0, place - _REACH), place)
    if accent == "`" and closes:
        return None  # It ends inline code.
    if accent in "´`" and _APOSTROPHE.match(text, place):
        return Change(place, place + 1, "'")
    # Some PDFs have a space after the accent, as in "M¨ uller".
    is_spaced = (
        before.isalpha() and text[place + 1 : place + 2] == " " and text[place + 2 : place + 3].islower()
    )
    is_possessive = before == "s" and text[place + 3 : place + 4].isalpha()
    after = place + 1 + (is_spaced and before.lower() not in _VOWELS and not is_possessive)
    following = text[after : after + 1]
    in_a_word = before.isalpha() and following.isalpha()
    for rank, letters in enumerate(_BEARERS.get(accent, (_VOWELS,))):
        if rank and accent == "´" and not in_a_word:
            break  # As in "ladies´".
        if following.isalpha() and following.lower() in letters and (in_a_word or following.isupper()):
            return Change(place, after + 1, _accented(following, accent))
        if before.isalpha() and before.lower() in letters and (in_a_word or not closes):
            return Change(place - 1, place + 1, _accented(before, accent))
    return Change(place, place + 1, "'") if accent == "´" else None
