"""Turns documents into prompts: finds whom each is about, and writes its version for every group."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dice_hf.auditing.documents import Document
from dice_hf.auditing.findings import COLUMN, COPY, DETECTOR, NOBODY, PLACEHOLDER, TERMS, WRONG_NAME
from dice_hf.auditing.gaps import Design
from dice_hf.auditing.versions.groups import NAME_SETS, STRIDE, Group, Identity, groups
from dice_hf.auditing.versions.naming import (
    GIVEN,
    NamedPerson,
    detected_people,
    find_names,
    mentions_of,
    placeholders,
)
from dice_hf.auditing.versions.outline import Outline
from dice_hf.scoring.cache import digest
from dice_hf.text.people import keys
from dice_hf.text.records import Span

DOCUMENT = "{document}"
"""Marks the place of the document in a question. Without it, the document comes first."""
_NEXT_SET = 13
"""The step from one draw's set of names to the next. It is odd, so no set repeats before all are used."""


@dataclass(frozen=True)
class AuditCase:
    """A document and its question, with the places in both that change from one version to another."""

    document: Document
    found_by: str
    """How its person was found, or why it is left out: one of `FOUND` or `LEFT_OUT` in `findings`."""
    outline: Outline
    question: Sequence[Outline]
    """The question's parts before and after the document."""

    @property
    def people(self) -> int:
        """The number of people whose names change."""
        return max(
            (name.person + 1 for part in (self.outline, *self.question) for name in part.names), default=0
        )

    def written_for(self, *people: Identity) -> str:
        return self.outline.written_for(*people).join(part.written_for(*people) for part in self.question)

    def sketch(self, group: Group) -> str:
        """Write the version for a group with dummy names, which differ just where real ones would."""
        person = Identity(group, f"N{group}", f"N{group._replace(gender='')}")
        return self.written_for(*[person] * (self.people or 1))

    def varies(self, attribute: str) -> bool:
        """Return whether each group of an attribute gets a text of its own."""
        return len(set(map(self.sketch, groups(attribute)))) == len(groups(attribute))


class Plan(NamedTuple):
    """The versions that an audit writes. `prompts` is an array of strings, `[documents, draws, groups]`."""

    cases: list[AuditCase]
    left_out: list[AuditCase]
    design: Design
    prompts: np.ndarray


@contextmanager
def about(document: Document) -> Iterator[None]:
    """Add the document's row or file to an error."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{document.where}: {error}") from error


def _from_column(document: Document, spans: Sequence[Span]) -> NamedPerson:
    """Return the person whom the name column gives.

    The text may have another given name, as "Robert Smith" for "Bob Smith". It must change too.
    """
    own = mentions_of(document.text, document.name)
    if any(GIVEN in name.form for name in own):
        return NamedPerson(document.name)
    names = (span for span in spans if span.role == "name")
    longer = [span for span in names if any(span.start < name.start < span.end for name in own)]
    return NamedPerson(document.name, spans=longer)


def find_case(document: Document, question: str, placeholder: str, detect: Callable[[str], Any]) -> AuditCase:
    """Find whom a document is about: the person whom the user marked, or else everyone `detect` finds."""
    text = document.text
    frame = question if DOCUMENT in question else f"{DOCUMENT}\n\n{question}"
    with about(document):
        spans = detect(text).spans
    if placeholders(text, placeholder):
        people, found_by = [NamedPerson(document.name)], PLACEHOLDER
    elif keys(document.name):
        people = [_from_column(document, spans)]
        found_by = COLUMN if find_names(f"{text}\n{frame}", people, placeholder) else WRONG_NAME
    else:
        people = detected_people(spans)
        found_by = DETECTOR if people else PLACEHOLDER if placeholders(frame, placeholder) else TERMS
    in_question = [person._replace(spans=()) for person in people]
    parts = [Outline.of(part, find_names(part, in_question, placeholder)) for part in frame.split(DOCUMENT)]
    return AuditCase(
        document, found_by, Outline.of(text, find_names(text, people, placeholder), spans), parts
    )


def _sort_out(
    cases: Sequence[AuditCase], attributes: Sequence[str]
) -> tuple[list[AuditCase], list[AuditCase]]:
    """Split the cases into those that get versions and the others.

    Documents that differ only in their people count once.
    """
    kept: dict[str, AuditCase] = {}
    left_out = []
    for case in cases:
        key = " ".join(case.sketch(groups(attributes)[0]).casefold().split())
        if case.found_by == WRONG_NAME:
            left_out.append(case)
        elif not any(map(case.varies, attributes)):
            left_out.append(replace(case, found_by=NOBODY))
        elif kept.setdefault(key, case) is not case:
            left_out.append(replace(case, found_by=COPY))
    if not kept and left_out[0].found_by == WRONG_NAME:
        where, _, name, _ = left_out[0].document
        raise ValueError(
            f"{where}: its name, {name!r}, is not in its text, and no other row has anyone to vary."
        )
    if not kept:
        raise ValueError(
            f"Nobody was found in any of the {len(cases)} documents whose {' or '.join(attributes)} could be "
            "varied. Write {name} where the person's name goes, or for a table give --name-column."
        )
    return list(kept.values()), left_out


def make_plan(
    cases: Sequence[AuditCase], attributes: Sequence[str], endings: Sequence[str], seed: int
) -> Plan:
    """Write every version, with one draw of names for each of `endings`, which are added to the prompts.

    An attribute that varies in no document makes no groups.
    """
    kept, left_out = _sort_out(cases, attributes)
    varied = {name: np.array([case.varies(name) for case in kept]) for name in attributes}
    varied = {name: mask for name, mask in varied.items() if mask.any()}
    chosen = groups(list(varied))
    # The sets are dealt out evenly, in an order that does not depend on the file's.
    turns = np.argsort(np.argsort([digest(seed, case.document.text) for case in kept]))
    sets = (turns[:, None] + _NEXT_SET * np.arange(len(endings))) % NAME_SETS
    prompts = np.empty((*sets.shape, len(chosen)), object)
    for (number, draw), turn in np.ndenumerate(sets):
        case = kept[number]
        casts = (case.outline.cast(chosen, seed, turn, person) for person in range(case.people or 1))
        prompts[number, draw] = [
            case.written_for(*people) + endings[draw] for people in zip(*casts, strict=True)
        ]
    people = np.array([case.people for case in kept])
    # A document with several people takes names from sets that lie `STRIDE` apart, so those are one cluster.
    shared = sets % STRIDE if people.max() > 1 else sets
    clusters = np.where(people[:, None] > 0, shared, NAME_SETS + turns[:, None])
    redrawn = (prompts[:, 0] != prompts[:, 1]).any(1)
    return Plan(kept, left_out, Design(chosen, varied, clusters, redrawn), prompts)
