"""One exchange with a caller: it is recorded, answered whatever goes wrong, and stopped if they hang up."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import anyio
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from dice_hf.serving.errors import Refusal, too_large
from dice_hf.serving.monitoring import Monitor, Record

Shaped = Callable[[Refusal], dict[str, Any]]


class Relay(Response):
    """Reads a body of up to `limit` bytes, and gives it to `work`, which calls `answer` or `stream`."""

    def __init__(
        self,
        route: str,
        work: Callable[["Relay", bytes], Awaitable[None]],
        error: Shaped,
        monitor: Monitor,
        limit: int,
    ) -> None:
        self.record, self._work, self._error = Record(route), work, error
        self._monitor, self._limit = monitor, limit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._asgi = scope, receive, send
        try:
            async with anyio.create_task_group() as tasks:

                async def watch() -> None:
                    while (await receive())["type"] != "http.disconnect":
                        pass
                    tasks.cancel_scope.cancel()

                try:
                    if (body := await self._body()) is not None:
                        tasks.start_soon(watch)
                        await self._work(self, body)
                except Exception as error:
                    refusal = self._refusal(error)
                    headers = {"retry-after": "1"} if refusal.status == 429 else None
                    await self.answer(JSONResponse(self._error(refusal), refusal.status, headers))
                tasks.cancel_scope.cancel()
        finally:
            self._monitor.finish(self.record)

    async def _body(self) -> bytes | None:
        (scope, receive, _), body = self._asgi, bytearray()
        announced = int(dict(scope["headers"]).get(b"content-length", 0))
        while max(announced, len(body)) <= self._limit:
            if (message := await receive())["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            if not message.get("more_body") and len(body) <= self._limit:
                return bytes(body)
        raise too_large(f"A request may have up to {self._limit} bytes.")

    def _refusal(self, error: Exception) -> Refusal:
        """An error's message may quote the user's text, so only its kind is recorded."""
        kind = type(error).__name__
        self.record.error = error.code if isinstance(error, Refusal) else kind
        failed = Refusal(500, "dice_failed", f"DICE failed on this request ({kind}).")
        return error if isinstance(error, Refusal) else failed

    async def answer(self, response: Response) -> None:
        self.record.status, response.headers["x-dice-request-id"] = response.status_code, self.record.id
        if isinstance(response, StreamingResponse):
            await response.stream_response(self._asgi[2])
        else:
            await response(*self._asgi)

    async def stream(
        self, events: AsyncIterator[bytes], headers: dict[str, str], written: Callable[[Any], bytes]
    ) -> None:
        """An error in a stream is its last event."""

        async def relayed() -> AsyncIterator[bytes]:
            self.record.error = "hung_up"
            try:
                async for event in events:
                    yield event
                self.record.error = None
            except Exception as error:
                yield written(self._error(self._refusal(error)))

        headers = headers | {"cache-control": "no-cache", "x-accel-buffering": "no"}
        await self.answer(StreamingResponse(relayed(), headers=headers))
