"""Handles one exchange with a caller: logs it, answers whatever goes wrong, and stops if they hang up."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import anyio
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from dice_hf.serving.errors import Refusal, too_large
from dice_hf.serving.monitoring import Monitor, RequestRecord

ErrorFormat = Callable[[Refusal], dict[str, Any]]


class Relay(Response):
    """An ASGI response that does a request's work, so that the work can be cancelled on a hang-up.

    It reads a body of up to `limit` bytes, and passes it to `work`, which must call `answer` or `stream`.
    """

    def __init__(
        self,
        route: str,
        work: Callable[["Relay", bytes], Awaitable[None]],
        error: ErrorFormat,
        monitor: Monitor,
        limit: int,
    ) -> None:
        self.record, self._work, self._error = RequestRecord(route), work, error
        self._monitor, self._limit = monitor, limit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._asgi = scope, receive, send
        try:
            async with anyio.create_task_group() as tasks:

                async def cancel_on_hang_up() -> None:
                    while (await receive())["type"] != "http.disconnect":
                        pass
                    tasks.cancel_scope.cancel()

                try:
                    if (body := await self._read_body()) is not None:
                        tasks.start_soon(cancel_on_hang_up)
                        await self._work(self, body)
                except Exception as error:
                    refusal = self._refusal(error)
                    headers = {"retry-after": "1"} if refusal.status == 429 else None
                    await self.answer(JSONResponse(self._error(refusal), refusal.status, headers))
                tasks.cancel_scope.cancel()
        finally:
            self._monitor.finish(self.record)

    async def _read_body(self) -> bytes | None:
        """Read the request's body, or return None if the caller hangs up first."""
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
        """Log an error's kind, and return what to tell the caller. Its message may quote their text."""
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
        self, events: AsyncIterator[bytes], headers: dict[str, str], encode_event: Callable[[Any], bytes]
    ) -> None:
        """Send a stream of events. If an error occurs, it is sent as the last event."""

        async def relayed() -> AsyncIterator[bytes]:
            self.record.error = "hung_up"
            try:
                async for event in events:
                    yield event
                self.record.error = None
            except Exception as error:
                yield encode_event(self._error(self._refusal(error)))

        headers = headers | {"cache-control": "no-cache", "x-accel-buffering": "no"}
        await self.answer(StreamingResponse(relayed(), headers=headers))
