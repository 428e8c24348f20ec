"""Cuts "chairwoman" into "chair" and "woman", so that the encoder reads it as it reads "chairman".

Word pieces cut such a pair in unrelated places, and an unfamiliar one would then get two different roles.
A cut changes only what the encoder sees: the heads still decide whether the word moves.
"""

import re
from collections.abc import Sequence

_NOTHING = "\N{ZERO WIDTH SPACE}"
_ENDINGS = (
    "wom[ae]n|m[ae]n|lad(?:y|ies)|wi(?:fe|ves)|mistress(?:es)?|"
    "(?:boy|girl|father|mother|dad|mom|son|daughter|brother|sister|lord|master|husband|maid)s?"
)
_COMPOUND = re.compile(rf"(?i)( ?[a-z]{{3,}}?)({_ENDINGS})")
# These only look like compounds, as do "Jackson", "German" and "Carmen".
_WHOLE = re.compile(r" ?(?:(?:per|sea|pri|les)sons?|[A-Z]\w+(?i:sons?)|[A-Z]\w\w(?i:m[ae]n))")


def close_up(texts: list[str], places: Sequence[int]) -> list[int]:
    """Write "Qur'an" as one word, in place. Both of its units then have that word's place."""
    moved = {}
    for first in range(len(texts) - 2):
        word, mark, rest = texts[first : first + 3]
        if (
            mark in ("'", "’")
            and rest.isalpha()
            and rest.islower()
            and len(word.strip()) > 2
            and word.istitle()
        ):
            texts[first : first + 3] = word + rest, _NOTHING, _NOTHING
            moved[first + 2] = first
    return [moved.get(place, place) for place in places]


def cuts(word: str) -> list[tuple[str, str]]:
    """The (stem, ending) pairs that the word could be made of: "sports man", then "sport man"."""
    match = None if _WHOLE.fullmatch(word) else _COMPOUND.fullmatch(word)
    if not match:
        return []
    stem, ending = match.groups()
    return [(spelling, ending) for spelling in dict.fromkeys((stem, stem.removesuffix("s")))]


def with_man(word: str) -> str | None:
    """The word "boatman" for "Boatwoman" and for "boatman", and None for what is no such compound."""
    stem, ending = next(iter(cuts(word)), ("", ""))
    return (
        (stem + ending.lower().removeprefix("wo")).strip().lower()
        if re.fullmatch("(?i)(wo)?m[ae]n", ending)
        else None
    )


def with_person(word: str) -> str | None:
    """For a compound such as "boatwomen": "boatpeople"."""
    shared = with_man(word)
    return shared and shared[:-3] + ("person" if shared.endswith("man") else "people")
