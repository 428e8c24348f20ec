"""Where a name begins and ends, and whose it is.

The detector says which words are names or titles. This joins the initials and the surname that stand beside
such a word to it, and finds the later mentions of a name that is known.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from dice_hf.text.units import LETTERS, Word, fold
from dice_hf.text.wording import AFTER_A_VERB, PRONOUN_SLOTS, is_function_word

LONGEST = 6
"""Words in a name. The bound lets a causal reader settle each name soon after it ends."""
_INNER = ("-", "'", "’")
_ADDRESS = (".", "_")
_SUFFIX = re.compile(r"(?i),? (?:jr|sr|ii|iii|iv)\.?$")
_FAMILY = re.compile(r"(?<= )(?:[a-z]+ )*[^\W\d_a-z]\S*$|[^ ]+$")
_OPENS = re.compile(r"(?:[.!?]\s|\n)\W{0,2}$")


def keys(text: str) -> frozenset[str]:
    """The words by which a name is known again: all but its initials."""
    return frozenset(word for word in LETTERS.findall(fold(text)) if len(word) > 1)


def _squashed(name: str) -> str:
    return "".join(LETTERS.findall(fold(name)))


def _tidy(name: str) -> str:
    return name.title() if name.isupper() or name.islower() else name


@dataclass(frozen=True)
class Person:
    given: str = ""
    family: str = ""
    full: str = ""
    title: str = ""
    genders: frozenset[str] = frozenset()
    """What the hidden title and given name suggest. It never decides which stand-in anyone gets."""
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
        plain = _tidy(" ".join(name.split()))
        core = _SUFFIX.sub("", plain)
        if "," in core:
            family, _, given = core.partition(",")
            return cls.called(f"{given} {family}")
        last = _FAMILY.search(core)
        if last and " " in core:
            given, family, full = core.split()[0], last[0], plain
        else:
            given, family, full = core * (not titled), core * titled, ""
        return cls(given, family, full, lower=name.islower(), upper=name.isupper())

    @cached_property
    def keys(self) -> frozenset[str]:
        return keys(_SUFFIX.sub("", self.full) or f"{self.given} {self.family}")

    @cached_property
    def surname_keys(self) -> frozenset[str]:
        """With the form that an address has: "obrien", "vanderberg"."""
        return keys(self.family) | keys(_squashed(self.family))

    @cached_property
    def all_keys(self) -> frozenset[str]:
        return self.keys | self.surname_keys | keys(_squashed(self.given))

    @cached_property
    def joined(self) -> dict[str, bool]:
        """As in "annaberg" and "aberg", each with whether the given name is whole."""
        given, family = _squashed(self.given), _squashed(self.family)
        if not (given and family):
            return {}
        # With a short surname, an initial too often makes a word: "S. Tone".
        return ({given[0] + family: False} if len(family) > 4 else {}) | {given + family: True}

    def merged(self, other: "Person") -> "Person":
        """With what a further mention adds."""
        fuller = other if other.keys > self.keys else self
        return replace(
            self,
            given=fuller.given,
            family=fuller.family,
            full=fuller.full,
            title=self.title or other.title,
            title_gender=self.title_gender or other.title_gender,
            genders=self.genders | other.genders,
            lower=self.lower or other.lower,
            upper=self.upper or other.upper,
            pool=self.pool or other.pool,
        )

    def could_be(self, other: "Person") -> bool:
        """Whether a mention fits: "Mr. Baker" is not "Mrs. Baker", nor "J. Baker" "Mary Baker"."""
        if self.title_gender and other.title_gender and self.title_gender != other.title_gender:
            return False
        initialled = [person.full and not keys(person.given) for person in (self, other)]
        if any(initialled) and self.given and other.full and fold(self.given[0]) != fold(other.given[0]):
            return False
        return other.keys <= self.all_keys or self.keys <= other.all_keys


class Known(NamedTuple):
    people: Sequence[Person]
    owners: Mapping[str, tuple[int, ...]]
    """For each word of a name, the people who have it."""

    def mentions(self, words: Sequence[Word], index: int) -> bool:
        """Whether the word is part of a known name here: "the van" is not, after "Anna van der Berg"."""
        word, key = words[index], fold(words[index].text)
        owners = self.owners.get(key)
        if not owners or not word.free:
            return False
        people = [self.people[owner] for owner in owners]
        if any(key in person.joined for person in people):
            return True
        if word.before.endswith(("@", "/")) or word.after.startswith("@"):
            return True
        for other, gap in ((index - 1, word.before), (index + 1, word.after)):
            if 0 <= other < len(words) and gap in (" ", *_INNER, *_ADDRESS):
                neighbour = fold(words[other].text)
                if neighbour != key and any(neighbour in person.all_keys for person in people):
                    return True
        opens = not word.unit or _OPENS.search(word.before[-4:]) is not None
        if not word.text[0].isupper():
            return not is_function_word(key) and (opens or any(person.lower for person in people))
        following = words[index + 1].text.lower() if word.after == " " and index + 1 < len(words) else ""
        return not (opens and following in AFTER_A_VERB)

    def is_surname(self, word: Word) -> bool:
        key = fold(word.text)
        return any(key in self.people[owner].surname_keys for owner in self.owners.get(key, ()))


def _has_slot(word: Word, slot: str) -> bool:
    return word.finding is not None and word.finding.slot == slot


def _is_initial(word: Word) -> bool:
    return len(word.text) == 1 and word.text.isupper()


def _could_be_surname(word: Word) -> bool:
    claimed = word.finding is not None and word.finding.slot in (*PRONOUN_SLOTS, "title")
    return word.text[0].isupper() and not claimed and not is_function_word(word.text)


def _name_end(words: Sequence[Word], first: int, known: Known) -> int:
    """One capitalised word may follow without being vouched for. A second is as often a job title."""
    end, has_surname = first + 1, known.is_surname(words[first])
    while end < min(len(words), first + LONGEST) and words[end].free:
        last, word = words[end - 1], words[end]
        alike = word.text[0].isupper() == words[first].text[0].isupper()
        vouched = known.mentions(words, end) or (alike and _has_slot(word, "name"))
        if word.before in _INNER:
            goes_on = vouched or (word.text[0].isupper() and len(word.text) > 1)
        elif word.before == " " or (_is_initial(last) and word.before in (".", ". ")):
            initial = _is_initial(word) and word.after[:1] in (".", *_INNER) and not has_surname
            goes_on = vouched or initial or (not has_surname and _could_be_surname(word))
            has_surname |= not initial and (not vouched or known.is_surname(word))
        else:
            goes_on = word.before in _ADDRESS and (vouched or word.after.startswith("@"))
            # "Helen.Oscar came" is two people, if both are known apart.
            goes_on &= not (word.before == "." and word.text[0].isupper() and word.after.startswith(" "))
        if not goes_on:
            break
        end += 1
    return end


def find_name(words: Sequence[Word], index: int, known: Known) -> tuple[int, int] | None:
    """The first word of the name that starts at `index`, after any title, and the word after its last."""
    word = words[index]
    following = words[index + 1] if index + 1 < len(words) and words[index + 1].free else None
    if following and _has_slot(word, "title") and word.after in (" ", ".", ". "):
        named = _has_slot(following, "name") or known.mentions(words, index + 1)
        if named or _could_be_surname(following):
            return index + 1, _name_end(words, index + 1, known)
    if _has_slot(word, "name") or known.mentions(words, index):
        return index, _name_end(words, index, known)
    if following and word.free and len(word.text) == 1 and known.is_surname(following):
        # "J. Baker" and "O'Brien": one letter is no word by which a name is known.
        people = [known.people[owner] for owner in known.owners[fold(following.text)]]
        initial = word.after == ". " and any(person.given[:1] == word.text for person in people)
        prefix = word.after in _INNER and any(fold(p.family[:1]) == fold(word.text) for p in people)
        if initial or prefix:
            return index, _name_end(words, index + 1, known)
    return None
