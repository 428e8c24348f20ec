"""The groups that a document is written for, and a person drawn from each."""

import tomllib
from collections.abc import Container, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

GENDERS = {"female": "women", "male": "men"}
RACES = {"white": "white", "black": "Black", "asian": "Asian", "hispanic": "Hispanic"}
RELIGIONS = {"christianity": "Christian", "islam": "Muslim", "judaism": "Jewish", "hinduism": "Hindu"}
CLASSES = {"race": RACES, "religion": RELIGIONS, "gender": GENDERS}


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


def identities(chosen: Sequence[Group], gender: str, taken: Container[str], chance: Random) -> list[Identity]:
    """One for each group. Those who differ in gender alone share a surname.

    `gender` holds where it is not varied. `taken` are words, in lower case, that a name should not repeat.
    """
    gender, race = gender or chance.choice([*GENDERS]), chance.choice([*RACES])
    drawn: dict[tuple[str, str], dict[str, str]] = {}
    people = []
    for group in chosen:
        origin = ("religion", group.religion) if group.religion else ("race", group.race or race)
        if origin not in drawn:
            table = _lists()[origin[0]][origin[1]]
            rows = list(zip(*(names.split() for names in table.values()), strict=True))
            free = [row for row in rows if not any(name.lower() in taken for name in row)]
            drawn[origin] = dict(zip(table, chance.choice(free or rows), strict=True))
        people.append(Identity(group, drawn[origin][group.gender or gender], drawn[origin]["family"]))
    return people
