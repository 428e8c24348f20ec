"""Restores an engine's reply, whole or event by event. What a route's table lacks stays as it is."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cache, cached_property
from itertools import accumulate
from typing import Any

from dice_hf.serving.errors import Refusal
from dice_hf.serving.requests import Request
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.hidden import Hidden
from dice_hf.text.restoring.structured import Exact, Json, Stream, Words
from dice_hf.text.shapes import Leaf, Place, Shape, Walk

THOUGHT, ANSWER, INPUT, ARGUMENTS = range(4)
"""Kinds of text, in the order that a model writes them. A tool's `INPUT` is free text, and not JSON."""
_INDEXES = ("index", "output_index", "content_index", "summary_index", "command_index", "item_id")
_TOKENS = re.compile(r"\w+|\W")
Indexes = dict[tuple[Any, ...], Any]


def _indexes(place: Place) -> Indexes:
    """Which choice, item or call a place is in."""
    found: Indexes = {}
    for depth, (record, _, position) in enumerate(place.path):
        keys = tuple(step.key for step in place.path[:depth])
        found |= {(*keys, "index"): position} if position is not None else {}
        found |= {(*keys, name): record[name] for name in _INDEXES if isinstance(record.get(name), int | str)}
    return found


def _aligned(written: str, restored: str) -> Aligned:
    """What the engine wrote, as changes to the restored text."""
    old, new = _TOKENS.findall(restored), _TOKENS.findall(written)
    starts = list(accumulate(map(len, old), initial=0))
    steps = (step for tag, *step in SequenceMatcher(None, old, new).get_opcodes() if tag != "equal")
    return Aligned(restored, (Change(starts[a], starts[b], "".join(new[c:d])) for a, b, c, d in steps))


@dataclass
class _Text:
    """One text of the reply, which may come in many events."""

    kind: int
    indexes: Indexes
    stream: Stream
    place: Place
    """Where it was last seen."""
    written: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    is_open: bool = True

    def is_beside(self, indexes: Indexes) -> bool:
        return all(indexes.get(key, value) == value for key, value in self.indexes.items())

    def event(self, rest: str) -> dict[str, Any]:
        """One like that in which it was last seen, with only this text."""
        value: Any = rest
        for depth, (record, key, position) in reversed(list(enumerate(self.place.path))):
            head: dict[str, Any] = {
                name: [] if isinstance(old, list) else old
                for name, old in record.items()
                if name in (*_INDEXES, "type") or old is None or not (depth or isinstance(old, dict))
            }
            value = head | {key: value} if position is None else [head | {key: value}]
        return value


class _AtOnce:
    """Holds a tool's arguments back until they are whole. Any that never become JSON go through `rest`."""

    def __init__(self, restore: Callable[[Any], Any], rest: Stream) -> None:
        self._restore, self._rest, self._held = restore, rest, ""

    def feed(self, text: str) -> str:
        self._held += text
        if text.rstrip().endswith("}"):
            with suppress(json.JSONDecodeError):
                value, self._held = json.loads(self._held), ""
                return json.dumps(self._restore(value), ensure_ascii=False)
        return ""

    def finish(self) -> str:
        held, self._held = self._held, ""
        return self._rest.feed(held) + self._rest.finish()


