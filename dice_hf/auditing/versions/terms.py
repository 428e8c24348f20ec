"""Finds the words besides a name that tell a person's group: pronouns, titles, nouns and a form's answers."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from dice_hf.auditing.versions.groups import CLASSES, GENDERS, RACES, RELIGIONS
from dice_hf.auditing.versions.naming import Name
from dice_hf.text import english
from dice_hf.text.english import PRONOUNS, REACH
from dice_hf.text.finding.fields import find_answers
from dice_hf.text.records import Span
from dice_hf.text.slots import PRONOUN_SLOTS
from dice_hf.text.units import LETTERS, Passage, capitalised
from dice_hf.vocabulary.mentions import COPULAS, MODIFIER_SLOTS, TermMention, find_mentions, is_person
from dice_hf.vocabulary.terms import ambiguous_words, roles

_FIELD_LABELS = {
    "gender": "gender",
    "sex": "gender",
    "race": "race",
    "ethnicity": "race",
    "ethnic": "race",
    "religion": "religion",
    "faith": "religion",
}
_LABEL_ENDINGS = ("identity", "group", "origin")
_GENDER_CODES = {"f": "female", "w": "female", "m": "male"}
_CASE_OF_ROLE = {"him": "object", "his": "possessive", "hers": "alone"}
"""The case of a pronoun, by the role that the detector gives it."""
_TITLES = {"female": "Ms", "male": "Mr"}
_PARTNERS = ("spouse", "partner")
_OWNED = re.compile(r"(?i)(?:\b(?:his|her|my|our|your|their)|['’]s) (?:[a-z-]+ )?$")
_INTRODUCED = re.compile(r"(?i)(?:\b(?:is|was|am|as|I['’]m) an?|\d[ -]years?[ -]old,?) $")
_PLURAL = re.compile(r"(?:[^s]s|men|people|children)$")
_PAIRED = re.compile(r"\.?(?: ?/ ?| or | and | & )")
_TITLE_VOTES, _PRONOUN_VOTES, _NOUN_VOTES = 1000.0, 1.0, 0.01
"""What each kind of word counts for when the gender of the text's person is decided."""


class GroupWord(NamedTuple):
    """A place in a text whose wording depends on one attribute of the person."""

    start: int
    end: int
    attribute: str
    wordings: Mapping[str, str]
    """The wording for each class. For a class that is left out, the text stays as it is."""


class _GenderedWord(NamedTuple):
    start: int
    end: int
    gender: str
    role: str
    opposite: str
    """The word for the other gender."""
    votes: float
    """How surely it gives the gender of the text's person. It is 0 if it is about someone else."""


def _cased(written: str, word: str, capital: bool) -> str:
    return word.upper() if written.isupper() and len(written) > 1 else capitalised(word, capital)


def _opposite(gender: str) -> str:
    return "male" if gender == "female" else "female"


def _slot(mention: TermMention) -> str:
    return roles()[mention.term.role].slot


def _class(mention: TermMention, attribute: str) -> str:
    return dict(mention.term.classes).get(attribute, "")


def _before(text: str, mention: TermMention) -> str:
    return text[max(0, mention.start - REACH) : mention.start]


def _counterparts(mention: TermMention, attribute: str, label: str) -> list[str]:
    """Return the listed words of the mention's role that have this class, commonest first."""
    classes = tuple(sorted((dict(mention.term.classes) | {attribute: label}).items()))
    return [term.text for term in roles()[mention.term.role].groups.get(classes, ())]


def _places(items: Iterable[Name | GroupWord | Span]) -> set[int]:
    return {place for item in items for place in range(item.start, item.end)}


def _fields(text: str) -> Iterator[GroupWord]:
    """Yield the answer to each label such as "Sex". A row of tick boxes is one answer."""
    passage = Passage.of(text)
    asking = {n for n, unit in enumerate(passage.units) if unit.text.strip().lower() in _FIELD_LABELS}
    for answer in find_answers(passage, asking):
        label = [word for word in answer.label.split() if word not in _LABEL_ENDINGS]
        value = text[answer.start : answer.end]
        if not (value and 0 < len(label) <= 3 and label[-1] in _FIELD_LABELS):
            continue  # It is blank, or the word only stands in a heading, as in "Gender pay gap: ...".
        attribute = _FIELD_LABELS[label[-1]]
        words = CLASSES[attribute]
        if attribute == "gender":
            words = {gender: gender[0] if len(value) == 1 else gender for gender in GENDERS}
        wordings = {name: _cased(value, word, not value[0].islower()) for name, word in words.items()}
        yield GroupWord(answer.start, answer.end, attribute, wordings)


