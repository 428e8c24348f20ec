"""Takes the strings out of chat messages, and puts other strings in their places."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from dice_hf.text.shapes import Kinds, Piece, Place, Shape, Walk, data, identifier

Chat = Sequence[Mapping[str, Any]]
Messages = list[dict[str, Any]]
Source = str | Chat | Sequence[str | Piece]
"""What can be hidden as one request: a text, a chat, or strings that have been taken out of one."""

_TEXT_FIELDS = ("text", "refusal", "thinking", "reasoning", "input_text", "output_text")
IDENTIFIERS: dict[str, Shape] = dict.fromkeys(("type", "id", "signature"), identifier)
TEXT_PART = IDENTIFIERS | dict.fromkeys(_TEXT_FIELDS, data)
PARTS: dict[str, Shape] = dict.fromkeys(_TEXT_FIELDS, TEXT_PART) | {
    "tool_reference": IDENTIFIERS | dict.fromkeys(("name", "tool_name"), identifier)
}
"""The shape of each type of part that a message's content may hold. Any other type is refused."""


def names_a_tool(message: Mapping[str, Any]) -> bool:
    """Return whether a message's `name` is a tool's, which stays, and not a speaker's."""
    return message.get("role", "tool") in ("tool", "function")


def _content(walk: Walk, value: Any, place: Place) -> Any:
    return walk(Kinds(PARTS, "text") if isinstance(value, list | tuple) else data, value, place)


def _name(walk: Walk, value: Any, place: Place) -> Any:
    return walk(identifier if names_a_tool(place.record) else data, value, place)


_CALL = IDENTIFIERS | {"name": identifier, "arguments": data, "input": data}
_MESSAGE: dict[str, Shape] = IDENTIFIERS | {
    "role": identifier,
    "tool_call_id": identifier,
    "content": _content,
    "function_call": _CALL,
    "name": _name,
    **dict.fromkeys(("reasoning", "reasoning_content", "refusal"), data),
    "tool_calls": _CALL | {"function": _CALL, "custom": _CALL},
}


class _StringWalk(Walk):
    """A walk that passes each string to a function."""

    def __init__(self, change: Callable[[str, str, Place], str]) -> None:
        self._change = change

    def change(self, text: str, kind: str, place: Place) -> str:
        return self._change(text, kind, place)


def is_chat(value: object) -> bool:
    """Return whether the value is a list of chat messages, with at least one."""
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(m, Mapping) for m in value)


def pieces(source: Source) -> list[Piece]:
    """Return each string that someone wrote in a source. Roles, ids and tools' names are not among them."""
    found: list[Piece] = []

    def collect(text: str, kind: str, place: Place) -> str:
        found.append(Piece(text, index, place.role, kind))
        return text

    for index, item in enumerate([source] if isinstance(source, str) else source):
        if isinstance(item, Piece):
            found.append(item._replace(message=index))
        else:
            _StringWalk(collect)(_MESSAGE, item, Place())
    return found


def refilled(source: Source, texts: Iterable[str]) -> Any:
    """Return a copy of `source` with these texts in the places of its `pieces`."""
    rest = iter(texts)
    if isinstance(source, str):
        return next(rest)
    walk = _StringWalk(lambda *_: next(rest))
    return [next(rest) if isinstance(item, Piece) else walk(_MESSAGE, item, Place()) for item in source]
