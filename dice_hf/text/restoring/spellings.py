"""Each way in which a reply may write a stand-in outside a copied passage, and what it stands for."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, product
from urllib.parse import quote

from dice_hf.text import english
from dice_hf.text.english import is_function_word, takes_an
from dice_hf.text.people import Person, squashed
from dice_hf.text.records import LABEL, NAME, TERM, TITLE, Term
from dice_hf.text.restoring import clauses
from dice_hf.text.slots import NOUN_SLOTS
from dice_hf.text.units import capitalised

_WORD_BEFORE = re.compile(r"(?<![^\W_])([^\W\d_]{2,})(?: [A-Z]\.)? \Z")
_WORD_AFTER = re.compile(r"(?: [A-Z]\.)? ([^\W\d_]{2,})")
_PAIR = re.compile(r"\b(?=([A-Z]\w{1,20},? [A-Z]\w{1,20}))")
_IN_A_HEADING = re.compile(r"(?:^|\n)[\W\d]*(?:[A-Z]\w* )*\Z")

Original = tuple[str, bool]
"""A text, and whether it is a name. There are dozens a person, and the collector skips plain tuples."""


def _names(person: Person) -> dict[str, str]:
    """The stand-in in prose, whole and in halves."""
    given, family = person.given_stand_in, person.family_stand_in
    names = {given: person.given, family: person.family}
    if given and family and person.given:
        names[f"{given} {family}"] = person.full or f"{person.given} {person.family}"
    names.pop("", None)
    return names


def _spellings(person: Person) -> Iterator[tuple[str, str]]:
    yield from _names(person).items()
    given, family = person.given_stand_in, person.family_stand_in
    if family and person.family:
        yield english.plural(family), english.plural(person.family)
    if given and family and person.given and person.family:
        first, last = person.given[0], next(filter(str.isupper, person.family), person.family[0])
        yield f"{given[0]}. {family}", f"{first}. {person.family}"
        yield f"{given} {family[0]}.", f"{person.given} {last}."
        yield f"{family}, {given[0]}.", f"{person.family}, {first}."
        yield f"{given}%20{family}", quote(person.full or f"{person.given} {person.family}")
        for gap in (".", "_", "-", "+", ""):
            yield given + gap + family, squashed(person.given) + gap + squashed(person.family)
            yield given[0] + gap + family, first + gap + squashed(person.family)


def _after_a_title(person: Person) -> Iterator[tuple[str, str]]:
    """Each stand-in that may follow a title, with what the two stand for."""
    if person.pool and not person.title:
        return  # The decoder saw the gender, and its title is no guess.
    for stand_in, name in _names(person).items():
        # With no title to put back, the whole name is right whoever the person is.
        # So it is where the title and the given name disagree, since they may be two people's.
        titled = person.title and (stand_in == person.family_stand_in or len(person.genders) < 2)
        yield stand_in, f"{person.title} {name}" if titled else person.full or name


def _labels(term: Term) -> Iterator[tuple[str, str]]:
    """Each way to write a term's label, with the term. A field's value comes back exactly as it was."""
    lower, is_noun = term.stand_in[0].lower() + term.stand_in[1:], term.slot in NOUN_SLOTS
    texts = {lower: term.text.lower() if is_noun else term.text}
    texts[capitalised(lower)] = capitalised(term.text, is_noun and term.stand_in == lower)
    for label, text in texts.items():
        yield label, text
        if takes_an(text) != takes_an(label):
            for article in "aA":
                yield f"{article}{'n' * takes_an(label)} {label}", f"{article}{'n' * takes_an(text)} {text}"


class Forms:
    """The stand-ins of one prompt. `shown` is the rest of it: what was not edited."""

    def __init__(self, people: Sequence[Person], terms: Sequence[Term], shown: str) -> None:
        self._people, self._terms, self._shown = people, terms, shown
        self._given = {person.given_stand_in for person in people}
        self._stand_ins = self._given | {person.family_stand_in for person in people}

    @cached_property
    def _titled(self) -> dict[str, Original]:
        pairs = (pair for person in self._people for pair in _after_a_title(person))
        return {case(form): (case(name), True) for form, name in pairs for case in (str, str.upper)}

    @cached_property
    def _anywhere(self) -> dict[str, Original]:
        table: dict[str, Original] = {}
        # With no name after it, a title is put back if there is no doubt which.
        titles = [term for term in self._terms if term.slot == TITLE]
        titles = [term for term in titles if term.kind == TERM] or titles
        if len({term.text for term in titles}) == 1:
            table[f"{titles[0].stand_in}."] = titles[0].text, False
        for person in self._people:
            for form, name in _spellings(person):
                table |= {case(form): (case(name), True) for case in (str.lower, str.upper, str)}
        for term in reversed(self._terms):
            if term.kind == NAME:
                table[term.stand_in] = term.text, True
            elif term.kind == LABEL:
                table |= {label: (text, False) for label, text in _labels(term)}
        return table

    @cached_property
    def firsts(self) -> frozenset[str]:
        """The words at which a form may start, in lower case."""
        starts = (word[0].lower() for form in self._anywhere for word in islice(clauses.words(form), 1))
        return frozenset(starts) | (english.TITLES if self._people else frozenset())

    @cached_property
    def _shown_pairs(self) -> frozenset[str]:
        """The prompt's own "Parker, Colorado"."""
        return frozenset(_PAIR.findall(self._shown))

    def find(
        self, before: str, text: str, ends: Sequence[int], is_last: bool, in_code: bool
    ) -> tuple[int, str] | None:
        """Return the length of the longest form that opens `text`, and what to write for it.

        A form stops at one of the `ends` of the text's words, or at a full stop there. If the reply `is_last`
        and stops within a surname's stand-in, the name is completed.
        """
        title = english.TITLE.match(text)
        tables = [(title.end(), self._titled), (0, self._anywhere)] if title else [(0, self._anywhere)]
        for start, table in tables if is_last else ():
            given, _, begun = text[start:].rpartition(" ")
            if begun.isalpha() and (given or start) and text[start:] not in table:
                for person in self._people:
                    form = f"{person.given_stand_in} " * bool(given) + person.family_stand_in
                    if form.startswith(text[start:]) and form in table:
                        return len(text), table[form][0]
        if self._is_someone_else(before, text[: ends[0]], text[ends[0] :]):
            return None
        stops = sorted({*ends, *(end + 1 for end in ends if text[end : end + 1] == ".")}, reverse=True)
        for (start, table), end in product(tables, stops):
            if found := table.get(form := text[start:end]):
                name, following = found[0], text[end : end + 1]
                is_handle = {before[-1:], following} & {"_", "@"} or (in_code and form.islower())
                if found[1] and is_handle and " " not in text[:end]:
                    name = re.sub(r"[^\w.]" if form.isalpha() else r"[\s'’\"]", "", name)
                return end, name.removesuffix(".") if found[1] and following == "." else name
        return None

    def _is_someone_else(self, before: str, word: str, after: str) -> bool:
        """Whether one word of a stand-in is here part of another name, as in "Dorothy Parker"."""
        if word not in self._stand_ins:
            return False
        if (pair := _PAIR.match(word + after)) and pair[1] in self._shown_pairs:
            return True
        if (found := _WORD_AFTER.match(after)) and found[1].istitle() and not is_function_word(found[1]):
            in_a_heading = _IN_A_HEADING.search(before) and english.is_common(found[1])
            return found[1] not in self._stand_ins and not in_a_heading
        if word in self._given or not (found := _WORD_BEFORE.search(before)) or not found[1].istitle():
            return False
        return not (found[1] in self._stand_ins or english.is_common(found[1]))
