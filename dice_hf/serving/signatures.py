"""Reasoning that an engine has signed or encrypted must return to it exactly as it was.

The caller gets the reasoning restored, and hiding that again might give other words. So the signature that
the caller gets also carries the engine's own text, and the server needs to keep nothing.
"""

import base64
from contextlib import suppress
from typing import Any

from dice_hf.serving.errors import unreadable
from dice_hf.serving.prompt import Prompt
from dice_hf.text.shapes import Place, data

_MARK = "dice"


def sealed(opaque: Any, text: str = "") -> Any:
    if not (opaque and isinstance(opaque, str)):
        return opaque
    return f"{_MARK}.{base64.urlsafe_b64encode(text.encode(errors='surrogatepass')).decode()}.{opaque}"


def _opened(value: Any) -> tuple[str, str] | None:
    """The engine's signature and text, if the value was sealed here."""
    with suppress(ValueError):
        mark, text, opaque = str(value).split(".", 2)
        if mark == _MARK:
            return opaque, base64.urlsafe_b64decode(text).decode()
    return None


def signed_text(prompt: Prompt, value: Any, place: Place) -> Any:
    opened = _opened(place.record.get("signature"))
    return opened[1] if opened else data(prompt, value, place)


def signature(prompt: Prompt, value: Any, place: Place) -> Any:
    """In a table, it comes after the text that it signs."""
    return opened[0] if (opened := _opened(value)) else value


def encrypted(prompt: Prompt, value: Any, place: Place) -> Any:
    if opened := _opened(value):
        return opened[0]
    if value:
        raise unreadable(
            place.param, "encrypted reasoning that did not come through it", "Leave that item out."
        )
    return value
