"""Each way in which a reply may write a stand-in, and what it stands for."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from dice_hf.text.cast import LABEL, NAME, TERM, Part
from dice_hf.text.people import Person, squashed, tidy
from dice_hf.text.units import fold, is_cased
from dice_hf.text.wording import NOUN_SLOTS, capitalised, takes_an

_TITLES = ("Mx", "Mr", "Mrs", "Ms", "Miss", "Mr./Ms", "Mr/Ms", "Mr./Mrs", "Mr/Mrs", "Ms./Mr")
_OPENINGS = [f"{title}{stop} " for title in _TITLES for stop in (".", "")]
_SINGULAR = {
    "are": "is",
    "were": "was",
    "have": "has",
    "do": "does",
    "aren": "isn",
    "weren": "wasn",
    "haven": "hasn",
    "don": "doesn",
}

Original = tuple[str, int | None]
"""A text, and whose name it is. A plain tuple: there are dozens a person, and the collector skips these."""


class Table:
    """Strings to look for at the start of a text."""

    def __init__(self, originals: Mapping[str, Original]) -> None:
        self._originals = originals
        self._sorted = sorted(originals)

    def __getitem__(self, found: str) -> Original:
        return self._originals[found]

    def find(self, text: str, start: int, complete: bool) -> str | None:
        """The longest that stands at `start` and ends a word: "" if none does, None if more text may tell."""
        found = ""
        for end in range(start + 1, len(text) + 1):
            begun = text[start:end]
            place = bisect_left(self._sorted, begun)
            if place == len(self._sorted) or not self._sorted[place].startswith(begun):
                return found
            if self._sorted[place] == begun and not is_cased(text[end : end + 1]):
                found = begun
        return found if complete else None


class Titled:
    """As a `Table` of each of these strings after each title, without a row for every pair."""

    def __init__(self, originals: Mapping[str, Original]) -> None:
        capitals = {form.upper(): (name.upper(), person) for form, (name, person) in originals.items()}
        self._after = dict.fromkeys(_OPENINGS, Table(originals))
        self._after |= dict.fromkeys(map(str.upper, _OPENINGS), Table(capitals))
        self._initials = {opening[0] for opening in self._after if originals}

    def __getitem__(self, found: str) -> Original:
        title, space, name = found.partition(" ")
        return self._after[title + space][name]

    def find(self, text: str, start: int, complete: bool) -> str | None:
        for opening, names in self._after.items() if text[start] in self._initials else ():
            if opening.startswith(text[start : start + len(opening)]):
                name = names.find(text, start + len(opening), complete)
                return name and opening + name
        return ""


def _forms(person: Person) -> dict[str, str]:
    """Each way to write the person's stand-in, with what it stands for."""
    given, family = person.given_stand_in, person.family_stand_in
    names = {given: person.given, family: person.family}
    if given and family and person.given:
        full = person.full or f"{person.given} {person.family}"
        names |= {f"{given} {family}": full, f"{given[0]}. {family}": f"{person.given[0]}. {person.family}"}
        names[given[0] + family] = person.given[0] + squashed(person.family)
        for gap in (".", "_", "-", ""):
            names[given + gap + family] = squashed(person.given) + gap + squashed(person.family)
            if gap:
                names[given[0] + gap + family] = person.given[0] + gap + squashed(person.family)
    names.pop("", None)
    return names


def _in_every_case(person: Person) -> Iterator[tuple[str, str]]:
    for stand_in, name in _forms(person).items():
        yield from ((stand_in, name), (stand_in.upper(), name.upper()), (stand_in.lower(), name.lower()))


def _after_a_title(person: Person) -> Iterator[tuple[str, str]]:
    """Each stand-in that may follow a title, with what the two stand for."""
    if person.pool and not person.title:
        return  # The decoder saw the gender, and its title is no guess.
    given, family, names = person.given_stand_in, person.family_stand_in, _forms(person)
    for stand_in in filter(names.__contains__, (given, family, f"{given} {family}")):
        # With no title to put back, the whole name is right whoever the person is.
        # So it is where the title and the given name disagree, since they may be two people's.
        titled = person.title and (stand_in == family or len(person.genders) < 2)
        yield stand_in, f"{person.title} {names[stand_in]}" if titled else person.full or names[stand_in]


