"""Where the text of a chat message sits. Takes it out, and puts other text in its place."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from dice_hf.text.shapes import Kinds, Piece, Place, Shape, Walk, data, identifier

Chat = Sequence[Mapping[str, Any]]
Source = str | Chat | Sequence[str | Piece]
"""What can be hidden as one request: a text, a chat, or strings that have been taken out of one."""

_TEXTS = ("text", "refusal", "thinking", "reasoning", "input_text", "output_text")
IDENTIFIERS: dict[str, Shape] = dict.fromkeys(("type", "id", "signature"), identifier)
TEXT_PART = IDENTIFIERS | dict.fromkeys(_TEXTS, data)
PARTS: dict[str, Shape] = dict.fromkeys(_TEXTS, TEXT_PART) | {
    "tool_reference": IDENTIFIERS | dict.fromkeys(("name", "tool_name"), identifier)
}


def names_a_tool(message: Mapping[str, Any]) -> bool:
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


class _Strings(Walk):
    def __init__(self, change: Callable[[str, str, Place], str]) -> None:
        self._change = change

    def change(self, text: str, kind: str, place: Place) -> str:
        return self._change(text, kind, place)


def is_chat(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(m, Mapping) for m in value)


def pieces(source: Any) -> list[Piece]:
    """Each string that someone wrote in a text, a chat, or a list of strings or pieces."""
    found: list[Piece] = []

    def note(text: str, kind: str, place: Place) -> str:
        found.append(Piece(text, number, place.role, kind))
        return text

    for number, one in enumerate([source] if isinstance(source, str) else source):
        if isinstance(one, Piece):
            found.append(one._replace(message=number))
        else:
            _Strings(note)(_MESSAGE, one, Place())
    return found


def refilled(source: Any, texts: Iterable[str]) -> Any:
    """A copy of `source` with these in the places of its `pieces`."""
    rest = iter(texts)
    walk = _Strings(lambda *_: next(rest))
    if isinstance(source, str):
        return next(rest)
    return [next(rest) if isinstance(one, Piece) else walk(_MESSAGE, one, Place()) for one in source]