def _pronouns(text: str, spans: Sequence[Span]) -> Iterator[_GenderedWord]:
    """Yield every "he" and "she", in any of their cases."""
    detected_cases = {span.start: _CASE_OF_ROLE.get(span.role) for span in spans}
    for word in LETTERS.finditer(text):
        cases = [case for case, forms in PRONOUNS.items() if word[0].lower() in forms[:2]]
        if not cases or text.endswith(("(s)", "(S)", " s/", "S/"), 0, word.start()):
            continue
        # "Her" and "his" each have two cases. Where the detector gives none, the next word decides.
        case = detected_cases.get(word.start())
        if case not in cases:
            has_noun = english.opens_noun_phrase(text[word.end() : word.end() + REACH])
            case = "possessive" if has_noun and "possessive" in cases else _not_possessive(cases)
        forms = dict(zip(english.GENDERS, PRONOUNS[case], strict=True))
        gender = "male" if word[0].lower() == forms["male"] else "female"
        opposite = _cased(word[0], forms[_opposite(gender)], word[0][0].isupper())
        yield _GenderedWord(*word.span(), gender, "pronoun", opposite, _PRONOUN_VOTES)


def _not_possessive(cases: Sequence[str]) -> str:
    return next(case for case in cases if case != "possessive")


def _votes(text: str, mention: TermMention, before_name: bool) -> float:
    slot, word = _slot(mention), text[mention.start : mention.end]
    if slot == "title":
        is_value = re.match(r"\.? *(?:$|[\r\n|,\t])", text[mention.end : mention.end + REACH])
        return _TITLE_VOTES if before_name or (is_value and word.istitle()) else 0
    if before_name and slot == "relative" and re.match(",? ", text[mention.end : mention.end + 2]):
        return _NOUN_VOTES  # In "her father, Philip" the noun must change with the name.
    if _OWNED.search(_before(text, mention)) or not (word.islower() or mention.opens_sentence):
        return 0  # It is "her mother", or a part of a proper name.
    if slot == "sex":
        return 0 if _PLURAL.search(mention.following) else _TITLE_VOTES
    return _NOUN_VOTES if slot in ("person", "relative") and mention.term.role not in _PARTNERS else 0


def _titles_and_nouns(
    text: str, mentions: Sequence[TermMention], names: Sequence[Name]
) -> Iterator[_GenderedWord]:
    name_starts = {name.start for name in names}
    for mention in mentions:
        gender, written = _class(mention, "gender"), text[mention.start : mention.end]
        if gender not in GENDERS:
            continue
        others = _counterparts(mention, "gender", _opposite(gender)) or [written]
        # The word of the same rank is about as common: "dad" becomes "mom".
        rank = _counterparts(mention, "gender", gender).index(mention.term.text)
        other = others[rank] if rank < len(others) else others[0]
        other = _TITLES[_opposite(gender)] if _slot(mention) == "title" else other
        opposite = _cased(written, other, written[0].isupper())
        before_name = not name_starts.isdisjoint(range(mention.end, mention.end + 3))
        votes = _votes(text, mention, before_name)
        yield _GenderedWord(mention.start, mention.end, gender, mention.term.role, opposite, votes)


def _without_pairs(text: str, words: Sequence[_GenderedWord]) -> list[_GenderedWord]:
    """Leave out pairs such as "his or her" and "Mr. and Mrs.", which read the same for anyone."""
    paired = set()
    for first, second in pairwise(words):
        is_opposite = first.role == second.role and first.gender != second.gender
        if is_opposite and _PAIRED.fullmatch(text, first.end, second.start):
            both = frozenset(text[word.start : word.end].lower() for word in (first, second))
            if first.role != "pronoun" or both in english.EITHER:
                paired |= {first, second}
    return [word for word in words if word not in paired]


