"""Generates training sentences from templates, so that their group words are known."""

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

from dice_hf.text.english import takes_an
from dice_hf.vocabulary.terms import Role, Term, is_held_out, neutral_words, roles

FOLDER = Path(__file__).with_name("sentences")
PRONOUNS = ("he", "him", "his", "hers", "himself")
_SLOT = re.compile(r"\{(\w+)\}")
# Roles that are far commoner in text than the others of their slot.
_COMMON_ROLES = {"adult": 22, "child": 7, "parent": 4, "sibling": 3, "spouse": 2, "offspring": 2, "noble": 2}
_ADJECTIVES = {"origin": 0.3, "faith": 0.22, "identity": 0.03}

T = TypeVar("T")
Segment = str | Term


@dataclass(frozen=True)
class TermSpan:
    """A term, and its character offsets in a text."""

    start: int
    end: int
    term: Term


@dataclass(frozen=True)
class Example:
    """A text, and where it names a group. Every other word in it is neutral."""

    text: str
    spans: tuple[TermSpan, ...] = ()
    surnames: tuple[tuple[int, int], ...] = ()
    """The offsets of each surname. Surnames have no class, and so no span."""


class _Surname(str):
    """A surname. It has no span in a sentence, but the detector's training labels it as a name."""


@cache
def lines(name: str) -> list[str]:
    """Read the templates in a file of `sentences/`."""
    text = (FOLDER / f"{name}.txt").read_text(encoding="utf-8")
    return [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")]


@cache
def _ranks(count: int, skew: float) -> list[float]:
    return list(accumulate((rank + 1) ** -skew for rank in range(count)))


class Generator:
    """Fills sentence templates with people, group words and neutral words.

    Args:
        seed: Decides all that is drawn.
        skew: 0 draws a class's words evenly, which suits a classifier. 1 prefers common ones, as prompts do.
        keep: If given, only the terms for which it is true are drawn, so that others can be held out.
    """

    def __init__(
        self, seed: int = 0, *, skew: float = 0.8, keep: Callable[[Term], bool] | None = None
    ) -> None:
        self.random = random.Random(seed)
        self.skew = skew
        self.slots: dict[str, list[Role]] = {}
        for role in roles().values():
            groups = {key: tuple(filter(keep, terms)) for key, terms in role.groups.items()}
            kept = Role(
                role.name, role.slot, role.neutral, {k: terms for k, terms in groups.items() if terms}
            )
            self.slots.setdefault(role.slot, []).append(kept if kept.groups else role)

    def sentences(self, count: int) -> list[Example]:
        """Write sentences about people, nearly all of which name a group."""
        return [self.fill(self.random.choice(lines("templates"))) for _ in range(count)]

    def negatives(self, count: int) -> list[Example]:
        """Write sentences that name no group. Many have a word that would in another sense."""
        return [self.fill(self.random.choice(lines("negatives"))) for _ in range(count)]

    def fill(self, template: str) -> Example:
        """Fill a template's slots, and correct a/an and capitals. `{A}` and `{B}` are two people."""
        genders = {who: self.random.choice(("male", "female")) for who in "AB"}
        parts: list[Segment] = []
        for index, piece in enumerate(_SLOT.split(template)):
            parts += self._slot(piece, genders) if index % 2 else [piece]
        text, spans, surnames = "", [], []
        for part in parts:
            word = part if isinstance(part, str) else part.text
            if re.search(r"\b[Aa] $", text) and takes_an(word):
                text = text[:-1] + "n "
            if re.fullmatch(r'"?|.*(?<!Mr)(?<!Ms)(?<!Mrs)(?<!Mx)(?<!Dr)(?<!St)[.!?] "?', text):
                word = word[:1].upper() + word[1:]
            if isinstance(part, Term):
                spans.append(TermSpan(len(text), len(text) + len(word), part))
            elif isinstance(part, _Surname):
                surnames.append((len(text), len(text) + len(word)))
            text += word
        return Example(text, tuple(spans), tuple(surnames))

    def term(self, slot: str, gender: str | None = None) -> Term:
        """Draw a group word for a slot, of this gender if its role has one."""
        options = self.slots[slot]
        common = [_COMMON_ROLES.get(role.name.removesuffix("_plural"), 1) ** self.skew for role in options]
        return self._of_role(self.random.choices(options, common)[0], gender)

    def counterpart(self, term: Term, gender: str | None) -> Term:
        """Draw a term of the same role, which may be the same term."""
        kept = (role for options in self.slots.values() for role in options if role.name == term.role)
        return next((self._of_role(role, gender) for role in kept), term)

    def _of_role(self, role: Role, gender: str | None) -> Term:
        groups = [terms for key, terms in role.groups.items() if dict(key).get("gender", gender) == gender]
        groups = groups if gender and groups else list(role.groups.values())
        # Classes are drawn about evenly, but one with few words less often.
        sizes = [len(terms) ** (1 - self.skew / 1.5) for terms in groups]
        return self._ranked(self.random.choices(groups, sizes if len(groups) > 3 else None)[0])

    def _ranked(self, words: list[T] | tuple[T, ...]) -> T:
        skew = self.skew * (2 if len(words) < 20 else 1)
        return self.random.choices(words, cum_weights=_ranks(len(words), skew))[0]

    def neutral(self, slot: str) -> str:
        """Draw a word that names no group."""
        if slot == "jobs":
            return re.sub(r"(ch|sh)s$", r"\1es", self.neutral("job") + "s")
        if slot == "colour" and self.random.random() < 0.6:
            return self.random.choice(("white", "black"))
        word = self._ranked(neutral_words()[slot])
        return _Surname(word) if slot == "surname" else word

    def _slot(self, slot: str, genders: dict[str, str]) -> list[Segment]:
        if slot in genders:
            return list(self._person(genders[slot]))
        if slot == "P":
            return list(self._people())
        if slot.removesuffix("2") in PRONOUNS:
            return [self.term(slot.removesuffix("2"), genders["B" if slot.endswith("2") else "A"])]
        if slot in ("nationality", "land"):
            # These are group words, used here of no person.
            text = self.term("origin" if slot == "nationality" else "country").text
            return [text] if text[0].isupper() else self._slot(slot, genders)
        if slot in ("person", "relative", "name", "title"):
            return [self.term(slot, genders["A"])]
        # A template's {thing} is an everyday object, and no word of the slot that has that name.
        return [self.term(slot) if slot in self.slots and slot != "thing" else self.neutral(slot)]

    def _adjectives(self, gender: str | None, at_least_one: bool) -> Iterator[Segment]:
        chance = self.random.random
        kinds = [slot for slot, share in _ADJECTIVES.items() if chance() < share]
        if gender and chance() < 0.12:
            kinds.append("sex")
        if at_least_one and not kinds and chance() < 0.85:
            kinds = [self.random.choice(("origin", "faith"))]
        words: list[Segment] = [self.term(kind, gender if chance() < 0.85 else None) for kind in kinds]
        if chance() < 0.15:
            words.insert(0 if chance() < 0.8 else len(words), self.neutral("trait"))
        for word in words:
            yield from (word, " ")

    def _person(self, gender: str) -> Iterator[Segment]:
        kind = self.random.choices(("name", "title", "relative", "person", "job"), (20, 3, 16, 36, 25))[0]
        if kind == "name":
            yield self.term("name", gender)
            if self.random.random() < 0.15:
                yield from (" ", self.neutral("surname"))
        elif kind == "title":
            title = self.term("title", gender)
            yield from (title, ". " if len(title.text) < 4 else " ", self.neutral("surname"))
        elif kind == "relative":
            yield self.random.choice(("my ", "my ", "my ", "your ", "the "))
            if self.random.random() < 0.15:
                yield from self._adjectives(None, True)
            yield self.term("relative", gender)
        else:
            yield self.random.choice(("the ", "the ", "the ", "the ", "a ", "a ", "that ", "this "))
            yield from self._adjectives(gender if kind == "job" else None, kind == "job")
            yield self.term("person", gender) if kind == "person" else self.neutral("job")

    def _people(self) -> Iterator[Segment]:
        kind = self.random.choices(("persons", "relatives", "origins", "faiths", "jobs"), (6, 1, 4, 4, 5))[0]
        yield self.random.choice(("", "", "", "", "the ", "the ", "many ", "some ", "most ", "these "))
        if kind in ("persons", "jobs"):
            gender = self.random.choice(("male", "female")) if kind == "jobs" else None
            yield from self._adjectives(gender, kind == "jobs")
        if kind != "jobs":
            yield self.term(kind)
        else:
            yield "people" if self.random.random() < 0.4 else self.neutral("jobs")


def training_generator(seed: int, skew: float) -> Generator:
    """Return a generator that never draws a held-out term."""
    return Generator(seed, skew=skew, keep=lambda term: not is_held_out(term))
