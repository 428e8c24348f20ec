"""Sends reasoning that an engine has signed or encrypted back to it exactly as it was.

The caller gets the reasoning restored, and hiding that again might give other words, which would break the
signature. So each signature in a reply is sealed: the engine's own text is packed in front of it (`sealing`).
The shapes here open that seal when the caller sends it back, so the server has to store nothing.
"""

import base64
import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from dice_hf.serving import fields
from dice_hf.serving.errors import unreadable
from dice_hf.serving.prompt import PromptWalk
from dice_hf.text.hidden import Hidden
from dice_hf.text.shapes import DROPPED, OTHERS, Leaf, Place, Shape, data, each, identifier

REASONING_FIELDS = ("thinking", "thought", "reasoning", "reasoning_content", "reasoning_text")
BLOCK_FIELDS = ("reasoning_details", "thinking_blocks")
"""The fields that providers keep reasoning in: as a text, and as a list of signed blocks."""
_SIGNATURES = ("signature", "thought_signature", "thought_signatures", "thoughtSignature")
_UNSIGNED_CALL = "skip_thought_signature_validator"
"""What Gemini takes in the place of a signature, since it refuses a call that has none."""
_SEAL = re.compile(r"dice(?:-([a-z]+))?\.([\w=-]*)\.")


class _OpenedSeal(NamedTuple):
    signature: str
    """The engine's own signature."""
    text: str
    """The reasoning, as the engine wrote it."""
    purpose: str | None
    """The purpose of the request that the engine answered, if it let a topic or a group word stay."""


def seal(signature: str, text: str, hidden: Hidden) -> str:
    """Pack the engine's own text in front of its signature, in a reply to the `hidden` request."""
    encoded = base64.urlsafe_b64encode(text.encode(errors="surrogatepass")).decode()
    return f"dice{f'-{hidden.purpose}' if hidden.kept else ''}.{encoded}.{signature}"


def _open_seal(value: Any) -> _OpenedSeal | None:
    """Open a value's seal. A streamed signature has a seal on each piece, and the text in the first."""
    if isinstance(value, str) and (match := _SEAL.match(value)):
        with suppress(ValueError):
            return _OpenedSeal(_SEAL.sub("", value), base64.urlsafe_b64decode(match[2]).decode(), match[1])
    return None


def _seal_in_record(record: Any) -> _OpenedSeal | None:
    return next(filter(None, map(_open_seal, record.values())), None) if isinstance(record, dict) else None


def _is_stale(prompt: PromptWalk, opened: _OpenedSeal | None) -> bool:
    """Whether the reasoning saw words that are now hidden, because this turn asks for a decision, say."""
    now = prompt.hidden and prompt.hidden.purpose
    return bool(opened and opened.purpose not in (None, now) and now in ("decision", "other"))


def signed_text(prompt: PromptWalk, value: Any, place: Place) -> Any:
    """Return the engine's own text for signed reasoning. In a table, this must come before the signature."""
    if not (value and isinstance(value, str) and (opened := _seal_in_record(place.record)) and opened.text):
        return data(prompt, value, place)
    return DROPPED if _is_stale(prompt, opened) else opened.text


def signed_parts(shape: Shape) -> Leaf:
    """Wrap the shape of a reasoning item's `summary` or `content`, which its `encrypted_content` covers."""

    def leaf(prompt: PromptWalk, value: Any, place: Place) -> Any:
        if value and (opened := _open_seal(place.record.get("encrypted_content"))):
            with suppress(ValueError, LookupError, TypeError):
                parts = json.loads(opened.text)[place.key]
                return DROPPED if _is_stale(prompt, opened) else parts
        return prompt(shape, value, place)

    return leaf


def signature(prompt: PromptWalk, value: Any, place: Place) -> Any:
    """Return the engine's own signature."""
    if isinstance(value, list):
        return each(prompt, signature, value, place)
    if not (opened := _open_seal(value)):
        return identifier(prompt, value, place)
    if _is_stale(prompt, opened):
        return _UNSIGNED_CALL if place.key == "thought_signature" else DROPPED
    return opened.signature


def encrypted(prompt: PromptWalk, value: Any, place: Place) -> Any:
    """Like `signature`, but refuse a value with no seal, since it may hold names that were never hidden."""
    if value and not _open_seal(value):
        what = f"the encrypted reasoning in {place.field}, which did not come through it"
        raise unreadable(place.param, what, "Leave that item out.")
    return signature(prompt, value, place)


def block(shape: Shape) -> Leaf:
    """Wrap the shape of signed blocks. A stale block is dropped whole, since a part of it is not valid."""

    def leaf(prompt: PromptWalk, value: Any, place: Place) -> Any:
        if isinstance(value, list):
            return each(prompt, leaf, value, place)
        hidden, is_stale = prompt(shape, value, place), _is_stale(prompt, _seal_in_record(value))
        prompt.dropped_reasoning |= is_stale
        return DROPPED if is_stale else hidden

    return leaf


def _is_signed(value: Any) -> bool:
    if isinstance(value, dict):
        return any(key in _SIGNATURES or _is_signed(inner) for key, inner in value.items())
    return any(map(_is_signed, value)) if isinstance(value, list) else _open_seal(value) is not None


def _provider_field(prompt: PromptWalk, value: Any, place: Place) -> Any:
    """Hide a provider's own field, in which a signature may be at any depth."""
    if not _is_signed(value):
        return prompt.other_field(value, place)
    if isinstance(value, list):
        return each(prompt, _provider_field, value, place)
    return prompt(_RECORD if isinstance(value, dict) else signature, value, place)


SIGNED: dict[str, Shape] = {
    **dict.fromkeys(REASONING_FIELDS, signed_text),
    **dict.fromkeys(_SIGNATURES, signature),
    "encrypted_content": encrypted,
    OTHERS: _provider_field,
}
"""Add this to the end of the table of anything that a model wrote: a message, a part, an item or a call."""
_RECORD = fields.identifiers("type id format") | {"text": signed_text, "summary": signed_parts(data)} | SIGNED
SIGNED |= dict.fromkeys(BLOCK_FIELDS, block(_RECORD | {"data": encrypted}))
_RECORD |= SIGNED