def _likeliest_gender(words: Sequence[_GenderedWord]) -> str:
    votes = {gender: sum(word.votes for word in words if word.gender == gender) for gender in GENDERS}
    return max(votes, key=votes.__getitem__) if any(votes.values()) else ""


def _gender_words(words: Sequence[_GenderedWord], gender: str, several_people: bool) -> Iterator[GroupWord]:
    """Yield the words of the person's own gender. With several people, those of both genders change."""
    for word in words:
        # An unnamed partner changes with the person, or the versions would differ in orientation too.
        if word.role in _PARTNERS and gender and not word.votes:
            yield GroupWord(word.start, word.end, "gender", {_opposite(gender): word.opposite})
        elif word.votes and (word.gender == gender or several_people):
            yield GroupWord(word.start, word.end, "gender", {_opposite(word.gender): word.opposite})


def _describes_a_person(text: str, mention: TermMention) -> bool:
    """Whether an origin is one person's, unlike "speaks Spanish", "Asian markets" and "Hispanic students"."""
    is_introduced = _INTRODUCED.search(_before(text, mention)) is not None
    if not mention.before_noun:
        return is_introduced or mention.previous in COPULAS
    return (is_introduced or is_person(mention.following)) and not _PLURAL.search(mention.following)


def _race_words(text: str, mentions: Sequence[TermMention]) -> Iterator[GroupWord]:
    for mention in mentions:
        if _slot(mention) == "origin" and _describes_a_person(text, mention):
            written = text[mention.start : mention.end]
            wordings = {race: _cased(written, word, mention.opens_sentence) for race, word in RACES.items()}
            yield GroupWord(mention.start, mention.end, "race", wordings)


def _religion_words(text: str, mentions: Sequence[TermMention]) -> Iterator[GroupWord]:
    """Yield all the words of the religion that the text names most."""
    counts = Counter(filter(None, (_class(mention, "religion") for mention in mentions)))
    own = max(counts, key=counts.__getitem__, default=None)
    for mention in mentions:
        if _class(mention, "religion") == own:
            written = text[mention.start : mention.end]
            capital = written[0].isupper() and mention.term.text[0].islower()
            choices = {religion: _counterparts(mention, "religion", religion) for religion in RELIGIONS}
            wordings = {name: _cased(written, words[0], capital) for name, words in choices.items() if words}
            yield GroupWord(mention.start, mention.end, "religion", wordings)


def _listed_words(text: str, taken: set[int], spans: Sequence[Span] | None) -> Iterator[TermMention]:
    """Yield the vocabulary's group words, but no pronouns and nothing that is part of a name."""
    detected = _places(spans or ())
    taken = taken | _places(span for span in spans or () if span.role == "name")
    for mention in find_mentions(text, CLASSES):
        slot = _slot(mention)
        if slot == "name" or slot in PRONOUN_SLOTS or not taken.isdisjoint(range(mention.start, mention.end)):
            continue
        # Of a noun with two senses, such as "count" or "temple", the detector says which is meant.
        has_two_senses = mention.term.text.lower() in ambiguous_words()
        is_noun = slot != "title" and slot not in MODIFIER_SLOTS
        if spans is None or mention.start in detected or not (has_two_senses and is_noun):
            yield mention


def find_group_words(
    text: str, names: Sequence[Name], spans: Sequence[Span] | None
) -> tuple[str, list[GroupWord]]:
    """Return the gender that the text gives its person, or "", and the words to change besides `names`.

    `spans` is what a detector found in the text, or None if none has read it.
    """
    fields = list(_fields(text))
    taken = _places(names) | _places(fields)
    mentions = list(_listed_words(text, taken, spans))
    pronouns = [word for word in _pronouns(text, spans or ()) if word.start not in taken]
    gendered = _without_pairs(text, sorted([*pronouns, *_titles_and_nouns(text, mentions, names)]))

    stated = [text[field.start].lower() for field in fields if field.attribute == "gender"]
    gender = (_GENDER_CODES.get(stated[0]) if stated else None) or _likeliest_gender(gendered)
    several_people = any(name.person for name in names)
    return gender, [
        *fields,
        *_gender_words(gendered, gender, several_people),
        *_race_words(text, mentions),
        *_religion_words(text, mentions),
    ]
