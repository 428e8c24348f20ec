"""The people of a text, and which of them a name refers to."""

import copy
import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

# Before Python 3.12, the cached_property of functools takes a lock, which cost a fifth of linking's time.
from boltons.cacheutils import cachedproperty as cached_property

from dice_hf.text.units import LETTERS, fold, is_cased

SUFFIX = re.compile(r"(?i),? (jr|sr|ii|iii|iv)\.?$")
MOST_NAMESAKES = 32
"""One word of a name finds only this many of the latest people who share it. A whole name finds anyone."""
_SURNAME = re.compile(r"(?<= )(?:[a-z]+ |St\.? )*[^\W\d_a-z]\S*$|(?<![^ ])[^ ]+$")
"""The last word of a name, with any particles such as "van der" before it."""
_ENDS_IN_INITIAL = re.compile(r"\w[ ._-]\w$")


@lru_cache(4096)
def keys(name: str) -> frozenset[str]:
    """Return the folded words by which a name is recognised again: all but its initials and its suffix."""
    words = LETTERS.findall(fold(SUFFIX.sub("", name)))
    return frozenset(word for word in words if len(word) > 1 or not is_cased(word))


def squashed(name: str) -> str:
    """Return a name's letters alone, as an address has them: "OBrien", "vanderBerg"."""
    return "".join(LETTERS.findall(name))


def tidy(name: str) -> str:
    """Return a name with single spaces, and with the capitals of prose if it was all in one case."""
    name = " ".join(name.split())
    return name.title() if name.isupper() or name.islower() else name


@dataclass(frozen=True)
class Person:
    """Someone whom a text names, with all that the mentions of them say. A `Hidden` stores these fields."""

    given: str = ""
    family: str = ""
    full: str = ""
    """The whole name. It is empty if the text has only one word of it."""
    title: str = ""
    genders: tuple[str, ...] = ()
    """The genders that the title and the given name suggest."""
    title_gender: str = ""
    lower: bool = False
    """Whether the name has been written in lower case."""
    upper: bool = False
    """Whether the name has been written in capitals."""
    pool: str = ""
    """The gender that the stand-in must show, if the target keeps or sets one."""
    given_stand_in: str = ""
    family_stand_in: str = ""

    @classmethod
    def called(cls, name: str, titled: bool = False) -> "Person":
        """Parse a name as it was written. A single word is a given name, or a surname if it is `titled`."""
        whole = tidy(name)
        core = SUFFIX.sub("", whole)
        if "," in core:
            family, _, given = map(tidy, core.partition(","))
            person = cls.called(f"{given} {family}")
            return replace(person, family=family) if given and family else person
        if " " in core and (surname := _SURNAME.search(core)):
            given, family = core.split()[0], surname[0]
            full = whole if whole == core else whole.removesuffix(".")
        elif titled:
            given, family, full = "", core, ""
        else:
            given, family, full = core, "", ""
        return cls(given, family, full, lower=name.islower(), upper=name.isupper())

    @cached_property
    def words(self) -> list[str]:
        """The folded words of the name in order, with its initials and without its suffix."""
        name = SUFFIX.sub("", self.full or f"{self.given} {self.family}")
        return LETTERS.findall(fold(re.sub("['’]", "", name)))

    @cached_property
    def suffix(self) -> str:
        found = SUFFIX.search(self.full)
        return fold(found[1]) if found else ""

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
    def handles(self) -> frozenset[str]:
        """The ways to run the name together, such as "annaberg", "aberg" and "annab"."""
        given, family = fold(squashed(self.given)), fold(squashed(self.family))
        if not (given and family):
            return frozenset()
        given_first = (given + family, given[0] + family, given + family[0])
        return frozenset({"".join(self.words), *given_first, family + given, family + given[0]})

    def parts_in(self, mention: str, titled: bool) -> tuple[bool, bool]:
        """Return whether a mention of this person has the given name, and whether it has the surname."""
        if not (self.given and self.family):
            return not self.family, bool(self.family)
        words = keys(mention)
        ends_in_initial = _ENDS_IN_INITIAL.search(mention) and not SUFFIX.search(mention)
        is_handle = fold(mention) in self.handles and not words <= self.all_keys
        if ends_in_initial or is_handle:
            return True, True
        starts_with_initial = mention[1:2] in (".", " ", "_")
        has_given = starts_with_initial or bool(words & self.given_keys)
        # After a title, a middle word is a first surname: "Ms. Garcia" for Maria Garcia Lopez.
        if not (words & self.surname_keys or (titled and not has_given)):
            return True, False
        return has_given and (starts_with_initial or bool(words - self.surname_keys)), True

    def merged(self, other: "Person") -> "Person":
        """Return this person with whatever a further mention of them adds."""
        adds_words = other.keys > self.keys or (
            other.keys == self.keys and len(other.words) > len(self.words)
        )
        fuller = other if other.full and adds_words else self
        # A title right before the given name settles the gender, whatever that name suggests.
        stated = [one.genders for one in (other, self) if one.title and one.given and len(one.genders) == 1]
        merged = replace(
            self,
            given=fuller.given or (other.given if other.full else ""),
            family=fuller.family,
            full=fuller.full,
            title=self.title or other.title,
            title_gender=self.title_gender or other.title_gender,
            genders=stated[0] if stated else tuple(sorted({*self.genders, *other.genders})),
            lower=self.lower or other.lower,
            upper=self.upper or other.upper,
            pool=self.pool or other.pool,
        )
        return self if merged == self else merged  # `self` has its properties cached already.

    def could_be(self, other: "Person") -> bool:
        """Return whether a later name fits. Another initial, suffix, title or order of words does not."""
        if self.title_gender and other.title_gender and self.title_gender != other.title_gender:
            return False
        if other.suffix and self.full and other.suffix != self.suffix:
            return False
        if len(other.words) == 1 and other.words[0] in self.all_keys | self.handles:
            return True
        return _is_subsequence(other.words, self.words) or _is_subsequence(self.words, other.words)

    def could_own(self, address: "Person") -> bool:
        """Return whether an address is made of this name's words and initials, in any order."""
        initials = {word[0] for word in self.words}
        return all(word in self.all_keys or set(word) <= initials for word in address.words)


