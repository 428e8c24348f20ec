"""A request to one route: its prompts, and its body once they are hidden."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dice_hf.serving.errors import Refusal, invalid, openai_error, too_large
from dice_hf.serving.options import Options
from dice_hf.serving.prompt import Prompt
from dice_hf.text.hidden import Hidden
from dice_hf.text.shapes import Shape, keep


@dataclass(frozen=True, kw_only=True)
class Route:
    """A protocol, as tables of where its text sits."""

    path: str
    request: Shape
    """Its fields are in the order that the model reads them."""
    needs: tuple[str, ...]
    """A request must have one of these fields."""
    each: tuple[str, ...] = ()
    """Fields whose items each have their own people."""
    asks: bool = True
    """Whether its text asks a model for something. If not, it is a document, and cannot choose a purpose."""
    reply: Shape = keep
    """That of a whole reply, and of each event of a stream."""
    last_events: tuple[str, ...] = ()
    """The types that end a stream of named events. Without any, "[DONE]" does."""
    error: Callable[[Refusal], dict[str, Any]] = openai_error


class Disagreement(Refusal):
    """A parameter that all of a request's prompts share would be hidden differently for each."""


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


class Request:
    def __init__(self, route: Route, body: dict[str, Any], options: Options) -> None:
        self.route, self.body = route, {name: value for name, value in body.items() if name != "dice"}
        self.dials = options.dials_for({} if body.get("dice") is None else body["dice"])
        if not route.asks and self.dials.get("purpose") in (None, "auto"):
            self.dials["purpose"] = "other"
        self.choices = body["n"] if type(body.get("n")) is int and body["n"] > 0 else 1
        if all(body.get(name) in (None, []) for name in route.needs):
            raise invalid(route.needs[0], f"{route.needs[0]} is missing or empty.")
        self.each = next((name for name in route.each if body.get(name) and type(body[name]) is list), None)
        if self.each:
            rest = json.dumps(self.body | {self.each: None})
            if (len(body[self.each]) - 1) * len(rest) > options.max_bytes:
                raise too_large(f"Send fewer items in {self.each} with these parameters.", self.each)
        bodies = [self.body | {self.each: item} for item in body[self.each]] if self.each else [self.body]
        self.prompts = [Prompt(route.request, one) for one in bodies]
        if sum(len(text) for prompt in self.prompts for text in prompt.files.values()) > options.max_bytes:
            raise too_large(f"A request's files may have up to {options.max_bytes} characters of text.")

    def hidden_body(self, hidden: Sequence[Hidden]) -> dict[str, Any]:
        bodies = [prompt.filled(one) for prompt, one in zip(self.prompts, hidden, strict=True)]
        if not self.each:
            return bodies[0]
        for name in bodies[0].keys() - {self.each}:
            if any(body.get(name) != bodies[0][name] for body in bodies):
                message = f"{name} names someone who differs by item of {self.each}. Send one at a time."
                raise Disagreement(400, "invalid_request", message, name)
        return bodies[0] | {self.each: [body[self.each] for body in bodies]}
