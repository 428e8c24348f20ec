"""Finds each place where a document names a person, and which parts of the name stand there."""

import calendar
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from dice_hf.auditing.versions.groups import GENDERS, Identity
from dice_hf.text import english
from dice_hf.text.finding.mentions import NAME, Mention, mentions_in
from dice_hf.text.finding.words import Word, words_in
from dice_hf.text.people import SUFFIX, People, Person, keys, squashed
from dice_hf.text.records import Span
from dice_hf.text.tagging import PERSON, Tag
from dice_hf.text.units import Passage, cased_like, fold

PLACEHOLDER = "{name}"
GIVEN, FAMILY, FULL = "{given}", "{family}", "{given} {family}"
_TITLES = english.TITLES | {"dr", "prof", "professor"}
_AFTER_A_VERB = ("i", "you", "he", "she", "it", "we", "they", "the", "this", "my", "your", "our")


class Name(NamedTuple):
    """A place in a text where a person's name stands."""

    start: int
    end: int
    form: str
    """A format string that takes `given` and `family`, such as "{family}, {given}"."""
    original: str = ""
    """The name as it was written. Its replacement copies its upper or lower case."""
    person: int = 0
    """Whose name it is, where a text has several people."""
    gender: str = ""
    """That person's gender, where the text's people may differ in it."""

    def written_for(self, person: Identity) -> str:
        return cased_like(self.original, self.form.format(given=person.given, family=person.family))


class NamedPerson(NamedTuple):
    """Someone whose name is varied."""

    name: str
    gender: str = ""
    spans: Sequence[Span] = ()
    """Where the detector found the name in the document."""


def placeholders(text: str, placeholder: str = PLACEHOLDER) -> list[Name]:
    """Find the placeholder for a whole name, `{first_name}` and `{last_name}`."""
    forms = {"{first_name}": GIVEN, "{last_name}": FAMILY, placeholder: FULL}
    pattern = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return [Name(*found.span(), forms[found[0]]) for found in re.finditer(pattern, text)]


def _has_another_sense(word: Word, following: Word | None) -> bool:
    """Whether a word with a capital is plainly no name here, as in "May 2020" and "Will you call?"."""
    if word.text in calendar.month_name:
        return bool(re.match(r"\.? \d", word.after) or re.search(r"\d $", word.before))
    opens_clause = word.opens_sentence and word.after == " " and english.is_common(word.text)
    return opens_clause and following is not None and following.text.lower() in _AFTER_A_VERB


def _form(mention: Mention, person: Person, titled: bool) -> str:
    """Return the format string that writes another name as this mention writes the person's."""
    has_given, has_family = person.parts_in(mention.text, titled)
    if not (has_given and has_family):
        return FAMILY if has_family or (titled and not person.full) else GIVEN
    if len(mention.words) == 1:  # The name is run together, as in "annaberg" or "aberg".
        has_whole_given = fold(squashed(person.given)) in fold(mention.text)
        return "{given}{family}" if has_whole_given else "{given[0]}{family}"
    first, second = mention.words[:2]
    is_initial = len(first.text) == 1 < len(person.given) and fold(first.text) == fold(person.given[0])
    if is_initial and second.before not in ("'", "’"):
        return "{given[0]}" + second.before + FAMILY
    if "," in SUFFIX.sub("", mention.text):
        return "{family}, {given}"
    gap = mention.address_separator or " "
    if fold(first.text) in person.surname_keys - person.given_keys:
        return FAMILY + gap + GIVEN
    return GIVEN + gap + FAMILY


def mentions_of(text: str, name: str) -> list[Name]:
    """Find a known name, whole or in part, in any case, with or without accents, and in addresses.

    This is the search that `hide=` uses, with no detector. In its place, each word of the name that has a
    capital is tagged as a person's.
    """
    first, _, rest = name.strip().partition(" ")
    has_title = bool(rest) and first.lower().rstrip(".") in _TITLES
    name = rest if has_title else name
    if not keys(name):
        return []
    # Any word may be an ordinary one, so that "will" and "young" are no names on their own.
    people, person = People(lambda word: True, [name]), Person.called(name, has_title)
    passage = Passage.of(text)
    words = words_in(passage.units, {}, ())
    after_title = set()
    for number, word in enumerate(words):
        if not people.called(word.text) or (word.text.islower() and not name.islower()):
            continue
        if number and words[number - 1].text.lower() in _TITLES and word.before in (" ", ".", ". "):
            after_title.add(word.unit)
        following = words[number + 1] if number + 1 < len(words) else None
        if word.unit in after_title or not _has_another_sense(word, following):
            words[number] = word._replace(tag=Tag(kind=PERSON, person=1.0))
    names = []
    for mention in mentions_in(words, people):
        if mention.kind == NAME:
            place = mention.replacement(passage, "")  # It takes in the full stop of a "Jr.".
            form = _form(mention, person, titled=mention.after_title or mention.first.unit in after_title)
            names.append(Name(place.start, place.end, form, mention.text))
    return names


def detected_people(spans: Sequence[Span]) -> list[NamedPerson]:
    """Return everyone whom the detector found, under their fullest name. Whoever is named most is first."""
    by_person = defaultdict(list)
    for span in spans:
        if span.role == "name":
            by_person[span.person].append(span)
    people = []
    for own in sorted(by_person.values(), key=len, reverse=True):
        genders = [span.classes["gender"] for span in own if span.classes.get("gender") in GENDERS]
        # A person who is alone has the gender of the text's pronouns, which is surer than that of a name.
        gender = genders[0] if genders and len(by_person) > 1 else ""
        name = max((span.text for span in own), key=lambda name: (len(keys(name)), not name.islower()))
        people.append(NamedPerson(name, gender, own))
    return people


def find_names(text: str, people: Sequence[NamedPerson], placeholder: str) -> list[Name]:
    """Find the placeholders and these people's names. Of two at one place, the earlier in the list counts.

    The people's own spans come first, so that the detector decides whose a shared surname is.
    """
    detected, searched = [], []
    for number, person in enumerate(people):
        own = [name._replace(person=number, gender=person.gender) for name in mentions_of(text, person.name)]
        searched += own
        for span in person.spans:
            covering = (name for name in own if name.start <= span.start and span.end <= name.end)
            # A nickname or a letter-spaced name has none of the name's words, so the search misses it.
            form = FULL if " " in span.text else GIVEN
            whole_span = Name(span.start, span.end, form, span.text, number, person.gender)
            detected.append(next(covering, whole_span))
    return placeholders(text, placeholder) + detected + searched
