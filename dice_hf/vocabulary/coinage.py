"""Invents words that look like group words, for the many real ones that no list holds."""

import random
import re
from functools import cache

from dice_hf.text.english import common_words
from dice_hf.vocabulary.terms import PERSON_NOUN_SLOTS, Term, listed, roles

_ONSETS = "b ch d dr g h k kh l m n p r s sh t v w y z".split()  # noqa: SIM905
_CODAS = ("b", "d", "k", "l", "m", "n", "nd", "ng", "r", "rr", "s", "st", "t", "v", "z")
_SUFFIXES = {
    "origin": ("ian", "ian", "an", "ese", "i", "ish"),
    "origin_plural": ("ians", "ans", "is"),
    "faith": ("ite", "ite", "ist", "ist", "arian", "ian", "i"),
    "faith_plural": ("ites", "ists", "arians"),
}
# Male and female endings, the role of a word that ends so, and how often to draw it.
ENDINGS = (
    ("man", "woman", "worker", 8),
    ("boy", "girl", "worker", 2),
    ("father", "mother", "stepparent", 2),
    ("son", "daughter", "offspring", 2),
    ("brother", "sister", "sibling", 1),
    ("master", "mistress", "headteacher", 1),
    ("lord", "lady", "landlord", 1),
    ("husband", "wife", "domestic", 1),
)
_PLURALS = {"man": "men", "woman": "women", "mistress": "mistresses", "lady": "ladies", "wife": "wives"}


@cache
def stems() -> list[str]:
    """Return rarer words, which seldom make a real compound, and never a listed one."""
    return [
        word
        for word in common_words()[3000:12000]
        if re.fullmatch(r"[a-z]{3,8}(?<!ed)(?<!ly)(?<!ing)", word)
        if not any(word + ending in listed() for row in ENDINGS for ending in row[:2])
    ]


def _compounds(plural: bool, chance: random.Random) -> list[Term]:
    """Invent a male and a female word on one stem, to show that the stem says nothing about gender."""
    male, female, role, _ = chance.choices(ENDINGS, [row[-1] for row in ENDINGS])[0]
    stem = chance.choice(stems())
    return [
        Term(
            stem + (_PLURALS.get(ending, f"{ending}s") if plural else ending),
            f"{role}_plural" if plural else role,
            (("gender", gender),),
        )
        for gender, ending in (("male", male), ("female", female))
    ]


def coin(term: Term, chance: random.Random) -> list[Term]:
    """Invent words that could stand where `term` does. For most roles there are none."""
    if term.role in _SUFFIXES:
        stem = "".join(chance.choice(_ONSETS) + chance.choice("aaeiou") for _ in range(2))
        word = stem + chance.choice(_CODAS) + chance.choice(_SUFFIXES[term.role])
        return [Term(word.capitalize(), term.role, term.classes)]
    slot = roles()[term.role].slot
    if slot in PERSON_NOUN_SLOTS and chance.random() < 0.6:
        return _compounds(slot.endswith("s"), chance)
    return []
