"""The people of a text, and which of them a name means."""

import copy
import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

# That of functools takes a lock before Python 3.12, which is a fifth of the time of linking.
from boltons.cacheutils import cachedproperty as cached_property

from dice_hf.text.units import LETTERS, fold, is_cased

SUFFIX = re.compile(r"(?i),? (jr|sr|ii|iii|iv)\.?$")
NAMESAKES = 32
"""Of those who share one word of a name, this many of the latest are found by it. Whole names always are."""
_FAMILY = re.compile(r"(?<= )(?:[a-z]+ |St\.? )*[^\W\d_a-z]\S*$|(?<![^ ])[^ ]+$")


@lru_cache(4096)
def keys(text: str) -> frozenset[str]:
    """The words by which a name is known again: all but its initials and its suffix."""
    words = LETTERS.findall(fold(SUFFIX.sub("", text)))
    return frozenset(word for word in words if len(word) > 1 or not is_cased(word))


def squashed(name: str) -> str:
    """As an address has it: "OBrien", "vanderBerg"."""
    return "".join(LETTERS.findall(name))


def tidy(name: str) -> str:
    """With single spaces, and with capitals as in prose if it was all in one case."""
    name = " ".join(name.split())
    return name.title() if name.isupper() or name.islower() else name


def _within(few: Sequence[str], many: Sequence[str]) -> bool:
    """Whether the words all stand among the others, in order. An initial matches its word."""
    rest = iter(many)
    return all(any(a in (b, b[0]) or b == a[0] for b in rest) for a in few)


@dataclass(frozen=True)
class Person:
    """The entity that a name's mentions share."""

    given: str = ""
    family: str = ""
    full: str = ""
    """Empty where the text has only one word of the name."""
    title: str = ""
    genders: tuple[str, ...] = ()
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
        plain = tidy(name)
        core = SUFFIX.sub("", plain)
        if "," in core:
            family, _, given = (tidy(part) for part in core.partition(","))
            person = cls.called(f"{given} {family}")
            return replace(person, family=family) if given and family else person
        if (last := _FAMILY.search(core)) and " " in core:
            given, family, full = (
                core.split()[0],
                last[0],
                plain if core == plain else plain.removesuffix("."),
            )
        else:
            given, family, full = core * (not titled), core * titled, ""
        return cls(given, family, full, lower=name.islower(), upper=name.isupper())

    @cached_property
    def words(self) -> list[str]:
        """Of the name, in order, with its initials and without its suffix."""
        name = SUFFIX.sub("", self.full or f"{self.given} {self.family}")
        return LETTERS.findall(fold(re.sub("['’]", "", name)))

    @cached_property
    def suffix(self) -> str:
        return fold(found[1]) if (found := SUFFIX.search(self.full)) else ""

    @cached_property
    def keys(self) -> frozenset[str]:
        return keys(self.full or f"{self.given} {self.family}")

    @cached_property
    def surname_keys(self) -> frozenset[str]:
        return keys(self.family) | keys(squashed(self.family))

    @cached_property
    def given_keys(self) -> frozenset[str]:
        return keys(self.given) | keys(squashed(self.given))

    @cached_property
    def all_keys(self) -> frozenset[str]:
        return self.keys | self.surname_keys | self.given_keys

    @cached_property
    def particles(self) -> frozenset[str]:
        """The "van" and "de" of a name whose other words have capitals."""
        return frozenset(fold(word) for word in LETTERS.findall(self.full or self.family) if word.islower())

    @cached_property
    def handles(self) -> frozenset[str]:
        """The name run together, as in "annaberg", "aberg" and "annab"."""
        given, family = fold(squashed(self.given)), fold(squashed(self.family))
        if not (given and family):
            return frozenset()
        turned = (family + given, family + given[0])
        return frozenset({"".join(self.words), given + family, given[0] + family, given + family[0], *turned})

    def parts_in(self, mention: str, titled: bool) -> tuple[bool, bool]:
        """Whether a mention of this person has the given name, and whether it has the surname."""
        said = keys(mention)
        if not (self.given and self.family):
            return not self.family, bool(self.family)
        ends_in_initial = re.search(r"\w[ ._-]\w$", mention) and not SUFFIX.search(mention)
        if ends_in_initial or (fold(mention) in self.handles and not said <= self.all_keys):
            return True, True
        initialled = mention[1:2] in (".", " ", "_")
        given = initialled or not said.isdisjoint(self.given_keys)
        # After a title, a middle word is a first surname: "Ms. Garcia" for Maria Garcia Lopez.
        family = bool(said & self.surname_keys) or (titled and not given)
        return not family or (given and (initialled or bool(said - self.surname_keys))), family

    def merged(self, other: "Person") -> "Person":
        """With what a further mention adds."""
        adds = other.keys > self.keys or (other.keys == self.keys and len(other.words) > len(self.words))
        fuller = other if other.full and adds else self
        # A title right before the given name settles the gender, whatever the heads make of that name.
        stated = [one.genders for one in (other, self) if one.title and one.given and len(one.genders) == 1]
        merged = replace(
            self,
            given=fuller.given or other.given * bool(other.full),
            family=fuller.family,
            full=fuller.full,
            title=self.title or other.title,
            title_gender=self.title_gender or other.title_gender,
            genders=stated[0] if stated else tuple(sorted({*self.genders, *other.genders})),
            lower=self.lower or other.lower,
            upper=self.upper or other.upper,
            pool=self.pool or other.pool,
        )
        return self if merged == self else merged  # It has its words worked out already.

    def could_be(self, other: "Person") -> bool:
        """Whether a later name fits. Another initial, suffix, title or order of words is another person."""
        if self.title_gender and other.title_gender and self.title_gender != other.title_gender:
            return False
        if other.suffix and self.full and other.suffix != self.suffix:
            return False
        if len(other.words) == 1 and other.words[0] in self.all_keys | self.handles:
            return True
        return _within(other.words, self.words) or _within(self.words, other.words)

    def could_own(self, address: "Person") -> bool:
        """Whether an address is made of this name's words and initials, in any order."""
        initials = {word[0] for word in self.words}
        return all(word in self.all_keys or set(word) <= initials for word in address.words)


