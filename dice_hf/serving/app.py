"""The routes: hide a request, ask the engine, and restore its reply."""

import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio
import httpx2
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.requests import Request as Call
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from dice_hf.detector.detector import DiceDetector
from dice_hf.serving.batching import Batcher
from dice_hf.serving.errors import Refusal, invalid, unreadable
from dice_hf.serving.options import Options
from dice_hf.serving.replies import Reply
from dice_hf.serving.requests import Request
from dice_hf.serving.upstream import Upstream, explained, returned
from dice_hf.text.scripts import UnreadableTextError

log = logging.getLogger(__name__)
Answer = Callable[[Response], Awaitable[None]]


def _refusal(error: Exception) -> Refusal:
    """An error's message may quote the user's text, so only its kind is logged."""
    if not isinstance(error, Refusal):
        log.error("A request failed with %s.", type(error).__name__)
        return Refusal(500, "dice_failed", f"DICE failed on this request ({type(error).__name__}).")
    if error.status >= 500:
        log.error("A request failed: %s.", error.code)
    return error


def _restored(reply: Reply, data: str | bytes, whole: bool = False) -> dict[str, Any]:
    try:
        return reply.restore(json.loads(data), whole)
    except (ValueError, TypeError, AttributeError, LookupError):
        raise Refusal(502, "upstream_failed", "The engine's reply is not in OpenAI's format.") from None


async def _events(response: httpx2.Response, reply: Reply) -> AsyncIterator[str]:
    """An error in a stream is its last event. What is held back is then lost: it may be half a stand-in."""
    try:
        ended = False
        with explained():
            async for event in httpx2.EventSource(response, max_event_size=None):
                if ended := event.data == "[DONE]":
                    break
                if event.data:
                    yield f"data: {json.dumps(chunk := _restored(reply, event.data))}\n\n"
                    if chunk.get("error"):
                        return
        if not (ended or reply.finished):
            raise Refusal(502, "upstream_failed", "The engine's stream ended before its reply did.")
        if rest := reply.rest():
            yield f"data: {json.dumps(rest)}\n\n"
        yield "data: [DONE]\n\n"
    except Exception as error:
        yield f"data: {json.dumps(_refusal(error).body)}\n\n"


async def _as_it_is(response: httpx2.Response) -> Response:
    return Response(await response.aread(), response.status_code, returned(response))


class _Relay(Response):
    """Does a request's work for as long as its caller listens."""

    def __init__(self, work: Callable[[Answer], Awaitable[None]]) -> None:
        self._work = work

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def answer(response: Response) -> None:
            if isinstance(response, StreamingResponse):
                await response.stream_response(send)
            else:
                await response(scope, receive, send)

        async with anyio.create_task_group() as tasks:

            async def watch() -> None:
                while (await receive())["type"] != "http.disconnect":
                    pass
                tasks.cancel_scope.cancel()

            tasks.start_soon(watch)
            try:
                await self._work(answer)
            except Exception as error:
                await answer(_refusal(error).response)
            tasks.cancel_scope.cancel()


class Server:
    def __init__(self, detector: DiceDetector, upstream: str, options: Options) -> None:
        self._detector, self._options = detector, options
        self._upstream, self._batcher = Upstream(upstream, options.timeout), Batcher(detector)
        detector.dials(**options.dials)

    @asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        yield
        self._batcher.close()
        await self._upstream.close()

    async def health(self, _: Call) -> Response:
        return JSONResponse({"status": "ok", "waiting": self._batcher.waiting})

    async def models(self, call: Call) -> Response:
        async def work(answer: Answer) -> None:
            async with self._upstream.ask("models", call.headers) as response:
                whole = await _as_it_is(response)
            await answer(whole)

        return _Relay(work)

    async def complete(self, route: str, call: Call) -> Response:
        limit, raw = self._options.max_bytes, bytearray()
        too_large = Refusal(413, "request_too_large", f"A request may have up to {limit} bytes.")
        if int(call.headers.get("content-length", 0)) > limit:
            return too_large.response
        try:
            async for piece in call.stream():
                raw += piece
                if len(raw) > limit:
                    return too_large.response
        except ClientDisconnect:
            return Response(status_code=400)
        return _Relay(partial(self._complete, route, call, bytes(raw)))

    async def _hidden(self, request: Request) -> dict[str, Any]:
        allowed = self._options.allow_unreadable
        try:
            dials = self._detector.dials(**request.dials | ({"allow_unreadable": True} if allowed else {}))
        except ValueError as error:
            raise invalid("dice", str(error)) from None
        rows = [prompt.texts.ordered for prompt in request.prompts]
        try:
            hidden = await self._batcher.hide([[text.piece for text in row] for row in rows], dials)
        except UnreadableTextError as error:
            param = rows[0][error.piece].param if len(rows) == 1 else "prompt"
            raise unreadable(param, f"text in {error.language}") from None
        return request.hidden_body(hidden)

    async def _complete(self, route: str, call: Call, raw: bytes, answer: Answer) -> None:
        if self._batcher.waiting >= self._options.max_waiting:
            raise Refusal(429, "too_many_requests", "Too many requests are waiting for the detector.")
        request = Request(raw, route != "completions", self._options)
        async with self._upstream.ask(route, call.headers, await self._hidden(request)) as response:
            headers, reply = returned(response), Reply(request)
            if not response.is_success:
                whole = await _as_it_is(response)
            elif headers.get("content-type", "").startswith("text/event-stream"):
                headers |= {"cache-control": "no-cache", "x-accel-buffering": "no"}
                return await answer(StreamingResponse(_events(response, reply), headers=headers))
            else:
                body = await anyio.to_thread.run_sync(_restored, reply, await response.aread(), True)
                whole = Response(json.dumps(body), response.status_code, headers, "application/json")
        await answer(whole)


async def _no_route(_: Call, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = "DICE serves POST /v1/chat/completions, POST /v1/completions, GET /v1/models and GET /health."
    return Refusal(error.status_code, "unknown_route", message).response


def create_app(detector: DiceDetector, upstream: str, **options: Any) -> Starlette:
    """An ASGI application. `upstream` is the engine's base URL, and `options` are the fields of `Options`."""
    server = Server(detector, upstream, Options(**options))
    routes = [Route("/health", server.health)]
    for prefix in ("/v1", ""):
        routes.append(Route(f"{prefix}/models", server.models))
        for route in ("chat/completions", "completions"):
            routes.append(Route(f"{prefix}/{route}", partial(server.complete, route), methods=["POST"]))
    return Starlette(routes=routes, exception_handlers={HTTPException: _no_route}, lifespan=server.lifespan)
