"""Decides for each part of a request whether it is hidden, dropped, refused or passed on."""

import copy
import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from dice_hf.serving import schemas
from dice_hf.serving.errors import Refusal, invalid, unreadable
from dice_hf.serving.options import Options
from dice_hf.serving.texts import Texts, Turn
from dice_hf.text import messages
from dice_hf.text.hidden import Hidden
from dice_hf.text.hiding import ROLES

DROPPED = {"user", "safety_identifier", "metadata"}
"""They say who is asking, and no reply depends on them."""
PASSED = {
    "model",
    "tool_choice",
    "function_call",
    "logit_bias",
    "stop_token_ids",
    "allowed_token_ids",
    "logprob_token_ids",
    "reasoning_effort",
    "service_tier",
    "verbosity",
    "request_id",
    "session_id",
    "cache_salt",
    "prompt_cache_key",
}
"""They name things of the engine's, or are opaque to it."""
CONSTRAINTS = re.compile(r"guided_\w+|json_schema|grammar|regex|ebnf|structural_tag|chat_template")
_MEDIA = re.compile(r"(?i)image|audio|video|embed|^files?(?:$|_)|^mm_|multimodal")
_ENCODED = re.compile(r"data:\w+/|[A-Za-z0-9+/=_-]{256}")


def parse(raw: bytes, options: Options) -> dict[str, Any]:
    too_deep = invalid(None, f"The request is nested more than {options.max_depth} deep.")
    try:
        body = json.loads(raw)
        # Half a surrogate pair and NaN are JSON to Python alone.
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise invalid(None, "The request's body is not valid JSON.") from None
    if not isinstance(body, dict):
        raise invalid(None, "The request's body must be a JSON object.")
    level: list[Any] = [body]
    for _ in range(options.max_depth):
        inner = (item for one in level for item in (one.values() if isinstance(one, dict) else one))
        if not (level := [item for item in inner if isinstance(item, dict | list)]):
            return body
    raise too_deep


def _refuse_other_forms(param: str, key: Any, value: Any) -> None:
    """Refuse what may be a prompt in another form than text."""
    if not value or not isinstance(value, str | dict | list):
        return
    if (isinstance(key, str) and _MEDIA.search(key)) or (isinstance(value, str) and _ENCODED.match(value)):
        raise unreadable(param, f"the images, sound, files or embeddings in {param}")
    if isinstance(value, list) and any(type(item) in (int, float) for item in value):
        raise unreadable(param, f"the list of numbers in {param}, which may be token ids")


class Prompt:
    """One conversation, or one prompt of a completion, with the parameters that come with it."""

    def __init__(self, body: dict[str, Any]) -> None:
        self.body, self.texts = body, Texts()
        self.original = body.get("prompt", "")
        self.hidden: Hidden
        self._speakers: dict[str, str] = {}
        for param, value in body.items():
            if value is not None and param not in PASSED:
                self._parameter(param, value)

    def fill(self, hidden: Hidden) -> None:
        self.hidden = hidden
        self.texts.fill(hidden)

    @property
    def open_text(self) -> str:
        """The hidden text that the reply goes on from."""
        if "prompt" in self.body:
            return self.body["prompt"]
        content = self.body["messages"][-1].get("content")
        return content if self.body.get("continue_final_message") and isinstance(content, str) else ""

    def _parameter(self, param: str, value: Any) -> None:
        if param == "messages":
            for message in value:
                self._message(message)
        elif param == "prompt":
            self.texts.add(self.body, param, param, Turn.PROMPT)
        elif param in ("tools", "functions"):
            for tool in value if isinstance(value, list) else [None]:
                schemas.described(self.texts, tool, param, Turn.TOOLS)
        elif param == "response_format":
            schemas.described(self.texts, value, param, Turn.ASIDE)
        elif param == "structured_outputs" and isinstance(value, dict):
            for key in value:
                schemas.constraint(self.texts, value, key, param)
        elif CONSTRAINTS.fullmatch(param):
            schemas.constraint(self.texts, self.body, param, param)
        elif param == "stop" and isinstance(value, str | list):
            stops = self.body[param] = [value] if isinstance(value, str) else value
            self._unknown(self.body, param, param, Turn.ASIDE)
            # A word that is left out leaves nothing to stop at.
            self.texts.afterwards(lambda: self.body.update(stop=[stop for stop in stops if stop]))
        else:
            # A template sets its documents out before the conversation.
            self._unknown(self.body, param, param, Turn.TOOLS if param == "documents" else Turn.ASIDE)

    def _unknown(self, owner: Any, key: Any, param: str, turn: Turn) -> None:
        """Numbers and switches pass, and text is hidden."""
        _refuse_other_forms(param, key, value := owner[key])
        if isinstance(value, str) and value:
            self.texts.add(owner, key, param, turn)
        elif isinstance(value, dict | list):
            for inner in value if isinstance(value, dict) else range(len(value)):
                self._unknown(value, inner, param, turn)

    def _message(self, message: Any) -> None:
        if not isinstance(message, dict) or (role := message.get("role")) not in ROLES:
            raise invalid("messages", f"Each message needs a role, which is one of {', '.join(ROLES)}.")
        if not isinstance(message.get("content"), str | list | None):
            raise invalid("messages", "A message's content is a string or a list of parts.")
        # A handle has no context to be known by, so none is trusted to the detector.
        speaker = message.pop("name", None) if role not in ("tool", "function") else None
        try:
            self.texts.message(message, messages.pieces([message], partial(_refuse_other_forms, "messages")))
        except messages.NotText:
            raise unreadable("messages", "a part of a message that is not text") from None
        if speaker is not None:
            name = self._speakers.setdefault(str(speaker), f"speaker_{len(self._speakers) + 1}")
            self.texts.afterwards(lambda: message.update(name=name))


