"""Relays a stream of server-sent events, and restores each event."""

import json
from collections.abc import AsyncIterator
from typing import Any

import httpx2

from dice_hf.serving.errors import engine_failed
from dice_hf.serving.replies import ReplyWalk
from dice_hf.serving.requests import Route
from dice_hf.serving.upstream import connection_errors


def restore_json(reply: ReplyWalk, data: bytes) -> list[Any]:
    """Restore a complete reply or one event, and return what to send for it."""
    try:
        return reply.restore(json.loads(data))
    except (ValueError, TypeError, AttributeError, LookupError):
        raise engine_failed("The engine's reply is not in this route's format.") from None


def encode_event(route: Route, event: Any) -> bytes:
    """Write a server-sent event. It is named where the protocol has names, or some clients would skip it."""
    name = f"event: {event.get('type', 'error')}\n" if route.last_events else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


async def _lines(response: httpx2.Response) -> AsyncIterator[bytes]:
    """Yield the stream's lines.

    They are split as bytes, so that a Unicode line separator in a text does not end one. The library's own
    parser of events is not used, since it drops comments.
    """
    held = b""
    with connection_errors():
        async for piece in response.aiter_bytes():
            *lines, held = (held + piece).split(b"\n")
            for line in lines:
                yield line.removesuffix(b"\r")
    yield held
    yield b""


async def restored_events(response: httpx2.Response, reply: ReplyWalk) -> AsyncIterator[bytes]:
    """Yield the restored events. After an error, held-back text is dropped: it may be half a stand-in."""
    route, data, said_done = reply.request.route, list[bytes](), False
    async for line in _lines(response):
        name, _, value = line.partition(b":")
        if line and not name:
            yield line + b"\n\n"  # A comment, which keeps the connection alive.
        elif name == b"data" and value.strip():
            data.append(value.removeprefix(b" "))
        elif not line and data:
            if said_done := data == [b"[DONE]"]:
                break
            *held, event = restore_json(reply, b"\n".join(data))
            data = []
            yield b"".join(encode_event(route, one) for one in (*held, event))
            if event.get("error") or event.get("type") in ("error", *route.last_events):
                return
    if route.last_events or not (said_done or reply.finished):
        raise engine_failed("The engine's stream ended before its reply did.")
    yield b"".join(encode_event(route, one) for one in reply.last_events()) + b"data: [DONE]\n\n"
