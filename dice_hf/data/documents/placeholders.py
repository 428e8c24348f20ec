"""Training text as the second pass reads it: with one placeholder in place of every name."""

import re

from dice_hf.data.documents.labels import (
    NAME,
    SOME,
    Segment,
    joined,
    name_part,
    parts_of,
    respelled,
    text_of,
    with_topic,
)
from dice_hf.data.generator import Example
from dice_hf.data.vocabulary import Term
from dice_hf.text.units import LETTERS

GIVEN, FAMILY = "Alex", "Parker"
_WITHIN = re.compile(r"\.? ?|[-_]")
_TITLE = re.compile(r"(?i)\b(?:m[rsx]|mrs|miss|dr|prof|professor)\.? $")


def _placeholder(name: str, before: str) -> list[Segment]:
    given, family = name_part(GIVEN, SOME, SOME), name_part(FAMILY)
    if len(LETTERS.findall(name)) == 1:
        parts: list[Segment] = [family if _TITLE.search(before) else given]
    else:
        parts = [given, " " if " " in name or "." not in name.replace("_", ".") else ".", family]
    case = str.lower if name.islower() else str.upper if name.isupper() and len(name) > 3 else str
    return [respelled(part, case(text_of(part))) for part in parts]


def with_placeholders(example: Example) -> Example:
    parts: list[Segment] = []
    for part in (part for part in parts_of(example) if text_of(part)):
        # The name so far is the last part, or the one before a gap.
        back = 2 if parts and isinstance(parts[-1], str) and _WITHIN.fullmatch(parts[-1]) else 1
        if _is_name(part) and len(parts) >= back and _is_name(parts[-back]):
            parts[-back:] = [respelled(part, "".join(map(text_of, [*parts[-back:], part])))]
        else:
            parts.append(part)
    done: list[Segment] = []
    for part in parts:
        if isinstance(part, Term) and part.role == NAME:
            done += with_topic(_placeholder(part.text, "".join(map(text_of, done[-4:]))), part.topic)
        else:
            done.append(part)
    return joined(done)


def _is_name(part: Segment) -> bool:
    return isinstance(part, Term) and part.role == NAME
