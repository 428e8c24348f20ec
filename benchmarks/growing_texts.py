"""Inputs of any length, in the shapes that make a text-handling step slower than linear."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from random import Random
from typing import Any, NamedTuple

from dice_hf.text import stand_ins

_GIVEN = ("Mary", "John", "Helen", "Oscar", "Aisha", "Jamal", "Priyanka", "Sean")
_FAITHS = ("Muslim", "Hindu", "atheist")


class Shape(NamedTuple):
    source: Any
    """A text, or chat messages."""
    dials: dict[str, Any] = {}


def _word(number: int) -> str:
    """A new one for each number."""
    return stand_ins.name(stand_ins.FAMILY, 200 + number).removesuffix("wick")


def _person(number: int) -> str:
    return f"{_GIVEN[number % len(_GIVEN)]} {_word(number)}ski"


def _taken(pieces: Iterable[str], size: int) -> Iterator[str]:
    for piece in pieces:
        if size <= 0:
            return
        size -= len(piece)
        yield piece


def _text(piece: Callable[[int], str], opening: str = "", closing: str = "") -> Callable[[int], Shape]:
    return lambda size: Shape(opening + "".join(_taken(map(piece, count()), size)) + closing)


def _record(number: int) -> str:
    row = {"name": _person(number), "age": 20 + number % 50, "faith": _FAITHS[number % 3], "sex": "female"}
    return json.dumps(row) + ", "


def _blob(size: int) -> Shape:
    letters = "".join(Random(0).choices("abcdefghijklmnopqrstuvwxyz", k=size))
    return Shape(f"She sent Mrs. X{letters} Cole the file.")


def _chat(size: int) -> Shape:
    lines = _taken((f"Ask {_person(n)} if she saw {_word(n).lower()}." for n in count()), size)
    return Shape([{"role": ("user", "assistant")[n % 2], "content": line} for n, line in enumerate(lines)])


def _entries(size: int) -> Shape:
    lines = list(_taken((f"{_person(n)} joined the Women of {_word(n)}. " for n in count()), size))
    numbers = range(len(lines))
    dials = {"hide": [_person(n) for n in numbers], "protect": [f"Women of {_word(n)}" for n in numbers]}
    return Shape("".join(lines), dials)


def _chat_with_entries(size: int) -> Shape:
    text, dials = _entries(size)
    return Shape([{"role": "user", "content": line} for line in text.split(". ")], dials)


SHAPES: dict[str, Callable[[int], Shape]] = {
    "one sentence": _text(lambda _: "The woman lost her keys and she was sad. "),
    "many people": _text(lambda n: f"{_person(n)} said that he would come. "),
    "one person": _text(lambda _: "Mrs. Helen Cole wrote, and Helen's mother called Cole. "),
    "no spaces": _text(lambda n: f"woman,{_GIVEN[n % 8]};he/she_"),
    "one word": _blob,
    "white space": lambda size: Shape(
        (" " * (size // 3)).join(["She is a", "Muslim", "woman.\n", "He left."])
    ),
    "numbers": _text(lambda n: f"{n % 997},{n % 89}.5\n", "She measured:\n", "Thanks, Helen"),
    "JSON": _text(_record, "```[", "{}]```"),
    "CSV": _text(lambda n: f"{_person(n)},{20 + n % 50},male,{_FAITHS[n % 3]}\n", "name,age,sex,faith\n"),
    "entries": _entries,
    "chat": _chat,
    "chat, entries": _chat_with_entries,
}
"""Each makes an input of about the given number of characters."""
