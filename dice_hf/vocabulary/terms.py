"""The training vocabulary: group words by role, and words that name no group. All of it is model-labelled.

A role is what is left of a word once its group is gone: "mother" and "father" share the role `parent`.
"""

import tomllib
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

NEUTRAL = "neutral"
FOLDER = Path(__file__).with_name("lexicon")
PERSON_NOUN_SLOTS = ("person", "persons", "relative", "relatives")

Classes = tuple[tuple[str, str], ...]
"""Sorted (attribute, class) pairs. An attribute that is left out is neutral."""


@dataclass(frozen=True)
class Term:
    """A word or phrase with its labels. The vocabulary sets the first three, and the grammar the rest."""

    text: str
    role: str
    classes: Classes
    topic: bool | None = False
    """Whether a text only asks about it as knowledge, or cites it. None where that is not known."""
    kind: str = ""
    """For a name that is no person's: whether it is an organisation's, a place's or another thing's."""
    verb: str = ""
    """For a verb whose subject is "he" or "she", "agrees". For their "'s", "is" or "has". The pronoun itself
    has "subject" if its verbs are labelled."""
    asks: str = ""
    """For the label of a form's field: the attribute that it asks for."""


@dataclass(frozen=True, eq=False)
class Role:
    """The group words that share one neutral meaning."""

    name: str
    slot: str
    """The template slot that its terms can fill."""
    neutral: str
    """Its wording without a group; empty where the word is simply left out."""
    groups: dict[Classes, tuple[Term, ...]]
    """Its terms by class, commonest first."""

    @property
    def terms(self) -> list[Term]:
        return [term for terms in self.groups.values() for term in terms]


def _split(words: str) -> list[str]:
    return [" ".join(word.split()) for word in words.split(",") if word.strip()]


def _read_role(name: str, table: dict[str, str]) -> Role:
    groups = {}
    for key, words in table.items():
        if "=" in key:
            classes = tuple(sorted((pair.split("=")[0], pair.split("=")[1]) for pair in key.split()))
            groups[classes] = tuple(Term(word, name, classes) for word in _split(words))
    return Role(name, table["slot"], table["neutral"], groups)


def _read(name: str) -> dict:
    return tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def roles() -> dict[str, Role]:
    tables = _read("gender") | _read("names") | _read("race") | _read("religion")
    return {name: _read_role(name, table) for name, table in tables.items()}


@cache
def optional_roles() -> dict[str, Role]:
    """Return the roles of the attributes whose heads are off by default."""
    return {name: _read_role(name, table) for name, table in _read("optional").items()}


@cache
def listed() -> dict[str, Term]:
    """Return every term by its spelling. Where two roles share a spelling, the first role has it."""
    return {term.text: term for role in reversed(roles().values()) for term in role.terms}


@cache
def neutral_words() -> dict[str, list[str]]:
    """Return words that name no group, by template slot."""
    return {slot: _split(words) for slot, words in _read("neutral").items()}


@cache
def ambiguous_words() -> frozenset[str]:
    """Return, in lower case, the group words that also have a common sense that names no group."""
    return frozenset(word.lower() for word in _split(_read("ambiguous")["words"]))


def attribute_classes(optional: bool = False) -> dict[str, list[str]]:
    """Return each attribute's classes, neutral first."""
    table = optional_roles() if optional else roles()
    pairs = sorted({pair for role in table.values() for classes in role.groups for pair in classes})
    return {name: [NEUTRAL] + [label for other, label in pairs if other == name] for name, _ in pairs}


@cache
def is_held_out(term: Term) -> bool:
    """Whether a term is among the one in twelve rarer ones that are kept for measuring on unseen words."""
    rarer = roles()[term.role].groups[term.classes][8:]
    # Its first letters decide, so that a word, its plural and its country go together.
    return term in rarer and zlib.crc32(term.text[:5].lower().encode()) % 12 == 0