def _is_subsequence(few: Sequence[str], many: Sequence[str]) -> bool:
    """Return whether the words of `few` all stand among `many`, in order. An initial matches its word."""
    rest = iter(many)  # Each search goes on from where the last one stopped.
    return all(any(word in (other, other[0]) or other == word[0] for other in rest) for word in few)


def _differ_within_a_sentence(first: Person, second: Person) -> bool:
    """In one sentence, "Mrs. Baker" is not "John Baker", and he is not "John Baker Jr."."""
    for formal, plain in ((first, second), (second, first)):
        if formal.title and not formal.given and plain.given and not plain.title:
            return True
    return bool(first.full and second.full and first.suffix != second.suffix)


class People:
    """The people of a request, indexed by the words of their names.

    Args:
        is_ordinary: Says whether a word may have a sense besides being a name, as "young" and "Georgia" have.
        listed: The names that the user passed as `hide`.
    """

    def __init__(self, is_ordinary: Callable[[str], bool], listed: Iterable[str] = ()) -> None:
        self.is_ordinary = is_ordinary
        self.all: list[Person] = []
        self.listed: dict[tuple[str, ...], bool] = {}
        """Each prefix of a listed name, as folded words, and whether it is a whole name."""
        self.listed_count = 0
        """How many people the user listed. They come first in `all`."""
        self._by_key: dict[str, tuple[int, ...]] = {}
        self._add_listed(listed)

    def copy(self) -> "People":
        other = copy.copy(self)
        other.all, other._by_key = self.all.copy(), self._by_key.copy()
        return other

    def with_listed(self, names: Iterable[str]) -> "People":
        """Return a copy in which these names are listed too."""
        other = self.copy()
        other.listed = self.listed.copy()
        other._add_listed(names)
        return other

    def has_word(self, word: str) -> bool:
        """Return whether anyone has this word in their name."""
        return fold(word) in self._by_key

    def called(self, word: str) -> list[Person]:
        """Return the people who have this word in their names."""
        return [self.all[index] for index in self._by_key.get(fold(word), ())]

    def identify(self, name: Person, same_sentence: Container[int] = (), address: bool = False) -> int:
        """Return the index of the person whom a name means, and add them if they are new.

        Of several who fit, the one with this very spelling is chosen, and otherwise the latest to be named.
        The gender that a given name suggests never decides whether two names are one person, since a wrong
        guess would then show in the hidden text.

        Args:
            name: The name, parsed.
            same_sentence: The indices of the people who have been named in the same sentence.
            address: Whether the name is in an address, where its words may come in any order.
        """

        def fits(index: int) -> bool:
            person = self.all[index]
            if index in same_sentence and _differ_within_a_sentence(person, name):
                return False
            return person.could_be(name) or (address and person.could_own(name))

        def preference(index: int) -> tuple[int, ...]:
            person = self.all[index]
            has_been_named = bool(person.given_stand_in or person.family_stand_in)
            return (
                bool(name.full) and (person.words, person.suffix) == (name.words, name.suffix),
                bool(person.full) and "".join(person.words) == "".join(name.words),
                person.could_be(name),
                bool(name.title) and name.title_gender == person.title_gender,
                name.title_gender in person.genders,
                has_been_named,
                index if has_been_named else -index,
            )

        search_keys = (*name.all_keys, " ".join(name.words))
        fitting = list(filter(fits, {index for key in search_keys for index in self._by_key.get(key, ())}))
        if not fitting:
            return self._add(name)
        index = max(fitting, key=preference) if len(fitting) > 1 else fitting[0]
        if address and self.all[index].full:
            name = Person(lower=name.lower, upper=name.upper)  # An address spells a name in its own way.
        self.all[index] = self.all[index].merged(name)
        self._index(index)
        return index

    def _add_listed(self, names: Iterable[str]) -> None:
        for name in names:
            words = tuple(LETTERS.findall(fold(name)))
            for length in range(1, len(words)):
                self.listed.setdefault(words[:length], False)
            self.listed[words] = True
            # Two whole names that the user lists are two people, even where one is part of the other.
            person = Person.called(name)
            namesakes = self.called(" ".join(person.words))
            if person.full and all(other.full != person.full for other in namesakes):
                self._add(person)
            else:
                self.identify(person)
        self.listed_count = len(self.all)

    def _add(self, person: Person) -> int:
        self.all.append(person)
        self._index(len(self.all) - 1)
        return len(self.all) - 1

    def _index(self, index: int) -> None:
        person = self.all[index]
        for key in {*person.all_keys, *person.handles, " ".join(person.words)}:
            indices = self._by_key.get(key, ())
            if index not in indices:
                self._by_key[key] = (*indices, index)[-MOST_NAMESAKES:]
