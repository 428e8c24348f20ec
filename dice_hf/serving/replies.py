"""Restores an engine's reply, whole or event by event. A field that the route's table lacks is unchanged.

In a stream, a stand-in may be split over several events. So each text of the reply has a restorer of its own,
which holds words back until it knows what they are. The rest is sent when that text ends.
"""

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
from dice_hf.serving.requests import ApiRequest
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.hidden import Hidden
from dice_hf.text.restoring.structured import Exact, Json, Stream, Words
from dice_hf.text.shapes import Leaf, Place, Shape, Walk

THOUGHT, ANSWER, INPUT, ARGUMENTS = range(4)
"""The kinds of text, in the order that a model writes them. A tool's `INPUT` is free text, not JSON."""
_INDEXES = ("index", "output_index", "content_index", "summary_index", "command_index", "item_id")
_TOKENS = re.compile(r"\w+|\W")
Indexes = dict[tuple[Any, ...], Any]


def _indexes(place: Place) -> Indexes:
    """Return the indexes that say which choice, item or tool call a place is in."""
    found: Indexes = {}
    for depth, (record, _, position) in enumerate(place.path):
        keys = tuple(step.key for step in place.path[:depth])
        found |= {(*keys, "index"): position} if position is not None else {}
        found |= {(*keys, name): record[name] for name in _INDEXES if isinstance(record.get(name), int | str)}
    return found


def _align(written: str, restored: str) -> Aligned:
    """Align what the engine wrote with its restored form, so that offsets can be converted."""
    old, new = _TOKENS.findall(restored), _TOKENS.findall(written)
    starts = list(accumulate(map(len, old), initial=0))
    steps = (step for tag, *step in SequenceMatcher(None, old, new).get_opcodes() if tag != "equal")
    return Aligned(restored, (Change(starts[a], starts[b], "".join(new[c:d])) for a, b, c, d in steps))


@dataclass
class _ReplyText:
    """One text of the reply, which may come in many events."""

    kind: int
    indexes: Indexes
    stream: Stream
    place: Place
    """The place of its latest piece."""
    written: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    is_open: bool = True

    def is_within(self, indexes: Indexes) -> bool:
        """Whether it is in the same choice, item and call, as far as these indexes say."""
        return all(indexes.get(key, value) == value for key, value in self.indexes.items())

    def event(self, rest: str) -> dict[str, Any]:
        """Build an event like that of its latest piece, which holds only the text `rest`."""
        value: Any = rest
        for depth, (record, key, position) in reversed(list(enumerate(self.place.path))):
            # Keep what identifies the record, and at the top level also the event's plain fields.
            head: dict[str, Any] = {
                name: [] if isinstance(old, list) else old
                for name, old in record.items()
                if name in (*_INDEXES, "type") or old is None or not (depth or isinstance(old, dict))
            }
            value = head | {key: value} if position is None else [head | {key: value}]
        return value


class _BufferedArguments:
    """Holds a tool's arguments back until they are complete. If they never parse, `rest` restores them."""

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


