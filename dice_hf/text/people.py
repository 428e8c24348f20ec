"""The people of a text, and which of them a mention means."""

import copy
import re
from collections.abc import Callable, Container, MutableMapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from dice_hf.text.units import LETTERS, fold

SUFFIX = re.compile(r"(?i),? (jr|sr|ii|iii|iv)\.?$")
Fork = Callable[[MutableMapping[Any, Any]], MutableMapping[Any, Any]]
"""Makes a mapping with the same items, which can be changed without changing the first."""
NAMESAKES = 32
"""Of those who share one word of a name, this many of the latest are found by it. Whole names always are."""
_FAMILY = re.compile(r"(?<= )(?:[a-z]+ |St\.? )*[^\W\d_a-z]\S*$|(?<![^ ])[^ ]+$")


@lru_cache(4096)
def keys(text: str) -> frozenset[str]:
    """The words by which a name is known again: all but its initials and its suffix."""
    return frozenset(word for word in LETTERS.findall(fold(SUFFIX.sub("", text))) if len(word) > 1)


def squashed(name: str) -> str:
    """As an address has it: "OBrien", "vanderBerg"."""
    return "".join(LETTERS.findall(name))


def tidy(name: str) -> str:
    return name.title() if name.isupper() or name.islower() else name


@dataclass(frozen=True)
class Person:
    given: str = ""
    family: str = ""
    full: str = ""
    title: str = ""
    genders: frozenset[str] = frozenset()
    """What the hidden title and given name suggest."""
    title_gender: str = ""
    lower: bool = False
    upper: bool = False
    """Whether the name has been written in lower case, and in capitals."""
    pool: str = ""
    """The gender that the stand-in is to show, where the target keeps or sets one."""
    given_stand_in: str = ""
    family_stand_in: str = ""

    @classmethod
    def called(cls, name: str, titled: bool = False) -> "Person":
        """From a name as it was written. One word is a given name, unless a title comes before it."""
        plain = tidy(" ".join(name.split()))
        core = SUFFIX.sub("", plain)
        if "," in core:
            family, _, given = (part.strip() for part in core.partition(","))
            person = cls.called(f"{tidy(given)} {tidy(family)}")
            return replace(person, family=tidy(family)) if given and family else person
        last = _FAMILY.search(core)
        if last and " " in core:
            # A suffix's stop is no word, so it stays in the text.
            given, family, full = (
                core.split()[0],
                last[0],
                plain if core == plain else plain.removesuffix("."),
            )
        else:
            given, family, full = core * (not titled), core * titled, ""
        return cls(given, family, full, lower=name.islower(), upper=name.isupper())

    @cached_property
    def keys(self) -> frozenset[str]:
        return keys(self.full or f"{self.given} {self.family}")

    @cached_property
    def surname_keys(self) -> frozenset[str]:
        return keys(self.family) | keys(squashed(self.family))

    @cached_property
    def all_keys(self) -> frozenset[str]:
        return self.keys | self.surname_keys | keys(squashed(self.given))

    @cached_property
    def particles(self) -> frozenset[str]:
        """The "van" and "de" of a name whose other words have capitals."""
        return frozenset(fold(word) for word in LETTERS.findall(self.full or self.family) if word.islower())

    @cached_property
    def joined(self) -> dict[str, bool]:
        """As in "annaberg" and "aberg", each with whether the given name is whole."""
        given, family = fold(squashed(self.given)), fold(squashed(self.family))
        return {given[0] + family: False, given + family: True} if given and family else {}

    @cached_property
    def whole(self) -> str:
        return " ".join(sorted(self.keys))

    def form(self, mention: str, titled: bool) -> tuple[bool, bool, bool | None]:
        """Whether a mention has the given name and the surname, and for one word its value in `joined`."""
        said = keys(mention)
        if fold(mention) in self.joined and not said <= self.all_keys:
            return True, True, self.joined[fold(mention)]
        if not (self.given and self.family):
            return not self.family, bool(self.family), None
        if re.search(r"\w \w$", mention) and not SUFFIX.search(mention):
            return True, True, None  # "Anna K."
        initialled = mention[1:2] == "."
        given = initialled or not said.isdisjoint(keys(self.given) | keys(squashed(self.given)))
        # After a title, a middle word is a first surname: "Ms. Garcia" for Maria Garcia Lopez.
        family = bool(said & self.surname_keys) or (titled and not given)
        return not family or (given and (initialled or bool(said - self.surname_keys))), family, None

    def merged(self, other: "Person") -> "Person":
        """With what a further mention adds."""
        fuller = other if other.keys > self.keys and other.full else self
        # A title right before the given name settles the gender, whatever the heads make of that name.
        stated = [
            person for person in (other, self) if person.title and person.given and len(person.genders) == 1
        ]
        return replace(
            self,
            given=fuller.given or other.given * bool(other.full),
            family=fuller.family,
            full=other.full if SUFFIX.search(other.full) and other.keys == self.keys else fuller.full,
            title=self.title or other.title,
            title_gender=self.title_gender or other.title_gender,
            genders=stated[0].genders if stated else self.genders | other.genders,
            lower=self.lower or other.lower,
            upper=self.upper or other.upper,
            pool=self.pool or other.pool,
        )

    def could_be(self, other: "Person") -> bool:
        """Whether a mention fits. "Mrs. Baker" is not "Mr. Baker", nor is "J. Baker" Mary."""
        # Most namesakes fail here, so it comes before anything dearer.
        if not (other.keys <= self.all_keys or self.keys <= other.all_keys or other.whole in self.joined):
            return False
        if other.whole in self.joined:
            return True
        if self.title_gender and other.title_gender and self.title_gender != other.title_gender:
            return False
        suffixes = {fold(found[1]) for person in (self, other) if (found := SUFFIX.search(person.full))}
        initialled = any(person.full and not keys(person.given) for person in (self, other))
        differs = initialled and self.given and other.full and fold(self.given[0]) != fold(other.given[0])
        return len(suffixes) < 2 and not differs


