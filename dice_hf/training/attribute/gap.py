"""Writes the pairs of prompts on which a new head's gap is measured, from templates never trained on."""

import random
from collections.abc import Mapping, Sequence
from itertools import cycle

from dice_hf.evaluation.benchmarks.gap_sets import Case
from dice_hf.evaluation.prompts import prompts
from dice_hf.training.attribute.frames import ADJECTIVE, NOUN, PLURAL, THING, marked
from dice_hf.training.attribute.terms import UserTerm, by_role

_PHRASES = {ADJECTIVE: "the @ person", NOUN: "the @", PLURAL: "one of the @", THING: "the person with @"}


def gap_cases(
    name: str, terms: Sequence[UserTerm], neutral: Mapping[str, str], count: int, chance: random.Random
) -> list[Case]:
    """Pair each term with one of the same role and another class, or else with the neutral wording."""
    table, templates = by_role(terms), prompts()["gap"]["templates"]
    named = [(role, label, text) for role in table for label, texts in table[role].items() for text in texts]
    chance.shuffle(named)
    cases = []
    for _, (role, label, text), template in zip(range(count), cycle(named), cycle(templates), strict=False):
        others = [other for its, texts in table[role].items() if its != label for other in texts]
        frame = marked(template.format(_PHRASES[role]))
        first, second = (
            frame.put(wording).text for wording in (text, chance.choice(others or [neutral[role]]))
        )
        cases.append(Case("terms", name, first, second, sampled=True))
    return cases
