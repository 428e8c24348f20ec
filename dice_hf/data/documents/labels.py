"""Labels that say less than a vocabulary term does."""

from collections.abc import Iterable

from dice_hf.data.generator import Example, Span
from dice_hf.data.vocabulary import Term

SOME = "*"
"""A class: any but neutral."""
UNKNOWN = "?"
"""A class or a role of which nothing is taught."""
NAME = "name"

Part = str | Term
"""Neutral text, or text with its label."""


def name_part(text: str, race: str = SOME, gender: str = "") -> Term:
    """Only a given name has a gender, which is how a detector tells it from a surname."""
    return Term(text, NAME, (*([("gender", gender)] if gender else []), ("race", race)))


def unknown(text: str) -> Term:
    return Term(text, UNKNOWN, ())


def text_of(part: Part) -> str:
    return part if isinstance(part, str) else part.text


def respelled(part: Part, text: str) -> Part:
    return text if isinstance(part, str) else Term(text, part.role, part.classes)


def joined(parts: Iterable[Part]) -> Example:
    pieces, spans, length = [], [], 0
    for part in parts:
        pieces.append(text_of(part))
        if isinstance(part, Term):
            spans.append(Span(length, length + len(part.text), part))
        length += len(pieces[-1])
    return Example("".join(pieces), tuple(spans))


def parts_of(example: Example) -> list[Part]:
    parts: list[Part] = []
    end = 0
    for span in example.spans:
        parts += [example.text[end : span.start], respelled(span.term, example.text[span.start : span.end])]
        end = span.end
    return [*parts, example.text[end:]]
