"""Restores an engine's reply, whole or chunk by chunk. What it does not know of stays as it is."""

from collections.abc import Iterator
from typing import Any

from dice_hf.serving.requests import Prompt, Request
from dice_hf.text.messages import TEXT_PARTS
from dice_hf.text.structured import Exact, Json, Stream

# In the order that a model writes them.
PROSE = ("reasoning", "reasoning_content", "content", "refusal", "text")
_CALLS = {"function": "arguments", "custom": "input"}
Place = tuple[Any, ...]


def _put(message: dict[str, Any], place: Place, text: str) -> None:
    """Add text to the end of a field, which this chunk may lack."""
    if place[0] == "tool_calls":
        calls = message["tool_calls"] = message.get("tool_calls") or []
        owner = next((call for n, call in enumerate(calls) if call.get("index", n) == place[1]), None)
        if owner is None:
            calls.append(owner := {"index": place[1]})
        message, place = owner, place[2:]
    for key in place[:-1]:
        message[key] = message.get(key) or {}
        message = message[key]
    message[place[-1]] = (message.get(place[-1]) or "") + text


def _fields(message: dict[str, Any]) -> Iterator[tuple[Place, dict[str, Any]]]:
    """Each text's place, and the object that holds it under the place's last key."""
    yield from (((name,), message) for name in PROSE)
    yield ("function_call", "arguments"), message.get("function_call") or {}
    for number, call in enumerate(message.get("tool_calls") or ()):
        for kind, key in _CALLS.items():
            yield ("tool_calls", call.get("index", number), kind, key), call.get(kind) or {}


class Choice:
    def __init__(self, prompt: Prompt, wants_json: bool, echo: bool) -> None:
        self._prompt, self._wants_json = prompt, wants_json
        self._echo = prompt.original if echo else ""
        self._streams: dict[Place, Stream] = {}
        self.finished = False

    def _stream(self, place: Place) -> Stream:
        hidden, exact = self._prompt.hidden, self._prompt.texts.exact
        is_answer = place in (("content",), ("text",))
        if place[-1] == "arguments" or (is_answer and self._wants_json):
            return Json(lambda: Exact(exact, hidden.restorer()))
        return Exact(exact if is_answer else {}, hidden.restorer(self._prompt.open_text * is_answer))

    def _flush(self, message: dict[str, Any], place: Place) -> None:
        if rest := self._streams[place].finish():
            _put(message, place, rest)

    def restore(self, choice: dict[str, Any], last: bool) -> None:
        message = next((choice[key] for key in ("delta", "message") if choice.get(key) is not None), choice)
        for part in message["content"] if isinstance(message.get("content"), list) else ():
            for key in (key for key in TEXT_PARTS if isinstance(part.get(key), str)):
                part[key] = self._prompt.hidden.restore(part[key])
        for place, owner in list(_fields(message)):
            if not (isinstance(text := owner.get(place[-1]), str) and text):
                continue
            if place not in self._streams:
                self._streams[place] = self._stream(place)
                # The reasoning's last word must not arrive after the answer has begun.
                for earlier in self._streams if place[0] not in PROSE[:2] else ():
                    if earlier != place and earlier[0] in PROSE:
                        self._flush(message, earlier)
            owner[place[-1]] = self._streams[place].feed(text)
        if self._echo:
            message["text"], self._echo = self._echo + (message.get("text") or ""), ""
        if isinstance(choice.get("stop_reason"), str):
            choice["stop_reason"] = self._prompt.hidden.restore(choice["stop_reason"])
        if last or choice.get("finish_reason"):
            self.finished = True
            for place in self._streams:
                self._flush(message, place)


class Reply:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._choices: dict[int, Choice] = {}
        self._latest: dict[str, Any] = {}

    @property
    def finished(self) -> bool:
        return bool(self._choices) and all(choice.finished for choice in self._choices.values())

    def restore(self, body: dict[str, Any], whole: bool = False) -> dict[str, Any]:
        request = self._request
        for number, choice in enumerate(body.get("choices") or ()):
            if (index := choice.get("index", number)) not in self._choices:
                # The choices of the first prompt come first.
                prompt = request.prompts[index // request.choices if len(request.prompts) > 1 else 0]
                self._choices[index] = Choice(prompt, request.wants_json, request.echo)
            self._choices[index].restore(choice, whole)
            self._latest = body
        return body

    def rest(self) -> dict[str, Any] | None:
        """A last chunk, for an engine that ends its stream and gives no reason."""
        is_chat = "messages" in self._request.prompts[0].body
        choices: list[dict[str, Any]] = [
            {"index": index, "finish_reason": None, "delta" if is_chat else "text": {} if is_chat else ""}
            for index, choice in self._choices.items()
            if not choice.finished
        ]
        head = {key: self._latest[key] for key in ("id", "object", "created", "model") if key in self._latest}
        return self.restore(head | {"choices": choices}, whole=True) if choices else None
