"""Seals the signatures of a reply, in whichever field a provider keeps them."""

import json
import re
from typing import Any

from dice_hf.serving.prompt import ENCODED, MEDIA
from dice_hf.serving.replies import Reply, record, thought
from dice_hf.serving.signatures import BLOCKS, THOUGHTS, sealed
from dice_hf.text.shapes import OTHERS, Place, Shape, each, keep

_OPAQUE = re.compile(r"(?i)signature|encrypted|redacted|opaque")
_THINKING = re.compile(r"(?i)reasoning|thinking|thought")


def signature(reply: Reply, value: Any, place: Place) -> Any:
    """In a table, it comes after the text that it signs."""
    is_signed = value and isinstance(value, str)
    return sealed(value, reply.signed(place), reply.hidden[0]) if is_signed else value


def encrypted(reply: Reply, value: Any, place: Place) -> Any:
    """In a table, it comes before the parts that it covers, which are not restored yet."""
    parts = {key: place.record[key] for key in ("summary", "content") if place.record.get(key)}
    text = json.dumps(parts, ensure_ascii=False) if parts else ""
    return sealed(value, text, reply.hidden[0]) if value and isinstance(value, str) else value


def provided(reply: Reply, value: Any, place: Place) -> Any:
    """A provider's own field. Whatever is opaque in it is sealed, so that the next turn may send it back."""
    if not value or MEDIA.search(place.key):
        return value
    if isinstance(value, list):
        return each(reply, provided, value, place)
    if not isinstance(value, str):
        return reply(_RECORD, value, place) if isinstance(value, dict) else value
    if place.key in THOUGHTS or (place.key == "text" and _THINKING.search(place.path[-2].key)):
        return thought(reply, value, place)
    if _OPAQUE.search(place.key) or ENCODED.match(value):
        return signature(reply, value, place)
    return record(reply, value, place) if " " in value or place.key == "text" else value


PROVIDED: dict[str, Shape] = {
    **dict.fromkeys(("type", "id", "call_id", "name", "role", "status", "logprobs"), keep),
    **dict.fromkeys(THOUGHTS, provided),
    OTHERS: provided,
}
"""The end of the table of anything that a model writes: a message, a part, an item or a call."""
_BLOCK = {"text": thought, "summary": thought, "data": encrypted} | PROVIDED
PROVIDED |= dict.fromkeys(BLOCKS, _BLOCK)
_RECORD = {"encrypted_content": encrypted, "text": provided} | PROVIDED