def _formal_and_plain(first: Person, second: Person) -> bool:
    return any(
        a.title and not a.given and b.given and not b.title for a, b in ((first, second), (second, first))
    )


class People:
    """`is_ordinary` says whether a word has a sense besides being a name, as "young" and "van" have.

    `whole_names` says whether the detector finds every word of a name, or given names alone.
    """

    def __init__(self, is_ordinary: Callable[[str], bool], whole_names: bool = False) -> None:
        self.is_ordinary, self.whole_names = is_ordinary, whole_names
        self.all: MutableMapping[int, Person] = {}
        self.count = 0
        self._owners: MutableMapping[str, tuple[int, ...]] = {}
        self._joined: MutableMapping[str, int] = {}

    def branch(self, fork: Fork) -> "People":
        other = copy.copy(self)
        other.all, other._owners, other._joined = fork(self.all), fork(self._owners), fork(self._joined)
        return other

    def is_joined(self, word: str) -> bool:
        """Whether it is someone's name, run together as in an address."""
        return self._joined.get(word, 0) > 0

    def called(self, word: str) -> list[Person]:
        return list(map(self.all.__getitem__, self._owners.get(fold(word), ())))

    def enter(self, person: Person, number: int | None = None) -> int:
        if number is None:
            number, self.count = self.count, self.count + 1
        else:
            for form in self.all[number].joined:
                self._joined[form] -= 1
        for form in person.joined:
            self._joined[form] = self._joined.get(form, 0) + 1
        self.all[number] = person
        for key in {*person.all_keys, *person.joined, person.whole}:
            if number not in (owners := self._owners.get(key, ())):
                self._owners[key] = (*owners, number)[-NAMESAKES:]
        return number

    def expect(self, name: str) -> None:
        """Someone whom the user knows of. Two whole names are two people, even "Wei Li" and "Li Wei"."""
        person = Person.called(name)
        if person.full and all(other.full not in ("", person.full) for other in self.called(person.family)):
            self.enter(person)
        else:
            self.identify(person)

    def identify(self, mention: Person, beside: Container[int] = ()) -> int:
        """Of several who fit, the one spelled so or of the title's gender, then the latest introduced.

        `beside` are those named in the same sentence, where "Mrs. Baker" is not "John Baker". The gender that
        a given name suggests must not decide that, or a wrong guess would show in the hidden text.
        """
        owners = set[int]().union(*(self._owners.get(key, ()) for key in (*mention.keys, mention.whole)))
        fitting = [n for n in owners if self.all[n].could_be(mention)]
        fitting = [n for n in fitting if not (n in beside and _formal_and_plain(self.all[n], mention))]
        if not fitting:
            return self.enter(mention)

        def rank(number: int) -> tuple[int, ...]:
            person = self.all[number]
            introduced = bool(person.given_stand_in or person.family_stand_in)
            same = bool(mention.full) and person.keys == mention.keys
            spelled = same and fold(person.full) == fold(mention.full)
            return (
                spelled,
                same,
                bool(mention.title) and mention.title_gender == person.title_gender,
                mention.title_gender in person.genders,
                introduced,
                number if introduced else -number,
            )

        number = max(fitting, key=rank)
        return self.enter(self.all[number].merged(mention), number)