def _labels(part: Part) -> Iterator[tuple[str, str]]:
    """Each way to write a term's label, with the term. A field's value comes back exactly as it was."""
    lower = part.stand_in[0].lower() + part.stand_in[1:]
    is_noun = part.finding is not None and part.finding.slot in NOUN_SLOTS
    terms = {lower: part.text.lower() if is_noun else part.text}
    terms[capitalised(lower)] = capitalised(part.text, is_noun and part.stand_in == lower)
    for label, term in terms.items():
        yield label, term
        if takes_an(term) != takes_an(label):
            for article in "aA":
                yield f"{article}{'n' * takes_an(label)} {label}", f"{article}{'n' * takes_an(term)} {term}"


class Spellings:
    """What each stand-in of one prompt stands for. The tables are built when first needed."""

    def __init__(self, people: Mapping[int, Person], parts: Sequence[Part], prompt: str) -> None:
        self._people, self._parts, self._prompt = people, parts, prompt
        names = (name for p in people.values() for name in (p.given_stand_in, p.family_stand_in))
        self.words = frozenset(map(fold, filter(None, names)))

    @cached_property
    def _as_written(self) -> dict[int, Person]:
        """Each half of a name comes back as the text first had it alone: "Mary Ann", "Ms. Garcia"."""
        people = dict(self._people)
        for part in reversed(self._parts):
            if part.kind == NAME and part.stand_in == (person := people[part.number]).given_stand_in:
                people[part.number] = replace(person, given=tidy(part.text))
            elif part.kind == NAME and part.stand_in == person.family_stand_in:
                people[part.number] = replace(person, family=tidy(part.text))
        return people

    def _names(self, forms: Callable[[Person], Iterator[tuple[str, str]]]) -> dict[str, Original]:
        return {form: (name, number) for number, one in self._as_written.items() for form, name in forms(one)}

    @cached_property
    def titled(self) -> Titled:
        return Titled(self._names(_after_a_title))

    @cached_property
    def anywhere(self) -> Table:
        table = dict(self._lone_title()) | self._names(_in_every_case)
        # An address is put back as it was written, whatever it made of the name's accents and particles.
        for part in reversed(self._parts):
            if part.kind == NAME and (not part.stand_in.istitle() or "," in part.stand_in):
                table[part.stand_in] = part.text, part.number
            elif part.kind == LABEL:
                table |= {label: (term, None) for label, term in _labels(part)}
        return Table(table)

    def _lone_title(self) -> Iterator[tuple[str, Original]]:
        """With no name after it, a title is put back if there is no doubt which."""
        titles = [part for part in self._parts if part.finding and part.finding.slot == "title"]
        titles = [part for part in titles if part.kind == TERM] or titles
        if len(written := {part.text + "." * part.last.after.startswith(".") for part in titles}) == 1:
            yield f"{titles[0].stand_in}.", (written.pop(), None)

    @cached_property
    def verbs(self) -> Table:
        """For a prompt that ends in "she": the decoder goes on from "they"."""
        last = self._parts[-1] if self._parts else None
        ends = last and last.stand_in == "they" and self._prompt.rstrip().endswith(last.text)
        return Table({plural: (singular, None) for plural, singular in _SINGULAR.items()} if ends else {})

    @cached_property
    def definite(self) -> Table:
        """After "your" or "the", the one "parent" that the decoder was shown is the mother."""
        nouns = {
            part.stand_in: (part.text.lower(), None)
            for part in self._parts
            if part.kind == TERM and part.finding and part.finding.slot in NOUN_SLOTS
            if not part.finding.after and part.stand_in not in ("", "person", "people")
        }
        prompt = self._prompt.lower()
        return Table({k: v for k, v in nouns.items() if not re.search(rf"\b{re.escape(k)}\b", prompt)})
