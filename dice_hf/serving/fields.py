"""Shapes for the fields of a request that several protocols share. `routes/__init__.py` explains shapes."""

import base64
import hashlib
import json
import mimetypes
import re
from pathlib import PurePath
from typing import Any

from dice_hf.documents.reading import document_text
from dice_hf.serving.errors import unreadable
from dice_hf.serving.prompt import NOT_IN_IDENTIFIER, PromptWalk
from dice_hf.text.messages import names_a_tool
from dice_hf.text.shapes import DROPPED, VALUE, Leaf, Place, Shape, data, each, identifier

_DATA_URL = re.compile(r"data:([\w/+.-]*)[^,]*,")
DOCUMENT = "document"
"""The role of a request's attachments. They are always read, and cannot choose its purpose."""


def identifiers(names: str) -> dict[str, Shape]:
    """Return a table of fields that hold ids, tools' names or the engine's own words, alone or in lists."""
    return dict.fromkeys(names.split(), identifier)


def nested_options(names: str) -> Leaf:
    """Return the shape of an option: an identifier, or nested objects whose fields have these names."""

    def leaf(prompt: PromptWalk, value: Any, place: Place) -> Any:
        if isinstance(value, list):
            return each(prompt, leaf, value, place)
        return prompt(table if isinstance(value, dict) else identifier, value, place)

    table = dict.fromkeys(names.split(), leaf)
    return leaf


def dropped(prompt: PromptWalk, value: Any, place: Place) -> Any:
    return DROPPED


def is_set(value: Any) -> bool:
    """Whether a value turns a feature on. An empty object does, with the feature's defaults."""
    return value not in (None, False, "", [])


def refused(what: str, advice: str = "") -> Leaf:
    """Return a shape that refuses the request if the field is set, saying that DICE cannot read `what`."""

    def leaf(prompt: PromptWalk, value: Any, place: Place) -> Any:
        if is_set(value):
            kind = f" ({value['type']})" if isinstance(value, dict) and "type" in value else ""
            raise unreadable(place.param, f"{what}{kind} in {place.field}", advice)
        return value

    return leaf


refused_media = refused("images, sound or video", "Send text.")


def cache_key(prompt: PromptWalk, key: Any, place: Place) -> Any:
    """Hash a cache key that may be a name or an address. Stand-ins would give two callers the same key."""
    if isinstance(key, str) and NOT_IN_IDENTIFIER.search(key):
        return hashlib.sha256(key.encode()).hexdigest()
    return identifier(prompt, key, place)


CACHING = dict.fromkeys(
    ("cache_control", "prompt_cache_breakpoint", "prompt_cache_options"),
    nested_options("type mode ttl scope comparison_response_id"),
)
_CALLER = "user safety_identifier metadata client_metadata user_profile_id"
"""These fields say who is asking. They are dropped, since no reply depends on them."""
COMMON: dict[str, Shape] = {
    "model": lambda prompt, name, place: name if isinstance(name, str) else prompt.other_field(name, place),
    **dict.fromkeys(_CALLER.split(), dropped),
    **dict.fromkeys(("prompt_cache_key", "cache_salt", "extra_key", "session_id"), cache_key),
    **identifiers("service_tier request_id rid prompt_cache_retention lora_path truncation_side"),
    **CACHING,
}
"""The fields that a request to any route may have."""


def speaker(prompt: PromptWalk, name: Any, place: Place) -> Any:
    """Replace a message's `name` with a label. A user name has no context, so the detector might miss it."""
    if name is None or names_a_tool(place.record):
        return identifier(prompt, name, place)
    return prompt.speakers.setdefault(str(name), f"speaker_{len(prompt.speakers) + 1}")


def template_values(prompt: PromptWalk, value: Any, place: Place) -> Any:
    """Hide settings that a chat template writes into the prompt."""
    return prompt.unknown_value("value", value, place, is_shown=True)


def json_values(prompt: PromptWalk, value: Any, place: Place, field: Any = None) -> Any:
    """Hide a tool's arguments or any other record, whether it is a JSON string or an object."""
    if isinstance(value, dict):
        return {
            prompt.key(key, place): json_values(prompt, inner, place, key) for key, inner in value.items()
        }
    if isinstance(value, list):
        return [json_values(prompt, item, place, field) for item in value]
    if not isinstance(value, str):
        return value
    return data(prompt, value, place) if field is None else prompt.field_value(value, field, VALUE, place)


def stop_strings(prompt: PromptWalk, value: Any, place: Place) -> Any:
    """Hide stop strings, so that they match what the model writes."""
    if isinstance(value, str):
        return next(iter(stop_strings(prompt, [value], place)), None)
    if not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        return prompt.other_field(value, place)
    hidden = [prompt.change(item, VALUE, place._replace(aside=True)) for item in value]
    prompt.stops |= dict(zip(hidden[::-1], value[::-1], strict=True))
    return list(filter(None, hidden))  # A word that is left out leaves nothing to stop at.


def must_not_change(prompt: PromptWalk, value: Any, place: Place) -> Any:
    """Pass on a grammar, a pattern or a template. Rewording would break it, so it must name nobody."""
    if isinstance(value, str | dict | list):
        prompt.require_unchanged(
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), place
        )
    return value


def conversation(shape: Shape) -> Leaf:
    """Wrap the shape of a list of messages, to note a last one from the assistant, which may be continued."""

    def leaf(prompt: PromptWalk, value: Any, place: Place) -> Any:
        hidden = prompt(shape, value, place)
        last = hidden[-1] if isinstance(hidden, list) and hidden and isinstance(hidden[-1], dict) else {}
        prompt.surely_continues = bool(place.record.get("continue_final_message"))
        if prompt.surely_continues or last.get("role") == "assistant":
            content = last.get("content")
            part = content[-1] if isinstance(content, list) and content else content
            text = part.get("text") if isinstance(part, dict) else part
            prompt.unfinished_text = text if isinstance(text, str) else ""
        return hidden

    return leaf


def file_text(prompt: PromptWalk, encoded: Any, name: Any, media_type: Any, place: Place) -> str:
    """Return the text of a file in base64. The file's name is not sent on, as it often names its owner."""
    if not isinstance(encoded, str):
        raise unreadable(place.param, "a file that is kept elsewhere", "Send its content in base64.")
    if encoded not in prompt.files:
        header = _DATA_URL.match(encoded)
        guessed = mimetypes.guess_extension(header[1] if header else str(media_type))
        try:
            content = base64.b64decode(
                "".join(encoded[header.end() if header else 0 :].split()), validate=True
            )
            text = document_text(content, "file" + (PurePath(str(name or "")).suffix or guessed or ""))
        except (ValueError, ImportError) as error:
            raise unreadable(place.param, f"a file in {place.param} ({error})") from None
        prompt.files[encoded] = text
    return prompt.files[encoded]


def openai_file(kind: str) -> Leaf:
    """Return the shape of a file part, which is replaced by a text part whose type is `kind`."""

    def leaf(prompt: PromptWalk, part: Any, place: Place) -> Any:
        file = part["file"] if isinstance(part.get("file"), dict) else part
        text = file_text(prompt, file.get("file_data"), file.get("filename"), None, place)
        return {"type": kind, "text": data(prompt, text, place._replace(role=DOCUMENT))}

    return leaf
