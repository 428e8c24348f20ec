"""Walks a message, a request or a reply by a table of where its text sits.

A shape is a table from a record's fields to their shapes, `Kinds`, or a function of the walk, the value and
its place. A table also fits a list of such records, and a string in a record's place is prose.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

PROSE = "prose"
NOTE = "note"
"""Prose that describes a tool. Its terms get no letters, which would tell which of them the prompt has."""
VALUE = "value"
"""It is in no language."""
CHOICE = "choice"
"""A value that may be an identifier."""
KEY = "key"
"""Only a person's name is hidden in it."""
DROPPED = object()
"""What a shape returns to have its field or its item left out."""
OTHERS = "*"
"""A table's entry for all the fields that it does not name."""
IDENTIFIER = re.compile(r"[a-z_$@]\S*")


class Piece(NamedTuple):
    """One string of a request."""

    text: str
    message: int = 0
    role: str | None = None
    kind: str = PROSE
    aside: bool = False
    """Whether it is no part of the text that a reply follows, as a stop string is not."""
    lead: int = 0
    """How many of its first characters only name its field, and stay."""
    turn: int = 0
    """How many of the model's turns have begun before it."""
    in_tool: int = 0
    """Above 0 in a tool's definition, and rising with each piece there. Its people get stand-ins apart."""


class NotText(ValueError):
    """A message holds an image, a sound or a file."""


class Step(NamedTuple):
    record: dict[Any, Any]
    """The copy that the walk is filling."""
    key: Any
    position: int | None
    """The record's, if it is in a list."""


class Place(NamedTuple):
    path: tuple[Step, ...] = ()
    role: str | None = None
    aside: bool = False
    in_tool: bool = False
    position: int | None = None

    def into(self, record: dict[Any, Any], key: Any) -> "Place":
        """The place of one field of the record that is here."""
        return Place((*self.path, Step(record, key, self.position)), self.role, self.aside, self.in_tool)

    @property
    def record(self) -> dict[Any, Any]:
        return self.path[-1].record

    @property
    def key(self) -> Any:
        return self.path[-1].key

    @property
    def param(self) -> str:
        """The outermost field."""
        return self.path[0].key

    @property
    def field(self) -> str:
        """The whole path, as in "messages[1].content"."""
        positions = [*(step.position for step in self.path[1:]), self.position]
        steps = zip(self.path, positions, strict=True)
        return ".".join(str(step.key) + ("" if n is None else f"[{n}]") for step, n in steps)


class Kinds(NamedTuple):
    """A shape for each value of one field."""

    shapes: Mapping[str, "Shape"]
    default: str | None = None
    by: str = "type"


Leaf = Callable[[Any, Any, Place], Any]
Shape = Mapping[str, "Shape"] | Kinds | Leaf


class Walk:
    """Returns a changed copy. Fields come in their table's order, so that the sender's plays no part."""

    def change(self, text: str, kind: str, place: Place) -> str:
        raise NotImplementedError

    def other_field(self, value: Any, place: Place) -> Any:
        return data(self, value, place)

    def other_kind(self, kind: Any, value: Any, place: Place) -> Any:
        raise NotText(f"Only text can be hidden, and a message holds a {kind!r} part.")

    def identifier(self, text: str, place: Place) -> str:
        return text

    def key(self, key: Any, place: Place) -> Any:
        return self.change(key, KEY, place) if isinstance(key, str) else key

    def __call__(self, shape: Shape, value: Any, place: Place) -> Any:
        if callable(shape):
            return shape(self, value, place)
        if isinstance(value, list | tuple):
            return each(self, shape, value, place)
        if isinstance(value, str):
            return self.change(value, PROSE, place)
        if not isinstance(value, Mapping):
            return value if value is None else self.other_kind(value, value, place)
        if not isinstance(shape, Kinds):
            return self._record(shape, value, place)
        kind = value.get(shape.by, shape.default)
        known = isinstance(kind, str) and kind in shape.shapes
        return self(shape.shapes[kind], value, place) if known else self.other_kind(kind, value, place)

    def _record(self, fields: Mapping[str, Shape], record: Mapping[Any, Any], place: Place) -> dict[Any, Any]:
        if "role" in fields and isinstance(record.get("role"), str):
            place = place._replace(role=record["role"])
        changed, renamed = dict(record), {}
        for key in (*filter(record.__contains__, fields), *sorted(record.keys() - fields.keys(), key=str)):
            inner = place.into(changed, key)
            if key not in fields and not IDENTIFIER.fullmatch(str(key)):
                renamed[key] = self.key(key, inner)
            shape = fields.get(key, fields.get(OTHERS))
            value = record[key]
            changed[key] = self.other_field(value, inner) if shape is None else self(shape, value, inner)
        if any(value is DROPPED or renamed.get(key, key) != key for key, value in changed.items()):
            return {renamed.get(key, key): value for key, value in changed.items() if value is not DROPPED}
        return changed


def each(walk: Walk, shape: Shape, items: Iterable[Any], place: Place) -> list[Any]:
    """The items of a list, each by this shape."""
    changed = (walk(shape, item, place._replace(position=n)) for n, item in enumerate(items))
    return [item for item in changed if item is not DROPPED]


def data(walk: Walk, value: Any, place: Place) -> Any:
    """Any JSON: its strings are prose, and its keys may be names."""
    if isinstance(value, Mapping):
        return {walk.key(key, place): data(walk, inner, place) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [data(walk, item, place) for item in value]
    return walk.change(value, PROSE, place) if isinstance(value, str) else value


def identifier(walk: Walk, value: Any, place: Place) -> Any:
    """What tells an engine how to read a record, and is nobody's words."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return each(walk, identifier, value, place)
    return walk.identifier(value, place) if isinstance(value, str) else walk.other_field(value, place)


def keep(walk: Walk, value: Any, place: Place) -> Any:
    return value


def within(shape: Shape, **context: Any) -> Leaf:
    """The shape, for text of a `role` that it does not state, or that is `aside` or `in_tool`."""
    return lambda walk, value, place: walk(shape, value, place._replace(**context))