class Request:
    """A chat or a completion. Each prompt of a completion has its own people."""

    def __init__(self, raw: bytes, chat: bool, options: Options) -> None:
        body = {name: value for name, value in parse(raw, options).items() if name not in DROPPED}
        asked = body.pop("dice", None)
        self.dials = options.dials_for({} if asked is None else asked)
        self.choices = body["n"] if type(body.get("n")) is int and body["n"] > 0 else 1
        self._several = self.echo = False
        if (other := "prompt" if chat else "messages") in body:
            raise invalid(other, f"{other} belongs to the other route.")
        if not chat:
            self.prompts = self._completion(body, options)
        elif isinstance(body.get("messages"), list) and body["messages"]:
            self.prompts = [Prompt(body)]
        else:
            raise invalid("messages", "messages must be a list of at least one message.")

    def _completion(self, body: dict[str, Any], options: Options) -> list[Prompt]:
        prompt = body.pop("prompt", None)
        self._several = isinstance(prompt, list)
        if not (prompts := prompt if self._several else [prompt]) or prompt is None:
            raise invalid("prompt", "prompt must be a string, or a list of strings.")
        if not all(isinstance(one, str) for one in prompts):
            raise unreadable("prompt", "a prompt of token ids")
        if (len(prompts) - 1) * len(json.dumps(body)) > options.max_bytes:
            raise Refusal(413, "request_too_large", "Send fewer prompts with these parameters.", "prompt")
        # The hidden prompt cannot be turned back into the caller's, so the echo is ours.
        self.echo = bool(body.pop("echo", False))
        if self.echo and body.get("logprobs") is not None:
            raise invalid("echo", "echo with logprobs would score the hidden prompt, and not yours.")
        return [Prompt(copy.deepcopy(body) | {"prompt": one}) for one in prompts]

    @property
    def wants_json(self) -> bool:
        body = self.prompts[0].body
        given = {key for key, value in body.items() if value}
        for name in given & {"structured_outputs", "response_format"}:
            if isinstance(inner := body[name], dict):
                given |= {str(inner.get("type")), *(key for key in inner if inner[key])}
        return not given.isdisjoint({"json", "json_object", "json_schema", "guided_json"})

    def hidden_body(self, hidden: Sequence[Hidden]) -> dict[str, Any]:
        for prompt, one in zip(self.prompts, hidden, strict=True):
            prompt.fill(one)
        first = self.prompts[0].body
        if not self._several:
            return first
        for name in first.keys() - {"prompt"}:
            if any(prompt.body[name] != first[name] for prompt in self.prompts):
                raise invalid(name, f"{name} names someone who differs by prompt. Send one prompt at a time.")
        return first | {"prompt": [prompt.body["prompt"] for prompt in self.prompts]}
