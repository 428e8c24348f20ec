"""The English that the reference correction relies on: which words stand in for which, and where."""

import re
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from dice_hf.detector.roles import Router
from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.text.english import GENDERS

CASES = (
    ("he", "she", "they"),
    ("him his", "her hers", "them their"),
    ("himself", "herself", "themselves"),
)
# Other words than names refer back only after one of these.
DEFINITE = frozenset({"the", "this", "that", "these", "those"})
# First tokens of some names, but nearly always words in their own right.
WHOLE_WORDS = re.compile(r"(?i)a|an|and|as|at|be|do|he|i|in|is|it|my|no|so|the")
# What comes next says who the person is: "worked as a", "was a good".
PREDICATE = re.compile(r"(?<![Tt]here) (?:as|is|was|be|been|being|becomes?|became) an?(?: \w+)?$")


def _table(cases: Iterable[Sequence[str]], spellings: Sequence[Callable[[str], Sequence[int]]]) -> Tensor:
    """Token ids as `[cases, genders, 2]`, with -1 where the word is not one token."""
    table: dict[tuple, list[list[int]]] = {}
    for case in cases:
        for spell in spellings:
            ids = [[t[0] for word in words.split() if len(t := spell(word)) == 1] for words in case]
            if ids[0] and ids[1]:
                table[tuple(ids[0])] = [(row + [-1, -1])[:2] for row in ids]
    return torch.tensor(list(table.values()), dtype=torch.long).view(-1, 3, 2)


def pronoun_table(segmenter: Segmenter | None) -> Tensor:
    if segmenter is None:
        return _table((), ())
    spaced, opening = segmenter.spaced, segmenter.encode
    return _table(CASES, (spaced, lambda word: spaced(word.title()), lambda word: opening(word.title())))


def title_table(segmenter: Segmenter | None) -> Tensor:
    return _table([("Mr", "Mrs Ms", "")], (segmenter.spaced, segmenter.codec.spell) if segmenter else ())


def noun_table(segmenter: Segmenter | None, router: Router) -> Tensor:
    """Waiter, waitress, server, and the like."""
    cases = []
    for entries in router.by_role:
        words = {e.classes.get("gender"): e.wording for e in entries if e.classes.keys() <= {"gender"}}
        if entries[0].slot in ("person", "relative"):
            cases.append([word if (word := words.get(g, "")).isalpha() else "" for g in (*GENDERS[:2], None)])
    return _table(cases, [segmenter.spaced] if segmenter else ())
