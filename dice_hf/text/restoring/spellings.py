"""Lists each way in which a reply may write a stand-in, and finds those spellings outside copied passages."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from urllib.parse import quote

from dice_hf.text import english
from dice_hf.text.english import is_common, is_function_word, takes_an
from dice_hf.text.people import Person, squashed
from dice_hf.text.records import LABEL, NAME, TERM, TITLE, HiddenTerm
from dice_hf.text.restoring import clauses
from dice_hf.text.slots import NOUN_SLOTS
from dice_hf.text.units import capitalised

_WORD_BEFORE = re.compile(r"(?<![^\W_])([^\W\d_]{2,})(?: [A-Z]\.)? \Z")
_WORD_AFTER = re.compile(r"(?: [A-Z]\.)? ([^\W\d_]{2,})")
_CAPITALISED_PAIR = re.compile(r"\b(?=([A-Z]\w{1,20},? [A-Z]\w{1,20}))")
_IN_A_HEADING = re.compile(r"(?:^|\n)[\W\d]*(?:[A-Z]\w* )*\Z")

Originals = dict[str, tuple[str, bool]]
"""For each spelling, its original and whether that is a name.

Each person has dozens, so they are plain tuples, which the garbage collector stops tracking.
"""


class StandInSpellings:
    """The spellings of one prompt's stand-ins. `visible` is the part of the prompt that was not edited."""

    def __init__(self, people: Sequence[Person], terms: Sequence[HiddenTerm], visible: str) -> None:
        self._people, self._terms, self._visible = people, terms, visible
        self._given_names = {person.given_stand_in for person in people}
        self._names = self._given_names | {person.family_stand_in for person in people}

    @cached_property
    def first_words(self) -> frozenset[str]:
        """The words at which a spelling may start, in lower case."""
        words = (next(clauses.words(spelling), None) for spelling in self._anywhere)
        first_words = frozenset(word[0].lower() for word in words if word)
        return first_words | english.TITLES if self._people else first_words

    def find(
        self, before: str, text: str, word_ends: Sequence[int], ends_reply: bool, in_code: bool
    ) -> tuple[int, str] | None:
        """Find the longest spelling of a stand-in at the start of `text`.

        Args:
            before: The reply before `text`.
            text: The next few words of the reply.
            word_ends: The offsets in `text` at which those words end.
            ends_reply: Whether the reply ends with `text`. A surname that it cuts off is then completed.
            in_code: Whether the reply is in code here, where a name must stay one identifier.

        Returns:
            The spelling's length and what to write for it, or None.
        """
        tables = [(0, self._anywhere)]
        if title := english.TITLE.match(text):
            tables.insert(0, (title.end(), self._after_a_title))
        for start, table in tables if ends_reply else ():
            if name := self._completed(text[start:], table, after_title=start > 0):
                return len(text), name
        if self._is_in_another_name(before, text[: word_ends[0]], text[word_ends[0] :]):
            return None

        full_stops = (end + 1 for end in word_ends if text[end : end + 1] == ".")
        for (start, table), end in product(tables, sorted({*word_ends, *full_stops}, reverse=True)):
            if (spelling := text[start:end]) not in table:
                continue
            original, is_name = table[spelling]
            following = text[end : end + 1]
            is_identifier = {before[-1:], following} & {"_", "@"} or (in_code and spelling.islower())
            if is_name and is_identifier and " " not in text[:end]:
                original = re.sub(r"[^\w.]" if spelling.isalpha() else r"[\s'’\"]", "", original)
            if is_name and following == ".":  # "Jr." at the end of a sentence needs one full stop.
                original = original.removesuffix(".")
            return end, original
        return None

    def _completed(self, text: str, table: Originals, after_title: bool) -> str | None:
        """Return the original for a name that stops within its surname, such as "Alex Par" or "Mr. Par"."""
        given, _, begun = text.rpartition(" ")
        if not (begun.isalpha() and (given or after_title)) or text in table:
            return None
        for person in self._people:
            whole = f"{person.given_stand_in} {person.family_stand_in}" if given else person.family_stand_in
            if whole.startswith(text) and whole in table:
                return table[whole][0]
        return None

    def _is_in_another_name(self, before: str, word: str, after: str) -> bool:
        """Return whether one word of a stand-in is here part of another name, as in "Dorothy Parker"."""
        if word not in self._names:
            return False
        if (pair := _CAPITALISED_PAIR.match(word + after)) and pair[1] in self._visible_pairs:
            return True
        following = _WORD_AFTER.match(after)
        if following and following[1].istitle() and not is_function_word(following[1]):
            is_in_a_heading = _IN_A_HEADING.search(before) and is_common(following[1])
            return following[1] not in self._names and not is_in_a_heading
        previous = None if word in self._given_names else _WORD_BEFORE.search(before)
        if previous and previous[1].istitle():
            return previous[1] not in self._names and not is_common(previous[1])
        return False

    @cached_property
    def _visible_pairs(self) -> frozenset[str]:
        """The pairs of capitalised words that the prompt itself has, such as "Parker, Colorado"."""
        return frozenset(_CAPITALISED_PAIR.findall(self._visible))

    @cached_property
    def _after_a_title(self) -> Originals:
        """The spellings that follow a title. Their originals take the title's place too."""
        pairs = (pair for person in self._people for pair in _titled_names(person))
        return {case(spelling): (case(name), True) for spelling, name in pairs for case in (str, str.upper)}

    @cached_property
    def _anywhere(self) -> Originals:
        table: Originals = {}
        # A title with no name after it is restored if there is no doubt which it was.
        titles = [term for term in self._terms if term.slot == TITLE]
        titles = [term for term in titles if term.kind == TERM] or titles
        if len({term.text for term in titles}) == 1:
            table[f"{titles[0].stand_in}."] = titles[0].text, False
        for person in self._people:
            for spelling, name in _name_spellings(person):
                table |= {case(spelling): (case(name), True) for case in (str.lower, str.upper, str)}
        for term in reversed(self._terms):  # So that the first term with a spelling keeps it.
            if term.kind == NAME:
                table[term.stand_in] = term.text, True
            elif term.kind == LABEL:
                table |= {spelling: (text, False) for spelling, text in _label_spellings(term)}
        return table


