"""Invents people, and writes their names in the forms that documents use."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from dice_hf.text.units import fold
from dice_hf.training.texts.labels import SOME, UNKNOWN, Segment, name_part, respelled, text_of
from dice_hf.training.texts.pools import Pool, word_surnames
from dice_hf.vocabulary.terms import Term

_SHARES = {
    "white": 24,
    "black": 20,
    "asian": 20,
    "hispanic": 11,
    "middle_eastern": 9,
    "indigenous": 4,
    SOME: 14,
}
_PARTICLES = {
    "western": "van ,van der ,van den ,von ,de ,de la ,di ,da ,del ,du ,le ,ter ,Van ,De ,Van Der ,La ,St. ,"
    "O',O',O’,Mc,Mac,D',d',dos ,von der ,Ó ,Te ",
    "hispanic": "de ,de la ,del ,de los ,De La ,da ,dos ,San ,De ",
    "arabic": "al-,Al-,el-,El-,Al ,El ,bin ,ibn ,bint ,Abu ,Ben ,Abd al-,bin Abdul ,Abdel-,ul-",
}
_SUFFIXES = ("Jr", "Jr", "Sr", "II", "III", "III", "IV")
_INITIALS = "AABCCDDEFGHIJJJKKLLMMMNOPQRRSSTTUVWXYZ"


def spaced(words: Sequence[Segment], gap: str = " ") -> list[Segment]:
    return [part for word in words for part in (gap, word)][1:]


@dataclass(frozen=True)
class InventedPerson:
    gender: str
    given: list[Segment]
    """The given name, then any others."""
    surname: list[Segment]
    family_first: bool
    suffix: list[Segment]


class NameGenerator:
    """Draws people. A share `invented` of names is spliced from two real ones, to prevent memorising."""

    def __init__(self, pools: Sequence[Pool], chance: random.Random, invented: float = 0.0) -> None:
        self.pools, self.random, self.invented = pools, chance, invented
        totals = {race: sum(pool.weight for pool in pools if pool.race == race) for race in _SHARES}
        self._weights = [_SHARES[pool.race] * pool.weight / totals[pool.race] for pool in pools]

    def pool(self) -> Pool:
        return self.random.choices(self.pools, self._weights)[0]

    def spliced(self, words: Sequence[str]) -> str:
        """Join the start of one of `words` to the end of another word."""
        pool = self.pool()
        other = self.random.choice(self.random.choice((words, words, pool.surnames, pool.female)))
        return (
            self.random.choice(words)[: self.random.randint(2, 5)]
            + other[-self.random.randint(2, 6) :].lower()
        )

    def draw(self, names: Sequence[str]) -> str:
        return self.spliced(names) if self.random.random() < self.invented else self.random.choice(names)

    def _surname(self, pool: Pool) -> list[Segment]:
        chance = self.random.random
        words: list[Segment] = [name_part(self.draw(pool.surnames), pool.race)]
        if chance() < 0.04:
            words = [name_part(self.random.choice(word_surnames()))]
        if pool.custom != "family_first" and chance() < (0.45 if pool.custom == "arabic" else 0.09):
            words.insert(0, name_part(self.random.choice(_PARTICLES[pool.custom].split(","))))
        if chance() < (0.35 if pool.custom == "hispanic" else 0.08):
            other = pool if chance() < 0.7 else self.pool()
            gap = " " if chance() < (0.75 if pool.custom == "hispanic" else 0.2) else "-"
            words = [name_part(self.draw(other.surnames), other.race), gap, *words]
        return words

    def person(self) -> InventedPerson:
        chance, pool, gender = self.random.random, self.pool(), self.random.choice(("male", "female"))
        own = chance() < 0.8
        names = getattr(pool, gender)
        given: list[Segment] = [name_part(self.draw(names), pool.race, gender)]
        if chance() < (0.12 if pool.custom == "western" else 0.28):
            given += [" " if chance() < 0.8 else "-", name_part(self.draw(names), SOME, UNKNOWN)]
        elif chance() < 0.14:
            given += [" ", self.initial(), "." if chance() < 0.8 else ""]
        suffix: list[Segment] = []
        if chance() < 0.05:
            word = self.random.choice(_SUFFIXES)
            suffix = [
                self.random.choice((" ", " ", name_part(", "))),
                name_part(word),
                "." * (word[-1] == "r" and chance() < 0.8),
            ]
        family_first = own and pool.custom == "family_first" and chance() < 0.5
        return InventedPerson(
            gender, given, self._surname(pool if own else self.pool()), family_first, suffix
        )

    def initial(self, of: Segment | None = None) -> Term:
        return name_part(text_of(of)[0] if of else self.random.choice(_INITIALS), SOME, UNKNOWN)

    def full(self, who: InventedPerson) -> list[Segment]:
        if who.family_first:
            return [*who.surname, " ", *who.given]
        return [*who.given, " ", *who.surname, *who.suffix]

    def initialled(self, who: InventedPerson) -> list[Segment]:
        """Write the name with initials, as in "J. R. Smith"."""
        first = self.initial(who.given[0])
        forms: list[list[Segment]] = [
            [first, ". ", *who.surname],
            [first, ". ", *who.surname],
            [first, self.random.choice((".", ". ")), self.initial(), ". ", *who.surname],
            [first, " ", *who.surname],
            [first, ". ", who.given[0], " ", *who.surname],
            [who.given[0], " ", self.initial(who.surname[-1]), "."],
        ]
        return self.random.choice(forms)

    def inverted(self, who: InventedPerson) -> list[Segment]:
        """Write the surname first, as in "Smith, Jane"."""
        surname = (
            [respelled(p, text_of(p).upper()) for p in who.surname] if self.random.random() < 0.2 else None
        )
        if surname and self.random.random() < 0.4:
            return [*surname, " ", *who.given]
        given = who.given if self.random.random() < 0.88 else [self.initial(who.given[0]), "."]
        return [*(surname or who.surname), name_part(", "), *given]

    def nicknamed(self, who: InventedPerson, nickname: list[Segment]) -> list[Segment]:
        opening, closing = self.random.choice(('""', '""', "“”", "()", "''"))
        return [who.given[0], name_part(f" {opening}"), *nickname, name_part(f"{closing} "), *who.surname]

    def wrapped(self, who: InventedPerson) -> list[Segment]:
        """Write the name with a line break in it."""
        return [*who.given, name_part("\n"), *who.surname]

    def handle(self, who: InventedPerson, capitals: bool = False) -> list[Segment]:
        """Write the name as it stands in an e-mail address, a link or a file's name."""
        given, surname = (
            respelled(part, re.sub(r"\W", "", text_of(part) if capitals else fold(text_of(part))))
            for part in (who.given[0], who.surname[-1])
        )
        first, last = text_of(given), text_of(surname)
        gap = self.random.choice("__-" if capitals else "...._-")
        forms: list[list[Segment]] = [
            [given, gap, surname],
            [name_part(first + last, SOME, UNKNOWN)],
            [surname, gap, given],
            [name_part(first[:1] + last, SOME, UNKNOWN)],
            [self.initial(first or "a"), gap, surname],
            [name_part(first + last[:1], SOME, UNKNOWN)],
            [given],
            [surname],
        ]
        return self.random.choices(forms, (5, 3, 1, 2, 1, 1, 1, 1))[0]
