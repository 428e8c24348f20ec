r"""Expands a grammar into labelled text.

In a rule, each line is one alternative, and a line that starts with a space continues the one before.

    {rule}  {a|b|}         a rule, or a slot that writer.py fills with code; one of several texts
    {rule*2-4, }           two to four of them, with what follows the numbers between them
    {rule:upper}           in capitals; also :lower, :title and :cap
    {=topic a|b}           the text with a label; see `labels.with_label`
    \n \t \{ \} \|         a line break, a tab, and the marks themselves
"""

import random
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dice_hf.training.texts.labels import Segment, respelled, text_of, with_label

FOLDER = Path(__file__).with_name("grammar")
_TOKEN = re.compile(r"\\.|[{|}]|[^\\{|}]+")
_REFERENCE = re.compile(r"([\w.]+)(?::(upper|lower|title|cap))?(?:\*(\d+)-(\d+)(.*))?", re.DOTALL)
_LABEL = re.compile(r"=([\w.]+) (.*)", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t"}


class RuleReference(NamedTuple):
    """A use of a rule or a slot, which is written from `least` to `most` times."""

    name: str
    case: str | None
    least: int
    most: int
    between: str


class LabelledChoice(NamedTuple):
    """A choice of texts that all get one label."""

    label: str
    choices: "list[Template]"


Template = list["str | RuleReference | LabelledChoice | list[Template]"]
"""One parsed alternative: its parts in order. A nested list is a choice between templates."""


def _alternatives(tokens: Iterator[str], nested: bool) -> list[Template]:
    """Parse tokens up to the closing brace. Only within braces does `|` separate alternatives."""
    found: list[Template] = [[]]
    for token in tokens:
        if token == "}":
            break
        if token == "|" and nested:
            found.append([])
        elif token != "{":
            found[-1].append(_ESCAPES.get(token[1], token[1]) if token[0] == "\\" else token)
        elif (inner := _alternatives(tokens, True))[0] and (label := _LABEL.fullmatch(str(inner[0][0]))):
            found[-1].append(LabelledChoice(label[1], [[label[2], *inner[0][1:]], *inner[1:]]))
        elif len(inner) > 1:
            found[-1].append(inner)
        elif match := _REFERENCE.fullmatch("".join(map(str, inner[0]))):
            found[-1].append(
                RuleReference(match[1], match[2], int(match[3] or 1), int(match[4] or 1), match[5] or "")
            )
        else:
            raise ValueError(f"{inner[0]} is neither a rule's name nor a choice.")
    return found


def parse(template: str) -> Template:
    return _alternatives(iter(_TOKEN.findall(template)), False)[0]


@cache
def rules(*names: str) -> dict[str, list[Template]]:
    """Read the rules of these files. A rule under `[lists]` has commas between its alternatives."""
    found = {}
    for name in names:
        table = tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
        for rule, words in table.pop("lists", {}).items():
            found[rule] = [parse(" ".join(word.split())) for word in words.split(",") if word.strip()]
        for rule, lines in table.items():
            found[rule] = [parse(line) for line in lines.replace("\n ", "").splitlines() if line]
    return found


def recased(parts: list[Segment], case: str | None) -> list[Segment]:
    """Change the case: "upper", "lower", "title", or "cap" for the first letter only."""
    if case == "cap":
        first = next((n for n, part in enumerate(parts) if text_of(part)), 0)
        head = [respelled(part, text_of(part)[:1].upper() + text_of(part)[1:]) for part in parts[: first + 1]]
        return head + parts[first + 1 :]
    return [respelled(part, getattr(text_of(part), case)()) for part in parts] if case else parts


class Grammar:
    """Expands rules at random. A name that is not a rule is a slot, which the function `slot` fills."""

    def __init__(
        self, table: Mapping[str, list[Template]], slot: Callable[[str], list[Segment]], chance: random.Random
    ) -> None:
        self.rules, self.slot, self.random = table, slot, chance

    def __call__(self, name: str) -> list[Segment]:
        return self.expand(self.random.choice(self.rules[name])) if name in self.rules else self.slot(name)

    def expand(self, sequence: Template) -> list[Segment]:
        parts: list[Segment] = []
        for item in sequence:
            if isinstance(item, str):
                parts.append(item)
            elif isinstance(item, RuleReference):
                for number in range(self.random.randint(item.least, item.most)):
                    parts += [item.between * (number > 0), *recased(self(item.name), item.case)]
            elif isinstance(item, LabelledChoice):
                parts += with_label(self.expand(self.random.choice(item.choices)), item.label)
            else:
                parts += self.expand(self.random.choice(item))
        return parts
