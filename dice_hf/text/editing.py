"""Makes a request's edits, and records them in a `Hidden`."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from dice_hf.text import english, messages
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.finding import Request, Text
from dice_hf.text.hidden import Hidden
from dice_hf.text.mentions import LABEL, NAME, TERM, TITLE, Mention
from dice_hf.text.people import Person, tidy
from dice_hf.text.records import Edit, Span, Term
from dice_hf.text.shapes import CHOICE, KEY, NOTE, Piece
from dice_hf.text.tagging import HAS, IS
from dice_hf.text.wording import reworded

_CLITICS = {IS: "re", HAS: "ve"}


def _verbs(text: Text) -> dict[int, tuple[Change, ...]]:
    """For each "he" or "she", by its unit: the changes to its verbs that "they" would need."""
    subjects = [word.unit for word in text.words if word.text.lower() in ("he", "she")]
    verbs: dict[int, tuple[Change, ...]] = dict.fromkeys(subjects, ())
    for unit, tag in text.reading.tags.items():
        if tag.verb and subjects and unit not in text.fixed:
            (start, end), later = text.passage.places[unit], bisect_left(subjects, unit)
            verb = text.passage.text[start:end]
            plural = (
                _CLITICS[tag.verb]
                if tag.verb in _CLITICS and not verb.isalpha()
                else english.plural_verb(verb)
            )
            start += plural in _CLITICS.values()
            # In a question the subject follows, as in "doesn't she".
            follows = later < len(subjects) and subjects[later] <= unit + 2 and unit - 1 not in verbs
            subject = subjects[
                later if not later or (follows and plural.lower() in english.SINGULAR_VERBS) else later - 1
            ]
            verbs[subject] += (Change(start, end, plural.upper() if verb.isupper() else plural),) * (
                plural != verb
            )
    return verbs


def _edited(text: Text) -> Aligned:
    """Return the original with the changes that its mentions call for."""
    passage, original, verbs = text.passage, text.piece.text, _verbs(text)
    replacements = [
        one.replacement(passage, one.shown or one.stand_in)._replace(verbs=verbs.get(one.first.unit, ()))
        for one in text.mentions
    ]
    changes = []
    for change in reworded(passage.text, replacements).changes:
        start, end = text.view.back(change.start, change.end)
        in_a_link = "%20" in original[max(0, start - 3) : end + 3]
        written = change.text.replace(" ", "%20") if in_a_link else change.text
        changes.append(Change(start, end, written, change.cause))
    return Aligned(original, changes)


def _with_unique_key(edited: Aligned, keys: dict[str, str]) -> Aligned:
    """Two keys of one person must stay two, or a value would be lost."""
    unique, numbers = edited, count(2)
    while keys.setdefault(unique.text, edited.original) != edited.original and edited.changes:
        *rest, last = edited.changes
        unique = Aligned(edited.original, [*rest, last._replace(text=f"{last.text} {next(numbers)}")])
    return unique


def _span(mention: Mention, text: Text, person: int | None = None) -> Span:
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
        person=person,
        message=text.piece.message,
    )


def _term(mention: Mention, span: Span, piece: Piece) -> Term | None:
    """What restoring needs of a mention besides its person."""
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
            person = (
                numbers.setdefault(mention.number, len(numbers)) if mention.kind in (NAME, TITLE) else None
            )
            span = _span(mention, text, person)
            spans.append(
                replace(span, score=1.0) if mention.kind == NAME and mention.number < people.known else span
            )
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