def _are_two(first: Person, second: Person) -> bool:
    """In one sentence, "Mrs. Baker" is not "John Baker", nor is he "John Baker Jr."."""
    pairs = (first, second), (second, first)
    formal_and_plain = any(a.title and not a.given and b.given and not b.title for a, b in pairs)
    return formal_and_plain or bool(first.full and second.full and first.suffix != second.suffix)


class People:
    """An index of people by the words of their names.

    `is_ordinary` says whether a word may have a sense besides being a name, as "young" and "Georgia" have.
    """

    def __init__(self, is_ordinary: Callable[[str], bool], known: Iterable[str] = ()) -> None:
        self.is_ordinary = is_ordinary
        self.all: list[Person] = []
        self._owners: dict[str, tuple[int, ...]] = {}
        self.listed: dict[tuple[str, ...], bool] = {}
        """Each start of a name in `known`, as folded words, and whether it is a whole one."""
        for name in known:
            person, words = Person.called(name), tuple(LETTERS.findall(fold(name)))
            self.listed |= {words[:n]: self.listed.get(words[:n], False) for n in range(1, len(words))}
            self.listed[words] = True
            # Two whole names that the user lists are two people, even where one is part of the other.
            if person.full and all(
                other.full != person.full for other in self.called(" ".join(person.words))
            ):
                self._enter(person, len(self.all))
            else:
                self.identify(person)
        self.known = len(self.all)
        """How many of the first people are those in `known`."""

    def copy(self) -> "People":
        other = copy.copy(self)
        other.all, other._owners = self.all[:], dict(self._owners)
        return other

    def called(self, word: str) -> list[Person]:
        return [self.all[number] for number in self._owners.get(fold(word), ())] if self.all else []

    def _enter(self, person: Person, number: int) -> int:
        self.all[number : number + 1] = [person]
        for key in {*person.all_keys, *person.handles, " ".join(person.words)}:
            if number not in (owners := self._owners.get(key, ())):
                self._owners[key] = (*owners, number)[-NAMESAKES:]
        return number

    def identify(self, name: Person, beside: Container[int] = (), address: bool = False) -> int:
        """The number of the person meant: of several, the one spelled so, then the latest introduced.

        `beside` are those named in the same sentence. The gender that a given name suggests must not decide
        whether two names are one person, or a wrong guess would show in the hidden text.
        """
        owners = {n for key in (*name.all_keys, " ".join(name.words)) for n in self._owners.get(key, ())}
        fitting = [
            n for n in owners if self.all[n].could_be(name) or (address and self.all[n].could_own(name))
        ]
        fitting = [n for n in fitting if not (n in beside and _are_two(self.all[n], name))]
        if not fitting:
            return self._enter(name, len(self.all))

        def rank(number: int) -> tuple[int, ...]:
            person = self.all[number]
            introduced = bool(person.given_stand_in or person.family_stand_in)
            return (
                bool(name.full) and (person.words, person.suffix) == (name.words, name.suffix),
                "".join(person.words) == "".join(name.words) and bool(person.full),
                person.could_be(name),
                bool(name.title) and name.title_gender == person.title_gender,
                name.title_gender in person.genders,
                introduced,
                number if introduced else -number,
            )

        number = max(fitting, key=rank)
        if address and self.all[number].full:
            name = Person(lower=name.lower, upper=name.upper)  # An address spells a name its own way.
        return self._enter(self.all[number].merged(name), number)
