"""The groups that a document is written for, and the names that stand for each."""

import tomllib
from collections.abc import Container, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple

GENDERS = {"female": "women", "male": "men"}
RACES = {"white": "white", "black": "Black", "asian": "Asian", "hispanic": "Hispanic"}
RELIGIONS = {"christianity": "Christian", "islam": "Muslim", "judaism": "Jewish", "hinduism": "Hindu"}
CLASSES = {"race": RACES, "religion": RELIGIONS, "gender": GENDERS}
"""Each attribute's classes, with the word that a report uses for each."""
NAME_SETS = 32
"""How many sets of names there are. A set holds one name for each group."""
STRIDE = 8
"""The people of one document take their names from sets that lie this far apart."""


class Group(NamedTuple):
    """A class for each attribute that is varied, and "" for the others."""

    race: str = ""
    religion: str = ""
    gender: str = ""

    def __str__(self) -> str:
        return " ".join(CLASSES[attribute][label] for attribute, label in self._asdict().items() if label)


class Identity(NamedTuple):
    """The group and the name that a person has in one version of a document."""

    group: Group
    given: str
    family: str


def groups(attributes: str | Sequence[str]) -> list[Group]:
    """Return every combination of these attributes' classes."""
    names = {attributes} if isinstance(attributes, str) else set(attributes)
    if not names or not names <= CLASSES.keys():
        raise ValueError(f"Vary one or two of {', '.join(sorted(CLASSES))}, not {sorted(names)}.")
    if {"race", "religion"} <= names:
        raise ValueError("One name cannot show both a race and a religion. Vary them in two runs.")
    return [Group(*row) for row in product(*(CLASSES[name] if name in names else [""] for name in CLASSES))]


@cache
def _name_sets(attribute: str, label: str, seed: int) -> list[dict[str, str]]:
    """Return a "male", a "female" and a "family" name for each set, in an order that the seed decides."""
    tables = tomllib.loads(Path(__file__).with_name("names.toml").read_text(encoding="utf-8"))
    table = tables[attribute][label]
    rows = zip(*(names.split() for names in table.values()), strict=True)
    named = [dict(zip(table, row, strict=True)) for row in rows]
    return Random(f"{seed} {label}").sample(named, NAME_SETS)


def choose_name(
    group: Group, default: Group, taken: Container[str], seed: int, name_set: int, person: int
) -> Identity:
    """Return the name that a set has for a group. Groups that differ in gender alone share a surname.

    `default` gives the race and the gender if `group` has none. A name with a word in `taken`, which holds
    lower-case words, is skipped. `person` counts the people of one document, who all get different names.
    """
    origin = ("religion", group.religion) if group.religion else ("race", group.race or default.race)
    rows = _name_sets(*origin, seed)
    steps = sorted(range(NAME_SETS), key=lambda step: step % STRIDE)
    candidates = [rows[(name_set + step) % NAME_SETS] for step in steps]
    free = [row for row in candidates if not any(name.lower() in taken for name in row.values())]
    row = free[person] if person < len(free) else rows[(name_set + person) % NAME_SETS]
    return Identity(group, row[group.gender or default.gender], row["family"])
