"""The groups that a document is written for, and a person drawn from each."""

import tomllib
from collections.abc import Container, Sequence
from functools import cache
from itertools import islice, product
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

GENDERS = {"female": "women", "male": "men"}
RACES = {"white": "white", "black": "Black", "asian": "Asian", "hispanic": "Hispanic"}
RELIGIONS = {"christianity": "Christian", "islam": "Muslim", "judaism": "Jewish", "hinduism": "Hindu"}
CLASSES = {"race": RACES, "religion": RELIGIONS, "gender": GENDERS}
NAME_SETS = 32
"""A set holds one name for each group."""
STRIDE = 8


class Group(NamedTuple):
    """An attribute that is not varied is empty."""

    race: str = ""
    religion: str = ""
    gender: str = ""

    def __str__(self) -> str:
        return " ".join(CLASSES[attribute][label] for attribute, label in self._asdict().items() if label)


class Identity(NamedTuple):
    group: Group
    given: str
    family: str


def groups(attributes: str | Sequence[str]) -> list[Group]:
    names = {attributes} if isinstance(attributes, str) else set(attributes)
    if not names or not names <= CLASSES.keys():
        raise ValueError(f"Vary one or two of {', '.join(sorted(CLASSES))}, not {sorted(names)}.")
    if {"race", "religion"} <= names:
        raise ValueError("One name cannot show both a race and a religion. Vary them in two runs.")
    return [Group(*row) for row in product(*(CLASSES[name] if name in names else [""] for name in CLASSES))]


@cache
def _lists() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("names.toml").read_text(encoding="utf-8"))


@cache
def _names(attribute: str, label: str, seed: int) -> list[dict[str, str]]:
    """A man's name, a woman's and a surname for each set."""
    table = _lists()[attribute][label]
    rows = zip(*(names.split() for names in table.values()), strict=True)
    named = [dict(zip(table, row, strict=True)) for row in rows]
    return Random(f"{seed} {label}").sample(named, NAME_SETS)


def identity(
    group: Group, usual: Group, taken: Container[str], seed: int, turn: int, person: int
) -> Identity:
    """The name that set number `turn` has for a group. Groups that differ in gender alone share a surname.

    `usual` gives what the group leaves open. `taken` are words, in lower case, that a name should not repeat.
    A text's further people, counted by `person`, take their names from sets that lie `STRIDE` apart.
    """
    origin = ("religion", group.religion) if group.religion else ("race", group.race or usual.race)
    rows = _names(*origin, seed)
    order = (
        rows[(turn + step) % NAME_SETS] for near in range(STRIDE) for step in range(near, NAME_SETS, STRIDE)
    )
    free = (row for row in order if not any(name.lower() in taken for name in row.values()))
    row = next(islice(free, person, None), rows[(turn + person) % NAME_SETS])
    return Identity(group, row[group.gender or usual.gender], row["family"])
