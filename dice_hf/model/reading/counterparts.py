"""The English that the correction of references relies on.

Counterparts are words that differ only in gender, such as "he", "she" and "they". A table of them has the
shape `[sets, genders, 2]`. It holds up to two token ids for male, female and neutral, and -1 for none.
"""

import re
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from dice_hf.detector.roles import Router
from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.text.english import GENDERS

PRONOUNS = (
    ("he", "she", "they"),
    ("him his", "her hers", "them their"),
    ("himself", "herself", "themselves"),
)
DEFINITE = frozenset({"the", "this", "that", "these", "those"})
"""A word that is no name refers back to someone only after one of these."""
WHOLE_WORDS = re.compile(r"(?i)a|an|and|as|at|be|do|he|i|in|is|it|my|no|so|the")
"""The first tokens of some names that are nearly always words in their own right."""
PREDICATE = re.compile(r"(?<![Tt]here) (?:as|is|was|be|been|being|becomes?|became) an?(?: \w+)?$")
"""Matches a text whose next word says what the person is: "worked as a", "was a good"."""


def _table(sets: Iterable[Sequence[str]], spellings: Sequence[Callable[[str], Sequence[int]]]) -> Tensor:
    """Build a table with each set in each spelling, if it has a male and a female word of one token."""
    table: dict[tuple, list[list[int]]] = {}
    for counterparts in sets:
        for spell in spellings:
            spelled = [map(spell, words.split()) for words in counterparts]
            male, female, neutral = ([ids[0] for ids in words if len(ids) == 1] for words in spelled)
            if male and female:
                table[tuple(male)] = [[*ids, -1, -1][:2] for ids in (male, female, neutral)]
    return torch.tensor(list(table.values()), dtype=torch.long).view(-1, 3, 2)


def pronoun_table(segmenter: Segmenter | None) -> Tensor:
    """Return the pronouns as they stand within a sentence, at its start, and at the start of a text."""
    if segmenter is None:
        return _table((), ())
    spaced, opening = segmenter.spaced, segmenter.encode
    return _table(PRONOUNS, (spaced, lambda word: spaced(word.title()), lambda word: opening(word.title())))


def title_table(segmenter: Segmenter | None) -> Tensor:
    return _table([("Mr", "Mrs Ms", "")], (segmenter.spaced, segmenter.codec.spell) if segmenter else ())


def noun_table(segmenter: Segmenter | None, router: Router) -> Tensor:
    """Return the router's nouns for people, such as "waiter", "waitress" and "server"."""
    sets = []
    for entries in router.by_role:
        if entries[0].slot in ("person", "relative"):
            words = {e.classes.get("gender"): e.wording for e in entries if e.classes.keys() <= {"gender"}}
            counterparts = [words.get(gender, "") for gender in (*GENDERS[:2], None)]
            sets.append([word if word.isalpha() else "" for word in counterparts])
    return _table(sets, [segmenter.spaced] if segmenter else ())
