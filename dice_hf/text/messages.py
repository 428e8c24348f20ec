"""Takes the strings out of chat messages, and puts others in their places."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

PROSE, VALUE, KEY = "prose", "value", "key"
TEXT_PARTS = ("text", "refusal", "thinking", "input_text", "output_text")
# What tells an engine how to read a message, and is nobody's words.
_STRUCTURE = ("role", "type", "id", "tool_call_id", "signature")
_TEXTS = ("content", "arguments", "input", *TEXT_PARTS)


class Piece(NamedTuple):
    """One string of a request."""

    text: str
    message: int = 0
    role: str | None = None
    kind: str = PROSE
    """A `VALUE` is in no language. Of a `KEY`, only a person's name is hidden."""
    aside: bool = False
    """Whether it is no part of the text that a reply follows, as a stop string is not."""


class NotText(ValueError):
    """A message holds an image, a sound or a file."""


class _Walk(NamedTuple):
    change: Callable[[str, str], str]
    check: Callable[[Any, Any], None]

    def data(self, key: Any, value: Any) -> Any:
        self.check(key, value)
        if isinstance(value, Mapping):
            return {
                self.change(k, KEY) if isinstance(k, str) else k: self.data(k, v) for k, v in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.data(None, item) for item in value]
        return self.change(value, PROSE) if isinstance(value, str) else value

    def part(self, part: Any) -> Any:
        kind = (
            part.get("type", "text")
            if isinstance(part, Mapping)
            else "text"
            if isinstance(part, str)
            else part
        )
        if kind not in TEXT_PARTS:
            raise NotText(f"Only text can be hidden, and a message holds a {kind!r} part.")
        return self.record(part)

    def record(self, record: Any) -> Any:
        """A message, a part of its content, a tool call or a function. The order of keys plays no part."""
        if not isinstance(record, Mapping):
            return self.change(record, PROSE) if isinstance(record, str) else self.data(None, record)
        changed = dict(record)
        names_a_tool = record.get("role", "tool") in ("tool", "function")
        for key in sorted(record, key=str):
            value = record[key]
            if isinstance(value, str) and (key in _STRUCTURE or (key == "name" and names_a_tool)):
                continue
            if key in ("content", "tool_calls") and isinstance(value, list | tuple):
                changed[key] = list(map(self.part if key == "content" else self.record, value))
            elif key in ("function", "function_call", "custom") or (key in _TEXTS and isinstance(value, str)):
                changed[key] = self.record(value)
            else:
                changed[key] = self.data(key, value)
        return changed


def is_chat(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(m, Mapping) for m in value)


def pieces(source: Any, check: Callable[[Any, Any], None] = lambda *_: None) -> list[Piece]:
    """Each string that someone wrote in a text, a chat, or a list of strings or pieces.

    `check` is given each key and value that the protocol does not define.
    """
    found: list[Piece] = []

    def note(text: str, kind: str) -> str:
        found.append(Piece(text, number, role, kind))
        return text

    for number, message in enumerate([source] if isinstance(source, str) else source):
        if isinstance(message, Piece):
            found.append(message._replace(message=number))
        else:
            role = message.get("role") if isinstance(message, Mapping) else None
            _Walk(note, check).record(message)
    return found


def refilled(source: Any, texts: Iterable[str]) -> Any:
    """A copy of `source` with these in the places of its `pieces`."""
    rest = iter(texts)
    walk = _Walk(lambda *_: next(rest), lambda *_: None)
    if isinstance(source, str):
        return next(rest)
    return [next(rest) if isinstance(message, Piece) else walk.record(message) for message in source]
