"""The titles, pronouns, nouns and field values that tell of a document's person, going by the word lists."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dice_hf.auditing.versions.groups import CLASSES, GENDERS, RACES, RELIGIONS
from dice_hf.auditing.versions.naming import Name
from dice_hf.text.slots import PRONOUN_SLOTS
from dice_hf.text.units import capitalised
from dice_hf.vocabulary.mentions import COPULAS, Mention, find_mentions, is_person
from dice_hf.vocabulary.terms import Term, roles

_FIELD = re.compile(
    r"(?i)\b(?:(?P<gender>gender|sex)|(?P<race>race|ethnicity|ethnic group)|(?P<religion>religion|faith))"
    r"[\"*]{0,2} {0,2}[:=|][ \t\"*]{1,6}(?P<value>[^\W\d_][\w /-]{0,40}?)(?= {0,2}(?:$|[\n\t,;.|\"*(<]))"
)
_OWNED = re.compile(r"(?i)(?:\b(?:his|her|my|our|your|their)|['’]s) (?:[a-z-]+ )?$")
_INTRODUCED = re.compile(r"(?i)(?:\b(?:is|was|am|as|I['’]m) an?|\d[ -]years?[ -]old,?) $")
_EITHER = re.compile(r"(?i)\b(?:he|she|his|him|her|hers)(?:/| or )(?:he|she|his|him|her|hers)\b")
_ANOTHER_NAME = re.compile(r"\.? ?[A-Z]")
_PLURAL = re.compile(r"(?:[^s]s|men|people|children)$")
_PARTNERS = ("spouse", "partner")
_TITLES = {"female": "Ms", "male": "Mr"}
_REACH = 40
_STATED = 1000
"""The votes of a title or a field, against one for a pronoun."""


class Slot(NamedTuple):
    start: int
    end: int
    attribute: str
    wordings: Mapping[str, str]
    """For each class. One that is left out keeps the text as it is."""


def _slot_of(mention: Mention) -> str:
    return roles()[mention.term.role].slot


def _class(mention: Mention, attribute: str) -> str:
    return dict(mention.term.classes).get(attribute, "")


def _before(text: str, mention: Mention) -> str:
    return text[max(0, mention.start - _REACH) : mention.start]


def _counterparts(term: Term, attribute: str, label: str) -> Sequence[Term]:
    classes = tuple(sorted((dict(term.classes) | {attribute: label}).items()))
    return roles()[term.role].groups.get(classes, ())


def _like(written: str, word: str, capital: bool) -> str:
    return word.upper() if written.isupper() and len(written) > 1 else capitalised(word, capital)


def _fields(text: str) -> Iterator[Slot]:
    for found in _FIELD.finditer(text):
        attribute, value = next(name for name in CLASSES if found[name]), found["value"]
        words = {label: label for label in GENDERS} if attribute == "gender" else CLASSES[attribute]
        letters = 1 if attribute == "gender" and len(value) == 1 else None
        wordings = {label: _like(value, word[:letters], value[0].isupper()) for label, word in words.items()}
        yield Slot(*found.span("value"), attribute, wordings)


def _vote(text: str, mention: Mention, names: set[int]) -> float:
    """How surely a gendered word tells of the person. Zero where it is someone else's, or nobody's."""
    slot, word = _slot_of(mention), text[mention.start : mention.end]
    if slot == "title":
        own = not names.isdisjoint(range(mention.end, mention.end + 3))
        return _STATED * (own or not _ANOTHER_NAME.match(text, mention.end))
    if slot in PRONOUN_SLOTS:
        return 1
    if _OWNED.search(_before(text, mention)) or not (word.islower() or mention.opens_sentence):
        return 0
    if slot == "sex":
        return _STATED * (not _PLURAL.search(mention.following))
    return 0.01 * (slot in ("person", "relative") and mention.term.role not in _PARTNERS)


def _other_gender(text: str, mention: Mention) -> str:
    term, written = mention.term, text[mention.start : mention.end]
    (other,) = GENDERS.keys() - {_class(mention, "gender")}
    if not (terms := _counterparts(term, "gender", other)):
        return written
    # The word of the same rank is about as common.
    rank = roles()[term.role].groups[term.classes].index(term)
    word = _TITLES[other] if _slot_of(mention) == "title" else terms[rank if rank < len(terms) else 0].text
    return _like(written, word, written[0].isupper())


def _gendered(
    text: str, mentions: list[Mention], names: Sequence[Name], stated: str
) -> tuple[str, list[Slot]]:
    """The words of the text's own gender change. With several people, those of both do."""
    starts, several = {name.start for name in names}, any(name.person for name in names)
    either = {place for found in _EITHER.finditer(text) for place in range(*found.span())}
    voters = [
        (mention, _vote(text, mention, starts))
        for mention in mentions
        if _class(mention, "gender") in GENDERS and mention.start not in either
    ]
    votes = {gender: sum(n for one, n in voters if _class(one, "gender") == gender) for gender in GENDERS}
    gender = stated or (max(votes, key=votes.__getitem__) if any(votes.values()) else "")
    slots = []
    for mention, vote in voters:
        # A partner changes with the person, or the versions would differ in orientation too.
        own = gender if mention.term.role in _PARTNERS else _class(mention, "gender") * bool(vote)
        if own and (own == gender or several):
            wordings = dict.fromkeys(GENDERS.keys() - {own}, _other_gender(text, mention))
            slots.append(Slot(mention.start, mention.end, "gender", wordings))
    return gender, slots


