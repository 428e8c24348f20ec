"""The shapes of a request's fields that several protocols share."""

import base64
import hashlib
import json
import mimetypes
import re
import threading
from pathlib import PurePath
from typing import Any

from dice_hf.documents.reading import document_text
from dice_hf.serving.errors import unreadable
from dice_hf.serving.prompt import NO_IDENTIFIER, Prompt
from dice_hf.text.messages import names_a_tool
from dice_hf.text.shapes import DROPPED, VALUE, Leaf, Place, Shape, data, each, identifier

_DATA_URL = re.compile(r"data:([\w/+.-]*)[^,]*,")
DOCUMENT = "document"
"""The role of what is attached to a request. It is always read, and cannot choose the request's purpose."""
_READING = threading.Lock()
"""The PDF library takes one thread at a time."""


def identifiers(names: str) -> dict[str, Shape]:
    """Fields that hold an id, a tool's name or one of the engine's own words, or a list of such."""
    return dict.fromkeys(names.split(), identifier)


def options(names: str) -> Leaf:
    """An option, or records of options nested in any way, whose fields have these names."""

    def leaf(prompt: Prompt, value: Any, place: Place) -> Any:
        if isinstance(value, list):
            return each(prompt, leaf, value, place)
        return prompt(table if isinstance(value, dict) else identifier, value, place)

    table = dict.fromkeys(names.split(), leaf)
    return leaf


def dropped(prompt: Prompt, value: Any, place: Place) -> Any:
    return DROPPED


def is_set(value: Any) -> bool:
    """An empty object turns a feature on, with its defaults."""
    return value not in (None, False, "", [])


def refused(what: str, advice: str = "") -> Leaf:
    def leaf(prompt: Prompt, value: Any, place: Place) -> Any:
        if is_set(value):
            kind = f" ({value['type']})" if isinstance(value, dict) and "type" in value else ""
            raise unreadable(place.param, f"{what}{kind} in {place.field}", advice)
        return value

    return leaf


media = refused("images, sound or video", "Send text.")


def cache_key(prompt: Prompt, key: Any, place: Place) -> Any:
    """One that may be a name or an address is hashed, since stand-ins would make two callers' keys one."""
    if isinstance(key, str) and NO_IDENTIFIER.search(key):
        return hashlib.sha256(key.encode()).hexdigest()
    return identifier(prompt, key, place)


CACHING = dict.fromkeys(
    ("cache_control", "prompt_cache_breakpoint", "prompt_cache_options"),
    options("type mode ttl scope comparison_response_id"),
)
_CALLER = "user safety_identifier metadata client_metadata user_profile_id"
"""What says who is asking is dropped: no reply depends on it."""
COMMON: dict[str, Shape] = {
    "model": lambda prompt, name, place: name if isinstance(name, str) else prompt.other_field(name, place),
    **dict.fromkeys(_CALLER.split(), dropped),
    **dict.fromkeys(("prompt_cache_key", "cache_salt", "extra_key", "session_id"), cache_key),
    **identifiers("service_tier request_id rid prompt_cache_retention lora_path truncation_side"),
    **CACHING,
}


def speaker(prompt: Prompt, name: Any, place: Place) -> Any:
    """A handle has no context to be known by, so none is trusted to the detector."""
    if name is None or names_a_tool(place.record):
        return identifier(prompt, name, place)
    return prompt.speakers.setdefault(str(name), f"speaker_{len(prompt.speakers) + 1}")


def shown(prompt: Prompt, value: Any, place: Place) -> Any:
    """Settings that a template writes into the prompt."""
    return prompt.setting("value", value, place, shown=True)


def values(prompt: Prompt, value: Any, place: Place, field: Any = None) -> Any:
    """A tool's arguments or any other record, as JSON or as an object."""
    if isinstance(value, dict):
        return {prompt.key(key, place): values(prompt, inner, place, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [values(prompt, item, place, field) for item in value]
    if not isinstance(value, str):
        return value
    return data(prompt, value, place) if field is None else prompt.value(value, field, VALUE, place)


def stops(prompt: Prompt, value: Any, place: Place) -> Any:
    if isinstance(value, str):
        return next(iter(stops(prompt, [value], place)), None)
    if not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        return prompt.other_field(value, place)
    hidden = [prompt.change(item, VALUE, place._replace(aside=True)) for item in value]
    prompt.stops |= dict(zip(hidden[::-1], value[::-1], strict=True))
    return list(filter(None, hidden))  # A word that is left out leaves nothing to stop at.


def code(prompt: Prompt, value: Any, place: Place) -> Any:
    """A grammar, a pattern or a template, which cannot be reworded without breaking it."""
    if isinstance(value, str | dict | list):
        prompt.unchanged(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), place)
    return value


def conversation(shape: Shape) -> Leaf:
    """Messages. An engine may go on with a last one of the assistant's, whether or not it is told to."""

    def leaf(prompt: Prompt, value: Any, place: Place) -> Any:
        hidden = prompt(shape, value, place)
        last = hidden[-1] if isinstance(hidden, list) and hidden and isinstance(hidden[-1], dict) else {}
        prompt.surely_continues = bool(place.record.get("continue_final_message"))
        if prompt.surely_continues or last.get("role") == "assistant":
            content = last.get("content")
            part = content[-1] if isinstance(content, list) and content else content
            text = part.get("text") if isinstance(part, dict) else part
            prompt.open_text = text if isinstance(text, str) else ""
        return hidden

    return leaf


def file_text(prompt: Prompt, encoded: Any, name: Any, media_type: Any, place: Place) -> str:
    """The text of a file in base64. Its name is not sent on, since it is often its owner's."""
    if not isinstance(encoded, str):
        raise unreadable(place.param, "a file that is kept elsewhere", "Send its content in base64.")
    if encoded not in prompt.files:
        header = _DATA_URL.match(encoded)
        guessed = mimetypes.guess_extension(header[1] if header else str(media_type))
        try:
            content = base64.b64decode(
                "".join(encoded[header.end() if header else 0 :].split()), validate=True
            )
            with _READING:
                text = document_text(content, "file" + (PurePath(str(name or "")).suffix or guessed or ""))
        except (ValueError, ImportError) as error:
            raise unreadable(place.param, f"a file in {place.param} ({error})") from None
        prompt.files[encoded] = text
    return prompt.files[encoded]


def openai_file(kind: str) -> Leaf:
    """A file part, which becomes a text part of this kind."""

    def leaf(prompt: Prompt, part: Any, place: Place) -> Any:
        file = part["file"] if isinstance(part.get("file"), dict) else part
        text = file_text(prompt, file.get("file_data"), file.get("filename"), None, place)
        return {"type": kind, "text": data(prompt, text, place._replace(role=DOCUMENT))}

    return leaf
