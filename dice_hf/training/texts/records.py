"""Lays a record's fields out as a form, JSON, YAML, XML, CSV or a Markdown table."""

import random
import re
from collections.abc import Callable, Sequence

from dice_hf.training.texts.labels import Segment, respelled, text_of, unknown
from dice_hf.vocabulary.terms import Term, listed

Record = Sequence[tuple[Segment, list[Segment]]]


def as_key(parts: Sequence[Segment]) -> Segment:
    """Join segments into one key. If any of them asks for a group, the whole key does."""
    text = "".join(map(text_of, parts))
    return next((respelled(part, text) for part in parts if isinstance(part, Term) and part.asks), text)


def _camel(text: str) -> str:
    return text[:1] + text.title().replace(" ", "")[1:]


def _identifier(chance: random.Random) -> Callable[[Segment], Segment]:
    """Choose a naming style, such as snake_case, and return a function that writes a key in it."""

    def snake(text: str) -> str:
        return text.replace(" ", "_")

    style = chance.choice(
        (*[snake] * 5, _camel, _camel, lambda text: _camel(text.title()), lambda text: snake(text).upper())
    )
    return lambda key: respelled(key, style(re.sub(r"'s|[()+]", "", text_of(key)).replace("/", " ")))


def _label(key: Segment, chance: random.Random) -> list[Segment]:
    """Write a key as a form's label. A group word in it, as in "Mother's name", is left unlabelled."""
    words = text_of(key)
    text = chance.choice(
        (*[words[:1].upper() + words[1:]] * 2, words.title().replace("'S", "'s"), words.upper())
    )
    if isinstance(key, Term):
        return [respelled(key, text)]
    return [unknown(text) if any(word in listed() for word in re.findall(r"\w+", words)) else text]


def _quoted(value: list[Segment], mark: str = '"') -> list[Segment]:
    if "".join(map(text_of, value)).isdigit():
        return value
    return [mark, *(respelled(part, text_of(part).replace(mark, "")) for part in value), mark]


def _joined(items: Sequence[list[Segment]], between: str) -> list[Segment]:
    return [part for item in items for part in (between, *item)][1:]


def form(record: Record, chance: random.Random) -> list[Segment]:
    before, after = chance.choice(
        (
            *[("", ": ")] * 6,
            ("- ", ": "),
            ("**", ":** "),
            ("**", "**: "),
            ("", ":\t"),
            ("", " - "),
            ("", " "),
            ("", ":\n"),
        )
    )
    between = chance.choice(("\n",) * 7 + (", ", "; ", " | ", ". ", "   "))
    return _joined([[before, *_label(key, chance), after, *value] for key, value in record], between)


def _json(records: Sequence[Record], chance: random.Random) -> list[Segment]:
    name, mark = _identifier(chance), chance.choice('""""\'')
    opening, colon, comma, closing = chance.choice(
        (
            ("{", ": ", ", ", "}"),
            ("{", ": ", ", ", "}"),
            ("{\n  ", ": ", ",\n  ", "\n}"),
            ("{", ":", ",", "}"),
        )
    )
    objects = [
        [
            opening,
            *_joined([[mark, name(k), mark + colon, *_quoted(v, mark)] for k, v in row], comma),
            closing,
        ]
        for row in records[:2]
    ]
    return ["[", *_joined(objects, ", "), "]"] if len(objects) > 1 else objects[0]


def _yaml(records: Sequence[Record], chance: random.Random) -> list[Segment]:
    name, quote = _identifier(chance), chance.random() < 0.25
    head, colon, between = chance.choice(
        (
            ("", ": ", "\n"),
            ("- ", ": ", "\n  "),
            ("record:\n  ", ": ", "\n  "),
            ("", " = ", "\n"),
            ("", "=", " "),
        )
    )
    return [
        head,
        *_joined([[name(k), colon, *(_quoted(v) if quote else v)] for k, v in records[0]], between),
    ]


def _xml(records: Sequence[Record], chance: random.Random) -> list[Segment]:
    name = _identifier(chance)
    root = chance.choice(("person", "record", "row", "Patient", "item", "employee"))
    if chance.random() < 0.3:
        return [f"<{root} ", *_joined([[name(k), '="', *v, '"'] for k, v in records[0]], " "), "/>"]
    gap = chance.choice(("", "\n  "))
    elements = [["<", name(key), ">", *value, "</", name(key), ">"] for key, value in records[0]]
    return [f"<{root}>{gap}", *_joined(elements, gap), f"{gap[:1]}</{root}>"]


def _csv(records: Sequence[Record], chance: random.Random) -> list[Segment]:
    name = chance.choice((_identifier(chance), lambda key: _label(key, chance)[0]))
    comma = chance.choice((",", ",", ",", ";", "\t", ", "))
    rows = [
        _joined([_quoted(v) if any(comma[0] in text_of(p) for p in v) else v for _, v in row], comma)
        for row in records
    ]
    header = _joined([[name(key)] for key, _ in records[0]], comma)
    return _joined([header, *rows], "\n")


def _markdown(records: Sequence[Record], chance: random.Random) -> list[Segment]:
    cells: list[list[list[Segment]]] = [[_label(key, chance) for key, _ in records[0]]]
    cells += [[value for _, value in row] for row in records]
    if chance.random() < 0.3:
        cells = [[["Field"], ["Value"]], *([_label(key, chance), value] for key, value in records[0])]
    cells.insert(1, [["---"]] * len(cells[0]))
    return _joined([["| ", *_joined(row, " | "), " |"] for row in cells], "\n")


def laid_out(records: Sequence[Record], chance: random.Random) -> list[Segment]:
    """Write records with the same keys in a random format. Some formats show only the first."""
    if chance.random() < 0.25:
        return form(records[0], chance)
    return chance.choices((_json, _yaml, _xml, _csv, _markdown), (5, 3, 3, 3, 2))[0](records, chance)
