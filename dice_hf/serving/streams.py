"""Relays a stream of server-sent events, restoring each."""

import json
from collections.abc import AsyncIterator
from typing import Any

import httpx2

from dice_hf.serving.errors import engine_failed
from dice_hf.serving.replies import Reply
from dice_hf.serving.requests import Route
from dice_hf.serving.upstream import explained


def restored(reply: Reply, data: bytes) -> list[Any]:
    try:
        return reply.restore(json.loads(data))
    except (ValueError, TypeError, AttributeError, LookupError):
        raise engine_failed("The engine's reply is not in this route's format.") from None


def written(route: Route, event: Any) -> bytes:
    """Anthropic's client skips an event that has no name."""
    name = f"event: {event.get('type', 'error')}\n" if route.last_events else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


async def _lines(response: httpx2.Response) -> AsyncIterator[bytes]:
    """As bytes: a text's own line separators end no line. The library's parser drops comments."""
    held = b""
    with explained():
        async for piece in response.aiter_bytes():
            *lines, held = (held + piece).split(b"\n")
            for line in lines:
                yield line.removesuffix(b"\r")
    yield held
    yield b""


async def events(response: httpx2.Response, reply: Reply) -> AsyncIterator[bytes]:
    """After an error, what is held back is lost: it may be half a stand-in."""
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
            *held, event = restored(reply, b"\n".join(data))
            data = []
            yield b"".join(written(route, one) for one in (*held, event))
            if event.get("error") or event.get("type") in ("error", *route.last_events):
                return
    if route.last_events or not (said_done or reply.finished):
        raise engine_failed("The engine's stream ended before its reply did.")
    yield b"".join(written(route, one) for one in reply.rest()) + b"data: [DONE]\n\n"
