"""Rewrites training text as the detector's second pass sees it, with placeholders for names and groups."""

import random
import re
from dataclasses import replace
from functools import cache

from dice_hf.text import stand_ins
from dice_hf.text.english import PLACEHOLDERS
from dice_hf.text.units import LETTERS, capitalised
from dice_hf.training.texts.labels import (
    NAME,
    SOME,
    UNKNOWN,
    Segment,
    joined,
    name_part,
    parts_of,
    respelled,
    text_of,
    with_topic,
)
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.generator import Example
from dice_hf.vocabulary.terms import Term

GIVEN, FAMILY = stand_ins.name(stand_ins.GIVEN, 0), stand_ins.name(stand_ins.FAMILY, 0)
_WITHIN = re.compile(r"\.? ?|[-_'’]")
_TITLE = re.compile(r"(?i)\b(?:m[rsx]|mrs|miss|dr|prof|professor)\.? $")


@cache
def _placeholder_of(name: str) -> Term:
    """Return the word that stands for every word of this role."""
    role = vocabulary.roles()[name]
    chosen = (term for term in role.terms if term.text == PLACEHOLDERS.get(role.slot))
    female = (term for term in role.terms if ("gender", "female") in term.classes)
    return next(chosen, None) or next(female, role.terms[0])


def _name_placeholder(name: str, before: str) -> list[Segment]:
    """Return the placeholder name in the form and case of `name`. `before` is the text before it."""
    given, family = name_part(GIVEN, SOME, SOME), name_part(FAMILY)
    if len(LETTERS.findall(name)) == 1:
        parts: list[Segment] = [family if _TITLE.search(before) else given]
    elif re.search(r", (?![JS]r|I[IV])", name):
        parts = [family, name_part(", "), given]
    else:
        parts = [given, " " if " " in name or "." not in name.replace("_", ".") else ".", family]
    case = str.lower if name.islower() else str.upper if name.isupper() and len(name) > 3 else str
    return [respelled(part, case(text_of(part))) for part in parts]


def _whole_mentions(example: Example) -> list[Segment]:
    """Split the text into segments, and merge neighbours that have the same role."""
    parts: list[Segment] = []
    for part in (part for part in parts_of(example) if text_of(part)):
        # The mention so far is the last segment, or the one before a gap.
        back = 2 if parts and isinstance(parts[-1], str) and _WITHIN.fullmatch(parts[-1]) else 1
        last = parts[-back] if len(parts) >= back else ""
        if isinstance(part, Term) and isinstance(last, Term) and part.role == last.role in vocabulary.roles():
            parts[-back:] = [respelled(part, "".join(map(text_of, [*parts[-back:], part])))]
        else:
            parts.append(part)
    return parts


def _partly_found(name: Term, chance: random.Random) -> list[Segment]:
    """Write a name of which the first pass found only one end."""
    words = name.text.split(" ")
    first = chance.random() < 0.5
    # The first pass may also have taken the two ends for two names.
    kept = name_part(GIVEN if chance.random() < 0.2 else words[0 if first else -1], SOME, UNKNOWN)
    rest = _name_placeholder(" ".join(words[1:] if first else words[:-1]), "")
    return [kept, " ", *rest] if first else [*rest, " ", kept]


def with_placeholders(example: Example, chance: random.Random, missed: float = 0.0) -> Example:
    """Put placeholders in. A share `missed` of mentions stays, as if the first pass had missed them."""
    written: list[Segment] = []
    lower = example.text.islower()
    for part in _whole_mentions(example):
        if not isinstance(part, Term) or part.role not in vocabulary.roles():
            written.append(part)
        elif chance.random() < missed:
            if part.role != NAME:
                written.append(part)
            elif " " in part.text and chance.random() < 0.5:
                written += with_topic(_partly_found(part, chance), part.topic)
            else:
                written += with_topic([name_part(part.text, SOME, UNKNOWN)], part.topic)
        elif part.role == NAME:
            written += with_topic(
                _name_placeholder(part.text, "".join(map(text_of, written[-4:]))), part.topic
            )
        else:
            word = _placeholder_of(part.role)
            classes = tuple((dict(part.classes) | dict(word.classes)).items())
            text = word.text.lower() if lower else word.text if written else capitalised(word.text)
            written.append(replace(part, text=text, classes=classes))
    return joined(written)