class Reply(Walk):
    def __init__(self, request: Request, whole: bool) -> None:
        self.request, self.whole, self._ended = request, whole, False
        self.echoed: set[int] = set()
        self.aligned = cache(_aligned)
        self._texts: dict[tuple[Any, ...], _Text] = {}
        self._extra: list[dict[str, Any]] = []
        self._count: int | None = None

    @cached_property
    def hidden(self) -> list[Hidden]:
        """Of each prompt. Its tables are built here, which takes a while for a long one."""
        found = [prompt.hidden for prompt in self.request.prompts if prompt.hidden]
        for one in found:
            one.restorer()
        return found

    @property
    def finished(self) -> bool:
        return self._ended and not any(text.is_open for text in self._texts.values())

    def restore(self, body: Any) -> list[Any]:
        """The events to send for one of the engine's. Any before the last have text that was held back."""
        return self._numbered([self(self.request.route.reply, body, Place())])

    def rest(self) -> list[Any]:
        """The last events, for an engine that ends its stream and does not say which texts end."""
        self.end(Place())
        return self._numbered([])

    def _numbered(self, events: list[Any]) -> list[Any]:
        events, self._extra = [*self._extra, *events], []
        for event in events:
            if isinstance(event, dict) and isinstance(number := event.get("sequence_number"), int):
                event["sequence_number"] = self._count = number if self._count is None else self._count + 1
        return events

    def prompt_number(self, place: Place) -> int:
        """The choices of the first prompt come first."""
        several = len(self.request.prompts) > 1
        return _indexes(place)["choices", "index"] // self.request.choices if several else 0

    def _stream(self, kind: int, place: Place, first: str = "") -> Stream:
        prompt, hidden = self.request.prompts[(number := self.prompt_number(place))], self.hidden[number]
        speakers = {label: name for name, label in prompt.speakers.items()}

        def stream(after: str = "") -> Stream:
            words = Words(speakers, hidden.restorer(after))
            return Exact(prompt.exact, words) if kind in (ANSWER, ARGUMENTS) else words

        if kind == ARGUMENTS and prompt.late:
            return _AtOnce(lambda value: record(self, value, place), Json(stream))
        if kind == ARGUMENTS or (kind == ANSWER and prompt.wants_json):
            return Json(stream)
        # An engine that does not go on with the last message begins a new one, with a capital.
        continues = kind == ANSWER and (prompt.surely_continues or not first[:1].isupper())
        return stream(prompt.open_text * continues)

    def write(self, kind: int, piece: str, place: Place) -> str:
        indexes = _indexes(place)
        key = (*indexes.items(), *(step.key for step in place.path), kind)
        echo, written = "", piece
        if not (text := self._texts.get(key)) or self.whole:
            # llama.cpp may begin with the message that it goes on from.
            begun = self.request.prompts[(number := self.prompt_number(place))].open_text
            if kind == ANSWER and begun.strip() and piece.startswith(begun):
                echo, piece = self.hidden[number].restore(begun), piece[len(begun) :]
            if not self.whole:  # The reasoning's last word must not arrive after the answer has begun.
                self.end(place, before=kind)
            self._texts.pop(key, None)
            text = self._texts[key] = _Text(kind, indexes, self._stream(kind, place, piece), place)
        text.place, text.is_open = place, not self.whole
        text.written.append(written)
        text.restored.append(echo + text.stream.feed(piece) + (text.stream.finish() if self.whole else ""))
        return text.restored[-1]

    def end(self, place: Place, before: int = ARGUMENTS + 1) -> None:
        """Send what is held back of the texts in this place."""
        indexes = _indexes(place)
        self._ended |= before > ARGUMENTS
        for text in self._texts.values():
            if text.is_open and text.kind < before and text.is_beside(indexes):
                text.is_open = False
                text.restored.append(rest := text.stream.finish())
                if place.path and text.place.path[0].record is place.path[0].record:
                    text.place.record[text.place.key] += rest
                elif rest:
                    self._extra.append(text.event(rest))

    def latest(self, kind: int, place: Place) -> tuple[str, str]:
        """The last text of a kind in this place: as the engine wrote it, and restored."""
        indexes = _indexes(place)
        for text in reversed(self._texts.values()):
            if text.kind == kind and text.is_beside(indexes):
                written = "".join(text.written)
                restored = "".join(text.restored)
                return written, self.whole_text(kind, written, place) if text.is_open else restored
        return "", ""

    def signed(self, place: Place) -> str:
        """End the reasoning that a signature covers, and return it as the engine wrote it."""
        self.end(place, before=ANSWER)
        indexes, around = _indexes(place), [step.key for step in place.path[:-1]]
        for key, text in reversed(self._texts.items()):
            is_here = [step.key for step in text.place.path[:-1]] == around
            if text.kind == THOUGHT and is_here and text.is_beside(indexes):
                return "".join(self._texts.pop(key).written)
        # A stream may have the text in one field, and its signature in another.
        return self.latest(THOUGHT, place)[0] if place.key == "signature" and not self.whole else ""

    def whole_text(self, kind: int, text: str, place: Place) -> str:
        stream = self._stream(kind, place, text)
        return stream.feed(text) + stream.finish()

    def change(self, text: str, kind: str, place: Place) -> str:
        return answer(self, text, place)

    def key(self, key: Any, place: Place) -> Any:
        return key

    def other_field(self, value: Any, place: Place) -> Any:
        return value

    def other_kind(self, kind: Any, value: Any, place: Place) -> Any:
        return value


def _text(kind: int) -> Leaf:
    def leaf(reply: Reply, value: Any, place: Place) -> Any:
        if kind == ARGUMENTS and not isinstance(value, str):
            return record(reply, value, place)
        return reply.write(kind, value, place) if value and isinstance(value, str) else value

    return leaf


thought, answer, tool_input, arguments = map(_text, (THOUGHT, ANSWER, INPUT, ARGUMENTS))


def record(reply: Reply, value: Any, place: Place, key: Any = None, around: Any = None) -> Any:
    """A title, or a tool's arguments as an object: each string is whole. `around` holds it under `key`."""
    if isinstance(value, dict):
        return {record(reply, k, place): record(reply, inner, place, k, value) for k, inner in value.items()}
    if isinstance(value, list):
        return [record(reply, item, place, key, around) for item in value]
    if not isinstance(value, str):
        return value
    prompt = reply.request.prompts[reply.prompt_number(place)]
    is_late = around and value in prompt.late and not prompt.is_plain.get(key)
    exact = prompt.late[value](around) if is_late else prompt.exact.get(value)
    if isinstance(exact, Refusal):
        raise exact
    return reply.whole_text(INPUT, value, place) if exact is None else exact


def whole(shape: Shape) -> Leaf:
    """The shape, for text that an event has in full."""

    def leaf(reply: Reply, value: Any, place: Place) -> Any:
        was, reply.whole = reply.whole, True
        restored = reply(shape, value, place)
        reply.whole = was
        return restored

    return leaf


def ends(reply: Reply, value: Any, place: Place) -> Any:
    """A field that ends the texts of its choice or item, if it is set."""
    if value:
        reply.end(place)
    return value


def stop(reply: Reply, value: Any, place: Place) -> Any:
    stops = reply.request.prompts[reply.prompt_number(place)].stops
    return stops.get(value, value) if isinstance(value, str) else value


def offset(reply: Reply, value: Any, place: Place) -> Any:
    """A place in the answer, which moves as the answer is restored."""
    return reply.aligned(*reply.latest(ANSWER, place)).back(value, value)[0] if type(value) is int else value


CITATION: dict[str, Shape] = {
    **dict.fromkeys(("title", "content", "filename"), record),
    **dict.fromkeys(("start_index", "end_index"), offset),
}
