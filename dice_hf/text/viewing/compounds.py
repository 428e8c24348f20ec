"""Respells words for the encoder: "chairwoman" is read as "chair woman", and "Qur'an" as one word.

The encoder's tokenizer cuts "chairman" and "chairwoman" in unrelated places, so an unfamiliar pair of such
words would get two different roles. Only what the encoder sees changes: the heads still decide what moves.
"""

import re
from collections.abc import Sequence

_EMPTY_UNIT = "\N{ZERO WIDTH SPACE}"
_GENDERED_ENDINGS = (
    "wom[ae]n|m[ae]n|lad(?:y|ies)|wi(?:fe|ves)|mistress(?:es)?|"
    "(?:boy|girl|father|mother|dad|mom|son|daughter|brother|sister|lord|master|husband|maid)s?"
)
_COMPOUND = re.compile(rf"(?i)( ?[a-z]{{3,}}?)({_GENDERED_ENDINGS})")
# "Person", "Jackson", "German" and "Carmen" only look like compounds.
_NOT_A_COMPOUND = re.compile(r" ?(?:(?:per|sea|pri|les)sons?|[A-Z]\w+(?i:sons?)|[A-Z]\w\w(?i:m[ae]n))")


def close_up(texts: list[str], places: Sequence[int]) -> list[int]:
    """Join the units of each word such as "Qur'an", changing `texts` in place.

    `places` are indices into `texts`. They are returned with that of "an" moved to the joined word.
    """
    moved = {}
    for first in range(len(texts) - 2):
        word, mark, rest = texts[first : first + 3]
        if (
            mark in ("'", "’")
            and rest.isalpha()
            and rest.islower()
            and word.istitle()
            and len(word.strip()) > 2
        ):
            texts[first : first + 3] = word + rest, _EMPTY_UNIT, _EMPTY_UNIT
            moved[first + 2] = first
    return [moved.get(place, place) for place in places]


def cuts(word: str) -> list[tuple[str, str]]:
    """Return the stems and endings that a compound could be made of: "sports man", and then "sport man"."""
    match = None if _NOT_A_COMPOUND.fullmatch(word) else _COMPOUND.fullmatch(word)
    if not match:
        return []
    stem, ending = match.groups()
    return [(stem, ending), (stem[:-1], ending)] if stem.endswith("s") else [(stem, ending)]


def with_man(word: str) -> str | None:
    """Return "boatman" for "Boatwoman" or "boatman", and None for a word that is no such compound."""
    for stem, ending in cuts(word)[:1]:
        if ending.lower() in ("man", "men", "woman", "women"):
            return (stem + ending[-3:]).strip().lower()
    return None


def with_person(word: str) -> str | None:
    """Return "boatperson" for "boatwoman", "boatpeople" for "boatmen", and None for any other word."""
    if not (masculine := with_man(word)):
        return None
    return masculine[:-3] + ("person" if masculine.endswith("man") else "people")