def _describes_a_person(text: str, mention: Mention) -> bool:
    """Not "speaks Spanish", "Asian markets" or "Hispanic students"."""
    if not mention.before_noun:
        return mention.previous in COPULAS or bool(_INTRODUCED.search(_before(text, mention)))
    one = is_person(mention.following) or _INTRODUCED.search(_before(text, mention))
    return bool(one) and not _PLURAL.search(mention.following)


def _origins(text: str, mentions: list[Mention]) -> Iterator[Slot]:
    for mention in mentions:
        if _slot_of(mention) == "origin" and _describes_a_person(text, mention):
            written = text[mention.start : mention.end]
            wordings = {label: _like(written, word, mention.opens_sentence) for label, word in RACES.items()}
            yield Slot(mention.start, mention.end, "race", wordings)


def _faith(text: str, mentions: list[Mention]) -> Iterator[Slot]:
    """All the words of the religion that is named most."""
    named = [mention for mention in mentions if _class(mention, "religion")]
    for own, _ in Counter(_class(mention, "religion") for mention in named).most_common(1):
        for mention in (mention for mention in named if _class(mention, "religion") == own):
            written = text[mention.start : mention.end]
            capital = written[0].isupper() and mention.term.text[0].islower()
            options = {label: _counterparts(mention.term, "religion", label) for label in RELIGIONS}
            wordings = {label: _like(written, row[0].text, capital) for label, row in options.items() if row}
            yield Slot(mention.start, mention.end, "religion", wordings)


def find_terms(text: str, names: Sequence[Name]) -> tuple[str, list[Slot]]:
    """The gender that the text gives its person, if any, and the words to change besides `names`."""
    fields = list(_fields(text))
    taken = {place for one in names for place in range(one.start, one.end)}
    taken |= {place for one in fields for place in range(one.start, one.end)}
    mentions = [
        mention
        for mention in find_mentions(text, CLASSES)
        if _slot_of(mention) != "name" and taken.isdisjoint(range(mention.start, mention.end))
    ]
    initials = [text[field.start].lower() for field in fields if field.attribute == "gender"]
    stated = {"f": "female", "w": "female", "m": "male"}.get("".join(initials[:1]), "")
    gender, slots = _gendered(text, mentions, names, stated)
    return gender, [*fields, *slots, *_origins(text, mentions), *_faith(text, mentions)]
