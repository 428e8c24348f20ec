"""Reasoning that an engine has signed or encrypted must return to it exactly as it was.

The caller gets the reasoning restored, and hiding that again might give other words. So the signature that
the caller gets also carries the engine's own text, and the server needs to keep nothing.
"""

import base64
import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from dice_hf.serving import fields
from dice_hf.serving.errors import unreadable
from dice_hf.serving.prompt import Prompt
from dice_hf.text.hidden import Hidden
from dice_hf.text.shapes import DROPPED, OTHERS, Leaf, Place, Shape, data, each, identifier

THOUGHTS = ("thinking", "thought", "reasoning", "reasoning_content", "reasoning_text")
BLOCKS = ("reasoning_details", "thinking_blocks")
"""The fields that providers keep reasoning in: as a text, and as a list of signed blocks."""
_SIGNATURES = ("signature", "thought_signature", "thought_signatures", "thoughtSignature")
_UNSIGNED_CALL = "skip_thought_signature_validator"
"""What Gemini takes in the place of a signature, since it refuses a call that has none."""
_SEAL = re.compile(r"dice(?:-([a-z]+))?\.([\w=-]*)\.")


class _Opened(NamedTuple):
    opaque: str
    text: str
    purpose: str | None
    """That of the request which the engine answered, if it let a topic or a group word stay."""


def sealed(opaque: str, text: str, hidden: Hidden) -> str:
    """The engine's signature with its own text, for a reply to the `hidden` request."""
    encoded = base64.urlsafe_b64encode(text.encode(errors="surrogatepass")).decode()
    return f"dice{f'-{hidden.purpose}' if hidden.kept else ''}.{encoded}.{opaque}"


def _opened(value: Any) -> _Opened | None:
    """A signature that was streamed in pieces has a seal on each, and the text in the first."""
    if isinstance(value, str) and (seal := _SEAL.match(value)):
        with suppress(ValueError):
            return _Opened(_SEAL.sub("", value), base64.urlsafe_b64decode(seal[2]).decode(), seal[1])
    return None


def _beside(record: Any) -> _Opened | None:
    return next(filter(None, map(_opened, record.values())), None) if isinstance(record, dict) else None


def _is_stale(prompt: Prompt, opened: _Opened | None) -> bool:
    """Whether the reasoning saw words that this turn hides, as one that asks for a decision does."""
    now = prompt.hidden and prompt.hidden.purpose
    return bool(opened and opened.purpose not in (None, now) and now in ("decision", "other"))


def signed_text(prompt: Prompt, value: Any, place: Place) -> Any:
    """In a table, it comes before its signature."""
    if not (value and isinstance(value, str) and (opened := _beside(place.record)) and opened.text):
        return data(prompt, value, place)
    return DROPPED if _is_stale(prompt, opened) else opened.text


def signed_parts(shape: Shape) -> Leaf:
    """The shape, for the `summary` or `content` of a reasoning item, which its `encrypted_content` covers."""

    def leaf(prompt: Prompt, value: Any, place: Place) -> Any:
        if value and (opened := _opened(place.record.get("encrypted_content"))):
            with suppress(ValueError, LookupError, TypeError):
                parts = json.loads(opened.text)[place.key]
                return DROPPED if _is_stale(prompt, opened) else parts
        return prompt(shape, value, place)

    return leaf


def signature(prompt: Prompt, value: Any, place: Place) -> Any:
    if isinstance(value, list):
        return each(prompt, signature, value, place)
    if not (opened := _opened(value)):
        return identifier(prompt, value, place)
    if _is_stale(prompt, opened):
        return _UNSIGNED_CALL if place.key == "thought_signature" else DROPPED
    return opened.opaque


def encrypted(prompt: Prompt, value: Any, place: Place) -> Any:
    if value and not _opened(value):
        what = f"the encrypted reasoning in {place.field}, which did not come through it"
        raise unreadable(place.param, what, "Leave that item out.")
    return signature(prompt, value, place)


def block(shape: Shape) -> Leaf:
    """The shape, for signed blocks. One that is stale goes whole, since it is not valid in part."""

    def leaf(prompt: Prompt, value: Any, place: Place) -> Any:
        if isinstance(value, list):
            return each(prompt, leaf, value, place)
        hidden, is_stale = prompt(shape, value, place), _is_stale(prompt, _beside(value))
        prompt.lost_reasoning |= is_stale
        return DROPPED if is_stale else hidden

    return leaf


def _is_signed(value: Any) -> bool:
    if isinstance(value, dict):
        return any(key in _SIGNATURES or _is_signed(inner) for key, inner in value.items())
    return any(map(_is_signed, value)) if isinstance(value, list) else _opened(value) is not None


def _provided(prompt: Prompt, value: Any, place: Place) -> Any:
    """A provider's own field, in which a signature may be at any depth."""
    if not _is_signed(value):
        return prompt.other_field(value, place)
    if isinstance(value, list):
        return each(prompt, _provided, value, place)
    return prompt(_RECORD if isinstance(value, dict) else signature, value, place)


SIGNED: dict[str, Shape] = {
    **dict.fromkeys(THOUGHTS, signed_text),
    **dict.fromkeys(_SIGNATURES, signature),
    "encrypted_content": encrypted,
    OTHERS: _provided,
}
"""The end of the table of anything that a model wrote: a message, a part, an item or a call."""
_RECORD = fields.identifiers("type id format") | {"text": signed_text, "summary": signed_parts(data)} | SIGNED
SIGNED |= dict.fromkeys(BLOCKS, block(_RECORD | {"data": encrypted}))
_RECORD |= SIGNED