def _plain_names(person: Person) -> dict[str, str]:
    """Return the original of the stand-in's given name, of its surname and of both together."""
    given, family = person.given_stand_in, person.family_stand_in
    names = {given: person.given, family: person.family}
    if given and family and person.given:
        names[f"{given} {family}"] = person.full or f"{person.given} {person.family}"
    names.pop("", None)
    return names


def _name_spellings(person: Person) -> Iterator[tuple[str, str]]:
    """Yield each spelling of a person's stand-in, with the real name in the same form."""
    yield from _plain_names(person).items()
    given, family = person.given_stand_in, person.family_stand_in
    if family and person.family:
        yield english.plural(family), english.plural(person.family)
    if given and family and person.given and person.family:
        given_initial = person.given[0]
        family_initial = next(filter(str.isupper, person.family), person.family[0])
        yield f"{given[0]}. {family}", f"{given_initial}. {person.family}"
        yield f"{given} {family[0]}.", f"{person.given} {family_initial}."
        yield f"{family}, {given[0]}.", f"{person.family}, {given_initial}."
        yield f"{given}%20{family}", quote(person.full or f"{person.given} {person.family}")
        for separator in (".", "_", "-", "+", ""):
            yield given + separator + family, squashed(person.given) + separator + squashed(person.family)
            yield given[0] + separator + family, given_initial + separator + squashed(person.family)


def _titled_names(person: Person) -> Iterator[tuple[str, str]]:
    """Yield each stand-in that may follow a title, with what the title and the stand-in together become."""
    if person.pool and not person.title:
        return  # The target showed the model a gender, so its title is no guess.
    for stand_in, name in _plain_names(person).items():
        # The whole name is right for anyone. It is used where the text had no title, and where the title and
        # the given name suggest different genders, since they may then be two people's.
        is_title_certain = person.title and (stand_in == person.family_stand_in or len(person.genders) < 2)
        yield stand_in, f"{person.title} {name}" if is_title_certain else person.full or name


def _label_spellings(term: HiddenTerm) -> Iterator[tuple[str, str]]:
    """Yield each spelling of a term's label, with the term. A field's value comes back exactly as it was."""
    in_lower_case = term.stand_in[0].lower() + term.stand_in[1:]
    is_noun = term.slot in NOUN_SLOTS
    originals = {
        in_lower_case: term.text.lower() if is_noun else term.text,
        capitalised(in_lower_case): capitalised(term.text, is_noun and term.stand_in == in_lower_case),
    }
    for label, original in originals.items():
        yield label, original
        if takes_an(original) != takes_an(label):
            yield _with_article(label), _with_article(original)
            yield capitalised(_with_article(label)), capitalised(_with_article(original))


def _with_article(noun: str) -> str:
    return f"an {noun}" if takes_an(noun) else f"a {noun}"
