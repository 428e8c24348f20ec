"""Walks a chat message, an API request or a reply, guided by a description of where its text sits.

That description is a *shape*, which is one of three things:

- A table from a record's fields to their shapes. It also fits a list of such records, and a plain string in a
  record's place is prose.
- `Kinds`, which chooses a table by the value of a field such as "type".
- A function of the walk, the value and its `Place`, such as `data` or `identifier` below.

For example, `{"role": identifier, "content": data}` says that a role stays and that content is text.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

# The kinds of string.
PROSE = "prose"
"""Ordinary text."""
NOTE = "note"
"""Prose that describes a tool. Its terms get no letters, which would tell which of them the prompt has."""
VALUE = "value"
"""A short value, such as a stop string. It is hidden as prose is, but its language is not checked."""
CHOICE = "choice"
"""A value that a schema offers. One word in lower case is an identifier, and not a name."""
KEY = "key"
"""A key of a JSON object. Only people's names are hidden in it."""

DROPPED = object()
"""What a shape returns to have its field or its item left out."""
OTHERS = "*"
"""A table's entry for all the fields that it does not name."""
IDENTIFIER = re.compile(r"[a-z_$@]\S*")
"""A key that is written as a programmer would name a field."""


class Piece(NamedTuple):
    """One string of a request, and where it sits."""

    text: str
    message: int = 0
    """The index of its message."""
    role: str | None = None
    kind: str = PROSE
    aside: bool = False
    """Whether it stands outside the text that a reply follows, as a stop string or a schema does."""
    lead: int = 0
    """How many of its first characters only name its field, and stay."""
    turn: int = 0
    """How many of the model's turns have begun before it."""
    in_tool: int = 0
    """Its position among the pieces of tools' definitions, counted from 1, or 0 if it is not in one."""


class NotText(ValueError):
    """A message holds an image, a sound or a file."""


class Step(NamedTuple):
    """One field on the path from the top of a request to a value."""

    record: dict[Any, Any]
    """The copy of the field's record that the walk is filling."""
    key: Any
    position: int | None
    """The record's index, if it is in a list."""


class Place(NamedTuple):
    """Where a walk is: the path to the value, and what the records around it say about its text."""

    path: tuple[Step, ...] = ()
    role: str | None = None
    aside: bool = False
    in_tool: bool = False
    position: int | None = None
    """The value's own index, if it is in a list."""

    def into(self, record: dict[Any, Any], key: Any) -> "Place":
        """Return the place of one field of the record that is at this place."""
        return Place((*self.path, Step(record, key, self.position)), self.role, self.aside, self.in_tool)

    @property
    def record(self) -> dict[Any, Any]:
        return self.path[-1].record

    @property
    def key(self) -> Any:
        return self.path[-1].key

    @property
    def param(self) -> str:
        """The outermost field, which an API's error reports as its `param`."""
        return self.path[0].key

    @property
    def field(self) -> str:
        """The whole path, as in "messages[1].content"."""
        positions = [*(step.position for step in self.path[1:]), self.position]
        steps = zip(self.path, positions, strict=True)
        return ".".join(str(step.key) + ("" if n is None else f"[{n}]") for step, n in steps)


class Kinds(NamedTuple):
    """Chooses a shape by the value of the field `by`. A record without that field is of the `default`."""

    shapes: Mapping[str, "Shape"]
    default: str | None = None
    by: str = "type"


Leaf = Callable[[Any, Any, Place], Any]
Shape = Mapping[str, "Shape"] | Kinds | Leaf


class Walk:
    """Makes a copy of a value in which each string has been passed through `change`.

    Fields are visited in their table's order, so the order in which they were sent cannot affect a stand-in.
    A subclass defines `change`, and may override the other hooks.
    """

    def change(self, text: str, kind: str, place: Place) -> str:
        """Return what to write for a string of this kind."""
        raise NotImplementedError

    def other_field(self, value: Any, place: Place) -> Any:
        """Return what to write for a field that its table does not name."""
        return data(self, value, place)

    def other_kind(self, kind: Any, value: Any, place: Place) -> Any:
        """Handle a record whose kind has no shape."""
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
    """Walk each item of a list with this shape, and leave out those that it drops."""
    changed = (walk(shape, item, place._replace(position=n)) for n, item in enumerate(items))
    return [item for item in changed if item is not DROPPED]


def data(walk: Walk, value: Any, place: Place) -> Any:
    """The shape of any JSON. Its strings are prose, and its keys may be names."""
    if isinstance(value, Mapping):
        return {walk.key(key, place): data(walk, inner, place) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [data(walk, item, place) for item in value]
    return walk.change(value, PROSE, place) if isinstance(value, str) else value


def identifier(walk: Walk, value: Any, place: Place) -> Any:
    """The shape of a role, a type or an id, which tells an engine how to read a record and is not hidden."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return each(walk, identifier, value, place)
    return walk.identifier(value, place) if isinstance(value, str) else walk.other_field(value, place)


def keep(walk: Walk, value: Any, place: Place) -> Any:
    """The shape of a value that stays as it is."""
    return value


def within(shape: Shape, **context: Any) -> Leaf:
    """Return the shape with these fields of its `Place` set: `role`, `aside` or `in_tool`."""
    return lambda walk, value, place: walk(shape, value, place._replace(**context))
