"""Makes a request's edits, and records them in a `Hidden`."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from dice_hf.text import english, messages
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.finding.mentions import LABEL, NAME, TERM, TITLE, Mention
from dice_hf.text.finding.passes import Request, Text
from dice_hf.text.hidden import Hidden
from dice_hf.text.people import Person, tidy
from dice_hf.text.records import Edit, Span, Term
from dice_hf.text.shapes import CHOICE, KEY, NOTE, Piece
from dice_hf.text.tagging import HAS
from dice_hf.text.wording import reworded


def _verbs(text: Text) -> dict[int, list[Change]]:
    """Return the changes to verbs that each "he" or "she" would need as "they", by the pronoun's unit."""
    subjects = [word.unit for word in text.words if word.text.lower() in ("he", "she")]
    verbs: dict[int, list[Change]] = {subject: [] for subject in subjects}
    for unit, tag in text.reading.tags.items():
        if not (tag.verb and subjects) or unit in text.fixed:
            continue
        (start, end), later = text.passage.places[unit], bisect_left(subjects, unit)
        verb = text.passage.text[start:end]
        plural = english.plural_verb(verb, has=tag.verb == HAS)
        # In a question the subject follows its verb, as in "doesn't she".
        is_next = later < len(subjects) and subjects[later] <= unit + 2 and unit - 1 not in verbs
        follows = not later or (is_next and plural.lower() in english.SINGULAR_VERBS)
        if plural != verb:
            verbs[subjects[later if follows else later - 1]].append(Change(start, end, plural))
    return verbs


def _edited(text: Text) -> Aligned:
    """Return the original with the changes that its mentions call for."""
    passage, original, verbs = text.passage, text.piece.text, _verbs(text)
    replacements = [
        one.replacement(passage, one.shown or one.stand_in)._replace(verbs=verbs.get(one.first.unit, []))
        for one in text.mentions
    ]
    changes = []
    for change in text.view.carried_back(reworded(passage.text, replacements).changes):
        in_a_link = "%20" in original[max(0, change.start - 3) : change.end + 3]
        changes.append(change._replace(text=change.text.replace(" ", "%20")) if in_a_link else change)
    return Aligned(original, changes)


def _with_unique_key(edited: Aligned, keys: dict[str, str]) -> Aligned:
    """Two keys of one person must stay two, or a value would be lost."""
    unique, numbers = edited, count(2)
    while keys.setdefault(unique.text, edited.original) != edited.original and edited.changes:
        *rest, last = edited.changes
        unique = Aligned(edited.original, [*rest, last._replace(text=f"{last.text} {next(numbers)}")])
    return unique


def _span(mention: Mention, text: Text) -> Span:
    place = mention.replacement(text.passage, mention.shown or mention.stand_in)
    start, end = text.view.back(place.start, place.end)
    written, finding = text.piece.text[start:end].rstrip(), mention.finding
    return Span(
        start=start,
        end=start + len(written),
        text=written,
        stand_in=mention.stand_in if mention.answer else place.wording.rstrip(),
        role=finding.role if finding else mention.kind,
        classes=dict(finding.before) if finding else {},
        score=round(mention.score, 3),
        message=text.piece.message,
    )


def _term(mention: Mention, span: Span, piece: Piece) -> Term | None:
    """Return what restoring needs of a mention besides its person."""
    if mention.kind == NAME:
        exact = not mention.stand_in.istitle() or mention.address_gap or "," in mention.stand_in
        return Term(NAME, mention.text, mention.stand_in, NAME, person=span.person) if exact else None
    finding = mention.finding
    if piece.kind == NOTE or (piece.kind == CHOICE and piece.aside):
        return None  # It says what a reply may hold, and nothing of anyone.
    if finding and finding.after and mention.slot != TITLE:
        return None  # The decoder saw a group, and its words are no guess.
    of_someone = mention.kind in (TERM, LABEL) and not piece.aside
    gender = finding.before.get("gender", "") if finding and of_someone else ""
    text = mention.text + "." * (mention.slot == TITLE and mention.last.after.startswith("."))
    return Term(mention.kind, text, mention.stand_in, mention.slot, gender)


def _as_written(person: Person, mentions: Sequence[tuple[Mention, Span]]) -> Person:
    """Each half of a name comes back as the text first had it alone: "Mary Ann", "Ms. Garcia"."""
    for mention, span in reversed(mentions):
        if mention.stand_in == person.given_stand_in:
            person = replace(person, given=tidy(mention.text))
        elif mention.stand_in == person.family_stand_in:
            person = replace(person, family=tidy(mention.text))
        elif span.text.endswith(".") and person.full.endswith(mention.last.text):
            person = replace(person, full=f"{person.full}.")
    return person


def edit(source: Any, request: Request) -> Hidden:
    """Hide `source`, whose texts are in `request` with their mentions linked."""
    texts, people = request.texts, request.people
    spans: list[Span] = []
    edits: list[Edit] = []
    terms: list[Term | None] = []
    numbers: dict[int, int] = {}
    names: dict[int, list[tuple[Mention, Span]]] = {}
    keys = {one.piece.text: one.piece.text for one in texts if one.piece.kind == KEY and not one.mentions}
    pieces = []
    for number, text in enumerate(texts):
        edited = _with_unique_key(_edited(text), keys) if text.piece.kind == KEY else _edited(text)
        pieces.append(edited.text)
        for (start, end, written, cause), place in zip(edited.changes, edited.starts, strict=True):
            edits.append(Edit(number, place, written, edited.original[start:end], len(spans) + cause))
        for mention in text.mentions:
            span = _span(mention, text)
            if mention.kind in (NAME, TITLE):
                score = 1.0 if mention.number < people.known else span.score
                span = replace(span, person=numbers.setdefault(mention.number, len(numbers)), score=score)
            spans.append(span)
            terms.append(_term(mention, span, text.piece))
            if mention.kind == NAME:
                names.setdefault(mention.number, []).append((mention, span))
    kept = (_span(one._replace(stand_in=one.text or " "), text) for text in texts for one in text.kept)
    return Hidden(
        text=messages.refilled(source, pieces),
        spans=spans,
        purpose=request.purpose,
        kept=[replace(span, stand_in=span.text) for span in kept],
        pieces=pieces,
        edits=edits,
        people=[_as_written(people.all[number], names[number]) for number in numbers],
        terms=list(dict.fromkeys(filter(None, terms))),
        asides=sum(text.piece.aside for text in texts),
    )
