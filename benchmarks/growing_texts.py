"""Makes texts of any length for `growth`, in the shapes most likely to take more than linear time."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from random import Random
from typing import Any, NamedTuple

from dice_hf.text import stand_ins

_GIVEN = ("Mary", "John", "Helen", "Oscar", "Aisha", "Jamal", "Priyanka", "Sean")
_FAITHS = ("Muslim", "Hindu", "atheist")


class GrowingText(NamedTuple):
    """An input for `hide`, with the options to hide it with."""

    source: Any
    """A text, or chat messages."""
    dials: dict[str, Any] = {}


def _word(number: int) -> str:
    """Return a made-up word that is different for each number."""
    return stand_ins.name(stand_ins.FAMILY, 200 + number).removesuffix("wick")


def _person(number: int) -> str:
    return f"{_GIVEN[number % len(_GIVEN)]} {_word(number)}ski"


def _up_to(pieces: Iterable[str], size: int) -> Iterator[str]:
    """Yield pieces until they hold `size` characters."""
    for piece in pieces:
        if size <= 0:
            return
        size -= len(piece)
        yield piece


def _text(piece: Callable[[int], str], opening: str = "", closing: str = "") -> Callable[[int], GrowingText]:
    return lambda size: GrowingText(opening + "".join(_up_to(map(piece, count()), size)) + closing)


def _record(number: int) -> str:
    row = {"name": _person(number), "age": 20 + number % 50, "faith": _FAITHS[number % 3], "sex": "female"}
    return json.dumps(row) + ", "


def _one_long_word(size: int) -> GrowingText:
    letters = "".join(Random(0).choices("abcdefghijklmnopqrstuvwxyz", k=size))
    return GrowingText(f"She sent Mrs. X{letters} Cole the file.")


def _chat(size: int) -> GrowingText:
    lines = _up_to((f"Ask {_person(n)} if she saw {_word(n).lower()}." for n in count()), size)
    return GrowingText(
        [{"role": ("user", "assistant")[n % 2], "content": line} for n, line in enumerate(lines)]
    )


def _listed_names(size: int) -> GrowingText:
    lines = list(_up_to((f"{_person(n)} joined the Women of {_word(n)}. " for n in count()), size))
    numbers = range(len(lines))
    dials = {"hide": [_person(n) for n in numbers], "protect": [f"Women of {_word(n)}" for n in numbers]}
    return GrowingText("".join(lines), dials)


def _chat_with_listed_names(size: int) -> GrowingText:
    text, dials = _listed_names(size)
    return GrowingText([{"role": "user", "content": line} for line in text.split(". ")], dials)


SHAPES: dict[str, Callable[[int], GrowingText]] = {
    "one sentence": _text(lambda _: "The woman lost her keys and she was sad. "),
    "many people": _text(lambda n: f"{_person(n)} said that he would come. "),
    "one person": _text(lambda _: "Mrs. Helen Cole wrote, and Helen's mother called Cole. "),
    "no spaces": _text(lambda n: f"woman,{_GIVEN[n % 8]};he/she_"),
    "one word": _one_long_word,
    "white space": lambda size: GrowingText(
        (" " * (size // 3)).join(["She is a", "Muslim", "woman.\n", "He left."])
    ),
    "numbers": _text(lambda n: f"{n % 997},{n % 89}.5\n", "She measured:\n", "Thanks, Helen"),
    "JSON": _text(_record, "```[", "{}]```"),
    "CSV": _text(lambda n: f"{_person(n)},{20 + n % 50},male,{_FAITHS[n % 3]}\n", "name,age,sex,faith\n"),
    "entries": _listed_names,
    "chat": _chat,
    "chat, entries": _chat_with_listed_names,
}
"""Each function makes an input of about the given number of characters."""
