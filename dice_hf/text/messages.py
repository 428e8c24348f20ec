"""Takes the strings out of chat messages, and puts others in their places."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

# What tells an engine how to read a message, and is nobody's words.
_STRUCTURE = frozenset({"role", "type", "id", "tool_call_id"})


def is_chat(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(m, Mapping) for m in value)


def _data(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _data(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_data(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _record(record: Any, change: Callable[[str], str], kept: frozenset[str] = _STRUCTURE) -> Any:
    """A message, a part of its content or a tool call."""
    if not isinstance(record, Mapping):
        return _data(record, change)
    changed = {}
    for key, value in record.items():
        if key in ("content", "tool_calls") and isinstance(value, list | tuple):
            for part in value if key == "content" else ():
                if isinstance(part, Mapping) and part.get("type", "text") != "text":
                    raise ValueError(f"Only text can be hidden, and a message holds a {part['type']!r} part.")
            changed[key] = [_record(part, change) for part in value]
        elif key == "function":
            changed[key] = _record(value, change, frozenset({"name"}))
        else:
            changed[key] = value if key in kept else _data(value, change)
    return changed


def strings(source: Any) -> list[tuple[int, str]]:
    """Each string that someone wrote, with the number of its message. A list of strings counts as a chat."""
    found: list[tuple[int, str]] = []
    for number, message in enumerate([source] if isinstance(source, str) else source):
        texts: list[str] = []
        _record(message, lambda text, texts=texts: texts.append(text) or text)  # type: ignore[func-returns-value,misc]
        found += [(number, text) for text in texts]
    return found


def roles(source: Any) -> list[str | None]:
    """Of each message, where it has one."""
    return [
        m.get("role") if isinstance(m, Mapping) else None
        for m in ([source] if isinstance(source, str) else source)
    ]


def refilled(source: Any, texts: Iterable[str]) -> Any:
    """A copy of `source` with these in the places of its `strings`."""
    rest = iter(texts)
    return next(rest) if isinstance(source, str) else [_record(m, lambda _: next(rest)) for m in source]
