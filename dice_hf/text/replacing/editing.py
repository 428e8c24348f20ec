"""Writes the stand-ins into a request's strings, and records every change in a `Hidden`."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from dice_hf.text import english, messages
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.finding.mentions import Mention
from dice_hf.text.finding.working import WorkingRequest, WorkingText
from dice_hf.text.hidden import Hidden
from dice_hf.text.messages import Source
from dice_hf.text.people import Person, tidy
from dice_hf.text.records import LABEL, NAME, TERM, TITLE, Edit, HiddenTerm, Span
from dice_hf.text.shapes import CHOICE, KEY, NOTE, Piece
from dice_hf.text.tagging import HAS
from dice_hf.text.wording import reworded


def edit(source: Source, request: WorkingRequest) -> Hidden:
    """Return the hidden form of `source`, whose strings are in `request` with their mentions linked."""
    pieces: list[str] = []
    edits: list[Edit] = []
    spans: list[Span] = []
    terms: dict[HiddenTerm, None] = {}  # A set that keeps its order.
    # Both are by a person's index in `request.people`, which also holds listed people who are never named.
    span_numbers: dict[int, int] = {}
    names: dict[int, list[tuple[Mention, Span]]] = defaultdict(list)

    for piece, (text, edited) in enumerate(zip(request.texts, _edited_texts(request.texts), strict=True)):
        pieces.append(edited.text)
        for change, start in zip(edited.changes, edited.starts, strict=True):
            original = edited.original[change.start : change.end]
            edits.append(Edit(piece, start, change.text, original, span=len(spans) + change.cause))
        for mention in text.mentions:
            span = _span(mention, text)
            if mention.kind in (NAME, TITLE):
                person = span_numbers.setdefault(mention.number, len(span_numbers))
                is_listed = mention.number < request.people.listed_count
                span = replace(span, person=person, score=1.0 if is_listed else span.score)
            if mention.kind == NAME:
                names[mention.number].append((mention, span))
            if term := _term(mention, span, text.piece):
                terms[term] = None
            spans.append(span)

    return Hidden(
        text=messages.refilled(source, pieces),
        spans=spans,
        purpose=request.purpose,
        kept=[_kept_span(mention, text) for text in request.texts for mention in text.kept],
        pieces=pieces,
        edits=edits,
        people=[_as_written(request.people.all[index], names[index]) for index in span_numbers],
        terms=list(terms),
        asides=sum(text.piece.aside for text in request.texts),
    )


def _edited_texts(texts: Sequence[WorkingText]) -> list[Aligned]:
    """Edit each text. Two JSON keys that would become the same are numbered, or a value would be lost."""
    original_of_key = {
        one.piece.text: one.piece.text for one in texts if one.piece.kind == KEY and not one.mentions
    }
    results = []
    for text in texts:
        edited = unique = _edited(text)
        if text.piece.kind == KEY:
            numbers = count(2)
            while (
                original_of_key.setdefault(unique.text, edited.original) != edited.original and edited.changes
            ):
                *rest, last = edited.changes
                unique = Aligned(edited.original, [*rest, last._replace(text=f"{last.text} {next(numbers)}")])
        results.append(unique)
    return results


def _edited(text: WorkingText) -> Aligned:
    """Return the original string with the changes that its mentions call for."""
    passage, original = text.passage, text.piece.text
    verbs = _plural_verbs(text)
    replacements = [
        mention.replacement(passage)._replace(verbs=verbs.get(mention.first.unit, ()))
        for mention in text.mentions
    ]
    changes = []
    for change in text.view.carried_back(reworded(passage.text, replacements).changes):
        is_in_a_link = "%20" in original[max(0, change.start - 3) : change.end + 3]
        changes.append(change._replace(text=change.text.replace(" ", "%20")) if is_in_a_link else change)
    return Aligned(original, changes)


def _plural_verbs(text: WorkingText) -> dict[int, list[Change]]:
    """Return the changes to its verbs that each "he" or "she" needs as "they", by the pronoun's unit.

    The detector tags the verbs that agree with such a pronoun. Each belongs to the pronoun before it, except
    in a question such as "doesn't she".
    """
    subjects = [word.unit for word in text.words if word.text.lower() in ("he", "she")]
    changes: dict[int, list[Change]] = {subject: [] for subject in subjects}
    for unit, tag in text.tags.items():
        if not (tag.verb and subjects) or unit in text.protected:
            continue
        start, end = text.passage.places[unit]
        verb = text.passage.text[start:end]
        plural = english.plural_verb(verb, means_has=tag.verb == HAS)
        if plural == verb:
            continue
        following = bisect_left(subjects, unit)
        stands_before_pronoun = following < len(subjects) and subjects[following] <= unit + 2
        is_question = (
            stands_before_pronoun and unit - 1 not in changes and plural.lower() in english.SINGULAR_VERBS
        )
        subject = subjects[following if is_question or following == 0 else following - 1]
        changes[subject].append(Change(start, end, plural))
    return changes


def _span(mention: Mention, text: WorkingText) -> Span:
    replacement = mention.replacement(text.passage)
    start, end = text.view.back(replacement.start, replacement.end)
    written = text.piece.text[start:end].rstrip()
    return Span(
        start=start,
        end=start + len(written),
        text=written,
        stand_in=mention.stand_in if mention.answer else replacement.wording.rstrip(),
        role=mention.finding.role if mention.finding else mention.kind,
        classes=dict(mention.finding.before) if mention.finding else {},
        score=round(mention.score, 3),
        message=text.piece.message,
    )


def _kept_span(mention: Mention, text: WorkingText) -> Span:
    span = _span(mention, text)
    return replace(span, stand_in=span.text)


def _term(mention: Mention, span: Span, piece: Piece) -> HiddenTerm | None:
    """Return what restoring needs to know of a mention, if it needs more than the mention's person."""
    if mention.kind == NAME:
        is_special = not mention.stand_in.istitle() or mention.address_separator or "," in mention.stand_in
        return (
            HiddenTerm(NAME, mention.text, mention.stand_in, NAME, person=span.person) if is_special else None
        )
    finding = mention.finding
    if piece.kind == NOTE or (piece.kind == CHOICE and piece.aside):
        return None  # A tool's definition says what a reply may hold, and nothing about anyone.
    if finding and finding.after and mention.slot != TITLE:
        return None  # The target showed the model a group, so the model's words are no guess.
    describes_someone = mention.kind in (TERM, LABEL) and not piece.aside
    gender = finding.before.get("gender", "") if finding and describes_someone else ""
    full_stop = "." if mention.slot == TITLE and mention.last.after.startswith(".") else ""
    return HiddenTerm(mention.kind, mention.text + full_stop, mention.stand_in, mention.slot, gender)


def _as_written(person: Person, mentions: Sequence[tuple[Mention, Span]]) -> Person:
    """Spell each half of a name as the text first had it alone, such as "Mary Ann" or "Ms. Garcia"."""
    for mention, span in reversed(mentions):
        if mention.stand_in == person.given_stand_in:
            person = replace(person, given=tidy(mention.text))
        elif mention.stand_in == person.family_stand_in:
            person = replace(person, family=tidy(mention.text))
        elif span.text.endswith(".") and person.full.endswith(mention.last.text):
            person = replace(person, full=f"{person.full}.")
    return person
