"""Segments, the pieces of which labelled text is built, and the labels for what is only partly known."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeGuard

from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.generator import Example, TermSpan
from dice_hf.vocabulary.terms import Term

SOME = "*"
"""The class of a word that names a group, when it is not known which."""
UNKNOWN = "?"
"""A class or a role that is not known, and is left out of the loss."""
NAME = "name"
PLAIN = "plain"
"""The role of text that names no group, and has some other label."""

Segment = str | Term
"""Neutral text, or text with its label."""


def name_part(text: str, race: str = SOME, gender: str = "") -> Term:
    """Label part of a name. Only a given name has a gender, which tells it from a surname."""
    return Term(text, NAME, (*([("gender", gender)] if gender else []), ("race", race)))


def unknown(text: str) -> Term:
    """Label text about which nothing is taught."""
    return Term(text, UNKNOWN, (), None)


def unlabelled(text: str, attributes: Iterable[str]) -> Term:
    """Label text as neutral, except that nothing is taught about these attributes."""
    return Term(text, PLAIN, tuple((attribute, UNKNOWN) for attribute in attributes), None)


def is_labelled(part: Segment | None) -> TypeGuard[Term]:
    """Whether a word is known to have a role."""
    return isinstance(part, Term) and part.role not in (PLAIN, UNKNOWN)


def with_topic(parts: Iterable[Segment], topic: bool | None) -> list[Segment]:
    return [part if isinstance(part, str) else replace(part, topic=topic) for part in parts]


def tagged(parts: Iterable[Segment], **tags: Any) -> list[Segment]:
    """Set `kind`, `verb` or `asks` on each segment, and keep its other labels."""
    terms = (unlabelled(part, ()) if isinstance(part, str) else part for part in parts if text_of(part))
    return [replace(term, **tags) for term in terms]


def with_label(parts: Iterable[Segment], label: str) -> list[Segment]:
    """Apply a label of the grammar to the segments.

    A label is `topic`, `unsure`, a kind of name, a verb's tag, `asks.attribute`, a role, or `role.class`.
    A role without a class has some class of its first attribute. Words that have a role already keep it,
    and gain the class.
    """
    if label == "topic":
        return with_topic(parts, True)
    if label == "unsure":
        return [unknown(text_of(part)) for part in parts]
    if label in ("organisation", "place", "thing"):
        return tagged(parts, kind=label)
    if label in ("agrees", "is", "has"):
        return tagged(parts, verb=label)
    role, _, chosen = label.partition(".")
    if role == "asks":
        return tagged(parts, asks=chosen)
    groups = list((vocabulary.roles() | vocabulary.optional_roles())[role].groups)
    attribute, first = groups[0][0]
    if chosen:
        attribute = next(
            name for name, classes in vocabulary.attribute_classes().items() if chosen in classes
        )
    pair = attribute, chosen or (first if len(groups) == 1 else SOME)
    return [
        replace(part, classes=(*part.classes, pair))
        if isinstance(part, Term) and part.role != PLAIN
        else Term(text_of(part), role, (pair,))
        for part in parts
        if text_of(part)
    ]


def text_of(part: Segment) -> str:
    return part if isinstance(part, str) else part.text


def respelled(part: Segment, text: str) -> Segment:
    """Return other text with the same label."""
    return text if isinstance(part, str) else replace(part, text=text)


def joined(parts: Iterable[Segment]) -> Example:
    """Join segments into one text, with a span for each labelled one."""
    pieces, spans, length = [], [], 0
    for part in parts:
        pieces.append(text_of(part))
        if isinstance(part, Term):
            spans.append(TermSpan(length, length + len(part.text), part))
        length += len(pieces[-1])
    return Example("".join(pieces), tuple(spans))


def parts_of(example: Example) -> list[Segment]:
    """Split a text into segments. This is the inverse of `joined`."""
    parts: list[Segment] = []
    end = 0
    for span in example.spans:
        parts += [example.text[end : span.start], respelled(span.term, example.text[span.start : span.end])]
        end = span.end
    return [*parts, example.text[end:]]
