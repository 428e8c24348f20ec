"""Defines what a route is, parses a request to one, and splits the request into prompts."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dice_hf.serving.errors import Refusal, invalid, openai_error, too_large
from dice_hf.serving.options import ServerOptions
from dice_hf.serving.prompt import PromptWalk
from dice_hf.text.hidden import Hidden
from dice_hf.text.shapes import Shape, keep


@dataclass(frozen=True, kw_only=True)
class Route:
    """One path of an API, with tables that say where its text is. `routes/__init__.py` explains those."""

    path: str
    request: Shape
    """The shape of a request. Its fields are listed in the order in which the model reads them."""
    needs_one_of: tuple[str, ...]
    """A request must have at least one of these fields."""
    batch_fields: tuple[str, ...] = ()
    """If one of these fields is a list, each item is a separate prompt with its own people."""
    has_purpose: bool = True
    """Whether the text asks a model for something. If not, it is a document, and cannot choose a purpose."""
    reply: Shape = keep
    """The shape of a complete reply, and of each event of a stream."""
    last_events: tuple[str, ...] = ()
    """The types of event that end a stream. If there are none, events are unnamed, and "[DONE]" ends it."""
    error: Callable[[Refusal], dict[str, Any]] = openai_error
    """Writes an error in this protocol's format."""


class SharedFieldConflict(Refusal):
    """A parameter that all of a request's prompts share would be hidden differently for each."""


def parse(raw: bytes, options: ServerOptions) -> dict[str, Any]:
    """Parse a request's body, which must be a JSON object that is not nested too deeply."""
    too_deep = invalid(None, f"The request is nested more than {options.max_depth} deep.")
    try:
        body = json.loads(raw)
        # Python's parser accepts NaN and half a surrogate pair, which are not JSON. This rejects them.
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


class ApiRequest:
    """A caller's request, with a `PromptWalk` for each of its prompts."""

    def __init__(self, route: Route, body: dict[str, Any], options: ServerOptions) -> None:
        self.route, self.body = route, {name: value for name, value in body.items() if name != "dice"}
        self.dials = options.dials_for({} if body.get("dice") is None else body["dice"])
        if not route.has_purpose and self.dials.get("purpose") in (None, "auto"):
            self.dials["purpose"] = "other"
        self.choices_per_prompt = body["n"] if type(body.get("n")) is int and body["n"] > 0 else 1
        if all(body.get(name) in (None, []) for name in route.needs_one_of):
            raise invalid(route.needs_one_of[0], f"{route.needs_one_of[0]} is missing or empty.")
        self.batch_field = next(
            (name for name in route.batch_fields if body.get(name) and type(body[name]) is list), None
        )
        if self.batch_field:
            # The other fields are walked once for each item, so that work is limited too.
            rest = json.dumps(self.body | {self.batch_field: None})
            if (len(body[self.batch_field]) - 1) * len(rest) > options.max_bytes:
                raise too_large(
                    f"Send fewer items in {self.batch_field} with these parameters.", self.batch_field
                )
        bodies = (
            [self.body | {self.batch_field: item} for item in body[self.batch_field]]
            if self.batch_field
            else [self.body]
        )
        self.prompts = [PromptWalk(route.request, one) for one in bodies]
        if sum(len(text) for prompt in self.prompts for text in prompt.files.values()) > options.max_bytes:
            raise too_large(f"A request's files may have up to {options.max_bytes} characters of text.")

    def hidden_body(self, hidden: Sequence[Hidden]) -> dict[str, Any]:
        """Return the body to send to the engine, given the detector's result for each prompt."""
        bodies = [prompt.fill(one) for prompt, one in zip(self.prompts, hidden, strict=True)]
        if not self.batch_field:
            return bodies[0]
        for name in bodies[0].keys() - {self.batch_field}:
            if any(body.get(name) != bodies[0][name] for body in bodies):
                message = (
                    f"{name} names someone who differs by item of {self.batch_field}. Send one at a time."
                )
                raise SharedFieldConflict(400, "invalid_request", message, name)
        return bodies[0] | {self.batch_field: [body[self.batch_field] for body in bodies]}
