"""The names and letters that stand in for people and terms.

The listed names are one token in most vocabularies, and seldom mean anything else. The neutral ones do not
end in s, so that every possessive has one form. When a list runs out, names are coined from syllables.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import count

GIVEN, FAMILY, VALUE = "given", "family", "value"
_LISTED = {
    GIVEN: "Alex Jamie Sam Casey Riley Charlie Quinn Jesse Taylor Morgan Dana Cameron Leslie Kelly",
    FAMILY: "Parker Bennett Palmer Perry Spencer Miller Clark Wilson Moore Graham Nelson Wallace",
    "female": "Mary Anna Sarah Laura Emma Julia Susan Karen Helen Alice",
    "male": "John David Peter James Paul Robert Daniel Thomas Henry George",
    VALUE: "Alpha Beta Gamma Delta Sigma Omega",
}
_ENDINGS = {GIVEN: "len", FAMILY: "wick", "female": "lina", "male": "mund", VALUE: "xon"}
_SYLLABLES = ("ve", "to", "ka", "ro", "ne", "zu", "bri", "do", "fe", "lo", "mi", "sha")
_POOLS = {pool: names.split() for pool, names in _LISTED.items()}
NEUTRAL = (*_POOLS[GIVEN], *_POOLS[FAMILY], "Mx")
"""The listed stand-ins that tell of no gender."""
_ANY_NAME = re.compile(
    f"{' '.join(_LISTED.values()).lower().replace(' ', '|')}"
    f"|(?:{'|'.join(_SYLLABLES)})+(?:{'|'.join(_ENDINGS.values())})"
)


def _spelled(number: int, digits: Sequence[str]) -> str:
    """Write a number as a spreadsheet names its columns: A to Z, then AA. The lowest digit comes first."""
    rest, digit = divmod(number, len(digits))
    return digits[digit] + (_spelled(rest - 1, digits) if rest else "")


def handles(given: str, family: str, separator: str) -> Iterator[str]:
    """Yield endless different ways to write a stand-in in an address. One of its two names may be empty."""
    whole = separator.join(filter(None, (given, family)))
    yield whole
    if given and family:
        yield from (given[0] + separator + family, family + separator + given, given + separator + family[0])
    yield from (whole + letter(number).lower() for number in count())


def name(pool: str, number: int, from_end: bool = False) -> str:
    """Return a pool's name with this number, counted from its list's start or end.

    The pool is `GIVEN`, `FAMILY`, `VALUE`, or the gender that a given name must show.
    """
    listed = _POOLS[pool]
    if number < len(listed):
        return listed[-1 - number if from_end else number]
    return (_spelled(number - len(listed), _SYLLABLES) + _ENDINGS[pool]).capitalize()


def is_name(folded: str) -> bool:
    """Return whether a word in lower case could ever be given out as a stand-in."""
    return _ANY_NAME.fullmatch(folded) is not None


def letter(number: int) -> str:
    """Return the letter of a label such as "Group A". "I" is left out, since it is a word."""
    return _spelled(number, "ABCDEFGHJKLMNOPQRSTUVWXYZ")
