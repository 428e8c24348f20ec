"""Seals the signatures of a reply, in whichever field a provider keeps them. `signatures` says why."""

import json
import re
from typing import Any

from dice_hf.serving.prompt import BASE64, MEDIA_FIELD
from dice_hf.serving.replies import ReplyWalk, json_value, thought
from dice_hf.serving.signatures import BLOCK_FIELDS, REASONING_FIELDS, seal
from dice_hf.text.shapes import OTHERS, Place, Shape, each, keep

_OPAQUE = re.compile(r"(?i)signature|encrypted|redacted|opaque")
_THINKING = re.compile(r"(?i)reasoning|thinking|thought")


def signature(reply: ReplyWalk, value: Any, place: Place) -> Any:
    """Seal a signature. In a table, this must come after the text that it signs."""
    is_signed = value and isinstance(value, str)
    return seal(value, reply.take_signed_reasoning(place), reply.hidden[0]) if is_signed else value


def encrypted(reply: ReplyWalk, value: Any, place: Place) -> Any:
    """Seal encrypted reasoning. In a table, this must come before the parts that it covers are restored."""
    parts = {key: place.record[key] for key in ("summary", "content") if place.record.get(key)}
    text = json.dumps(parts, ensure_ascii=False) if parts else ""
    return seal(value, text, reply.hidden[0]) if value and isinstance(value, str) else value


def provider_field(reply: ReplyWalk, value: Any, place: Place) -> Any:
    """Restore a provider's own field, and seal whatever is opaque in it, so that it can be sent back."""
    if not value or MEDIA_FIELD.search(place.key):
        return value
    if isinstance(value, list):
        return each(reply, provider_field, value, place)
    if not isinstance(value, str):
        return reply(_RECORD, value, place) if isinstance(value, dict) else value
    if place.key in REASONING_FIELDS or (place.key == "text" and _THINKING.search(place.path[-2].key)):
        return thought(reply, value, place)
    if _OPAQUE.search(place.key) or BASE64.match(value):
        return signature(reply, value, place)
    return json_value(reply, value, place) if " " in value or place.key == "text" else value


PROVIDER_FIELDS: dict[str, Shape] = {
    **dict.fromkeys(("type", "id", "call_id", "name", "role", "status", "logprobs"), keep),
    **dict.fromkeys(REASONING_FIELDS, provider_field),
    OTHERS: provider_field,
}
"""Add this to the end of the table of anything that a model writes: a message, a part, an item or a call."""
_BLOCK = {"text": thought, "summary": thought, "data": encrypted} | PROVIDER_FIELDS
PROVIDER_FIELDS |= dict.fromkeys(BLOCK_FIELDS, _BLOCK)
_RECORD = {"encrypted_content": encrypted, "text": provider_field} | PROVIDER_FIELDS