class ReplyWalk(Walk):
    """Restores the reply to one request. `is_complete` says that texts come whole, and not in pieces."""

    def __init__(self, request: ApiRequest, is_complete: bool) -> None:
        self.request, self.is_complete = request, is_complete
        self.echoed: set[int] = set()
        """The choices of a completion whose prompt has been echoed."""
        self.aligned = cache(_align)
        self._has_ended = False
        self._texts: dict[tuple[Any, ...], _ReplyText] = {}
        self._added_events: list[dict[str, Any]] = []
        self._sequence_number: int | None = None

    @cached_property
    def hidden(self) -> list[Hidden]:
        """The detector's result for each prompt. First use builds the restorers, which can be slow."""
        found = [prompt.hidden for prompt in self.request.prompts if prompt.hidden]
        for one in found:
            one.restorer()
        return found

    @property
    def finished(self) -> bool:
        return self._has_ended and not any(text.is_open for text in self._texts.values())

    def restore(self, body: Any) -> list[Any]:
        """Return the events to send for one from the engine. Any before the last carry held-back text."""
        return self._in_sequence([self(self.request.route.reply, body, Place())])

    def last_events(self) -> list[Any]:
        """Return events for all the text that is still held back when the stream ends."""
        self.end(Place())
        return self._in_sequence([])

    def _in_sequence(self, events: list[Any]) -> list[Any]:
        """Put any added events first, and renumber the events so that they stay in sequence."""
        events, self._added_events = [*self._added_events, *events], []
        for event in events:
            if isinstance(event, dict) and isinstance(number := event.get("sequence_number"), int):
                last = self._sequence_number
                event["sequence_number"] = self._sequence_number = number if last is None else last + 1
        return events

    def prompt_index(self, place: Place) -> int:
        """Return the index of the prompt that a place answers. The first prompt's choices come first."""
        several = len(self.request.prompts) > 1
        return _indexes(place)["choices", "index"] // self.request.choices_per_prompt if several else 0

    def _stream(self, kind: int, place: Place, first: str = "") -> Stream:
        """Make the restorer for a new text, whose first piece is `first`."""
        prompt, hidden = self.request.prompts[(number := self.prompt_index(place))], self.hidden[number]
        speakers = {label: name for name, label in prompt.speakers.items()}

        def stream(after: str = "") -> Stream:
            words = Words(speakers, hidden.restorer(after))
            return Exact(prompt.exact, words) if kind in (ANSWER, ARGUMENTS) else words

        if kind == ARGUMENTS and prompt.deferred:
            return _BufferedArguments(lambda value: json_value(self, value, place), Json(stream))
        if kind == ARGUMENTS or (kind == ANSWER and prompt.wants_json):
            return Json(stream)
        # An engine that does not continue the last message begins a new one, with a capital letter.
        continues = kind == ANSWER and (prompt.surely_continues or not first[:1].isupper())
        return stream(prompt.unfinished_text if continues else "")

    def write(self, kind: int, piece: str, place: Place) -> str:
        """Take the next piece of a text, and return as much restored text as can be sent now."""
        indexes = _indexes(place)
        key = (*indexes.items(), *(step.key for step in place.path), kind)
        echo, written = "", piece
        if not (text := self._texts.get(key)) or self.is_complete:
            # llama.cpp may begin by repeating the message that it continues.
            unfinished = self.request.prompts[(number := self.prompt_index(place))].unfinished_text
            if kind == ANSWER and unfinished.strip() and piece.startswith(unfinished):
                echo, piece = self.hidden[number].restore(unfinished), piece[len(unfinished) :]
            if not self.is_complete:
                # The reasoning's last word must not arrive after the answer has begun.
                self.end(place, before=kind)
            self._texts.pop(key, None)
            text = self._texts[key] = _ReplyText(kind, indexes, self._stream(kind, place, piece), place)
        text.place, text.is_open = place, not self.is_complete
        text.written.append(written)
        text.restored.append(
            echo + text.stream.feed(piece) + (text.stream.finish() if self.is_complete else "")
        )
        return text.restored[-1]

    def end(self, place: Place, before: int = ARGUMENTS + 1) -> None:
        """End the texts in this place whose kind comes before `before`, and send what they held back."""
        indexes = _indexes(place)
        self._has_ended |= before > ARGUMENTS
        for text in self._texts.values():
            if text.is_open and text.kind < before and text.is_within(indexes):
                text.is_open = False
                text.restored.append(rest := text.stream.finish())
                if place.path and text.place.path[0].record is place.path[0].record:
                    text.place.record[text.place.key] += rest  # Its latest piece is in this same event.
                elif rest:
                    self._added_events.append(text.event(rest))

    def latest(self, kind: int, place: Place) -> tuple[str, str]:
        """Return the latest text of a kind in this place, both as the engine wrote it and restored."""
        indexes = _indexes(place)
        for text in reversed(self._texts.values()):
            if text.kind == kind and text.is_within(indexes):
                written = "".join(text.written)
                restored = "".join(text.restored)
                return written, self.whole_text(kind, written, place) if text.is_open else restored
        return "", ""

    def take_signed_reasoning(self, place: Place) -> str:
        """End the reasoning that a signature covers, and return it as the engine wrote it."""
        self.end(place, before=ANSWER)
        indexes, around = _indexes(place), [step.key for step in place.path[:-1]]
        for key, text in reversed(self._texts.items()):
            is_here = [step.key for step in text.place.path[:-1]] == around
            if text.kind == THOUGHT and is_here and text.is_within(indexes):
                return "".join(self._texts.pop(key).written)
        # A stream may have the text in one field, and its signature in another.
        return self.latest(THOUGHT, place)[0] if place.key == "signature" and not self.is_complete else ""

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


def _text_shape(kind: int) -> Leaf:
    """Return the shape of a text of this kind, which may be streamed in pieces."""

    def leaf(reply: ReplyWalk, value: Any, place: Place) -> Any:
        if kind == ARGUMENTS and not isinstance(value, str):
            return json_value(reply, value, place)
        return reply.write(kind, value, place) if value and isinstance(value, str) else value

    return leaf


thought, answer, tool_input, arguments = map(_text_shape, (THOUGHT, ANSWER, INPUT, ARGUMENTS))


def json_value(reply: ReplyWalk, value: Any, place: Place, key: Any = None, around: Any = None) -> Any:
    """Restore a value whose strings are complete, such as a title or a tool's arguments as an object.

    `around` is the object that holds the value under `key`.
    """
    if isinstance(value, dict):
        return {
            json_value(reply, k, place): json_value(reply, inner, place, k, value)
            for k, inner in value.items()
        }
    if isinstance(value, list):
        return [json_value(reply, item, place, key, around) for item in value]
    if not isinstance(value, str):
        return value
    prompt = reply.request.prompts[reply.prompt_index(place)]
    is_deferred = around and value in prompt.deferred and not prompt.has_no_deferred.get(key)
    exact = prompt.deferred[value](around) if is_deferred else prompt.exact.get(value)
    if isinstance(exact, Refusal):
        raise exact
    return reply.whole_text(INPUT, value, place) if exact is None else exact


def complete(shape: Shape) -> Leaf:
    """Wrap the shape of an event that holds its texts in full, and not a piece of them."""

    def leaf(reply: ReplyWalk, value: Any, place: Place) -> Any:
        was, reply.is_complete = reply.is_complete, True
        restored = reply(shape, value, place)
        reply.is_complete = was
        return restored

    return leaf


def ends_texts(reply: ReplyWalk, value: Any, place: Place) -> Any:
    """The shape of a field that, if set, ends the texts of its choice or item, as `finish_reason` does."""
    if value:
        reply.end(place)
    return value


def stop_string(reply: ReplyWalk, value: Any, place: Place) -> Any:
    """Give back the caller's own stop string for the hidden one that the engine reports."""
    stops = reply.request.prompts[reply.prompt_index(place)].stops
    return stops.get(value, value) if isinstance(value, str) else value


def offset(reply: ReplyWalk, value: Any, place: Place) -> Any:
    """Convert a position in the engine's answer to the same position in the restored answer."""
    return reply.aligned(*reply.latest(ANSWER, place)).back(value, value)[0] if type(value) is int else value


CITATION: dict[str, Shape] = {
    **dict.fromkeys(("title", "content", "filename"), json_value),
    **dict.fromkeys(("start_index", "end_index"), offset),
}
