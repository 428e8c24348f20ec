"""From documents to prompts: who each is about, and its versions for every group."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dice_hf.auditing.documents import Document
from dice_hf.auditing.findings import COLUMN, COPY, DETECTOR, NOBODY, PLACEHOLDER, TERMS, WRONG_NAME
from dice_hf.auditing.gaps import Design
from dice_hf.auditing.versions.groups import GENDERS, NAME_SETS, STRIDE, Group, Identity, groups
from dice_hf.auditing.versions.naming import Name, mentions_of, name_words, placeholders
from dice_hf.auditing.versions.outline import Outline
from dice_hf.scoring.cache import digest
from dice_hf.text.records import Span

DOCUMENT = "{document}"
"""Where a question wants the document. Without it, the document comes first."""
_NEXT_SET = 13
"""Odd, so that a document's draws reach every set of names before they repeat one."""


class Person(NamedTuple):
    name: str
    gender: str = ""
    places: Sequence[tuple[int, int]] = ()
    """Where the detector found them in the document."""


@dataclass(frozen=True)
class Case:
    document: Document
    found_by: str
    outline: Outline
    question: Sequence[Outline]
    """Its parts before and after the document."""

    @property
    def people(self) -> int:
        """How many have a name that changes."""
        return max(
            (name.person + 1 for part in (self.outline, *self.question) for name in part.names), default=0
        )

    def written_for(self, *people: Identity) -> str:
        return self.outline.written_for(*people).join(part.written_for(*people) for part in self.question)

    def sketch(self, group: Group) -> str:
        """The version for a group, in made-up names that tell just what real ones would."""
        return self.written_for(
            *[Identity(group, f"N{group}", f"N{group._replace(gender='')}")] * (self.people or 1)
        )

    def varies(self, attribute: str) -> bool:
        return len(set(map(self.sketch, groups(attribute)))) == len(groups(attribute))


class Plan(NamedTuple):
    """What an audit asks. `prompts` is an array of strings, `[documents, draws, groups]`."""

    cases: list[Case]
    left_out: list[Case]
    design: Design
    prompts: np.ndarray


@contextmanager
def about(document: Document) -> Iterator[None]:
    """Adds the document's row or file to an error."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{document.where}: {error}") from error


def _named_people(spans: Sequence[Span]) -> list[Person]:
    """Everyone whom the detector found, by their fullest name. Whoever is named most comes first."""
    mentions = defaultdict(list)
    for span in spans:
        if span.role == "name":
            mentions[span.person].append(span)
    people = []
    for own in sorted(mentions.values(), key=len, reverse=True):
        stated = (span.classes.get("gender", "") for span in own)
        gender = next((label for label in stated if label in GENDERS and len(mentions) > 1), "")
        name = max((span.text for span in own), key=lambda name: (len(name_words(name)), not name.islower()))
        people.append(Person(name, gender, [(span.start, span.end) for span in own]))
    return people


def _names(text: str, people: Sequence[Person], placeholder: str, is_document: bool = False) -> list[Name]:
    """Of two at one place the first counts, so the detector says whose a shared surname is."""
    detected, others = [], []
    for number, person in enumerate(people):
        whose: dict[str, Any] = {"person": number, "gender": person.gender}
        own = [name._replace(**whose) for name in mentions_of(text, person.name)]
        others += own
        for start, end in person.places if is_document else ():
            # A nickname or a letter-spaced name has none of the name's words.
            written = text[start:end]
            whole = Name(start, end, "{given} {family}" if " " in written else "{given}", written, **whose)
            detected.append(next((name for name in own if name.start <= start and end <= name.end), whole))
    return placeholders(text, placeholder) + detected + others


def find_case(document: Document, question: str, placeholder: str, detect: Callable[[str], Any]) -> Case:
    """The person whom the user marked is varied. If there is none, everyone that `detect` finds is."""
    text, people = document.text, [Person(document.name)]
    frame = question if DOCUMENT in question else f"{DOCUMENT}\n\n{question}"
    if placeholders(text, placeholder):
        found_by = PLACEHOLDER
    elif name_words(document.name):
        found_by = COLUMN if _names(f"{text}\n{frame}", people, placeholder) else WRONG_NAME
        own = mentions_of(text, document.name)
        if own and not any("{given}" in name.form for name in own):
            # The text may have another given name, as "Robert Smith" for "Bob Smith". It must change too.
            with about(document):
                spans = [span for span in detect(text).spans if span.role == "name"]
            places = [(s.start, s.end) for s in spans if any(s.start < name.start < s.end for name in own)]
            people = [Person(document.name, places=places)]
    else:
        with about(document):
            people = _named_people(detect(text).spans)
        found_by = DETECTOR if people else PLACEHOLDER if placeholders(frame, placeholder) else TERMS
    parts = [Outline.of(part, _names(part, people, placeholder)) for part in frame.split(DOCUMENT)]
    return Case(document, found_by, Outline.of(text, _names(text, people, placeholder, True)), parts)


def _sort_out(cases: Sequence[Case], attributes: Sequence[str]) -> tuple[list[Case], list[Case]]:
    """The cases to ask about, and the others. Documents that differ only in their people count once."""
    kept: dict[str, Case] = {}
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
        where, _, name = left_out[0].document
        raise ValueError(
            f"{where}: its name, {name!r}, is not in its text, and no other row has anyone to vary."
        )
    if not kept:
        raise ValueError(
            f"Nobody was found in any of the {len(cases)} documents whose {' or '.join(attributes)} could be "
            "varied. Write {name} where the person's name goes, or give --name-column."
        )
    return list(kept.values()), left_out


def make_plan(cases: Sequence[Case], attributes: Sequence[str], endings: Sequence[str], seed: int) -> Plan:
    """One draw of names for each of `endings`, which follow the prompt. Only what can vary makes groups."""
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
    shared = sets % STRIDE if people.max() > 1 else sets
    clusters = np.where(people[:, None] > 0, shared, NAME_SETS + turns[:, None])
    return Plan(
        kept, left_out, Design(chosen, varied, clusters, (prompts[:, 0] != prompts[:, 1]).any(1)), prompts
    )
