"""The application: hide a request, ask the engine, and restore its reply."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio
import httpx2
from anyio.to_thread import run_sync
from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request as Call
from starlette.responses import JSONResponse, Response

from dice_hf.detector.detector import DiceDetector
from dice_hf.serving import streams
from dice_hf.serving.batching import Batcher
from dice_hf.serving.cache import Cache
from dice_hf.serving.errors import Refusal, anthropic_error, engine_failed, invalid, openai_error, unreadable
from dice_hf.serving.monitoring import Monitor
from dice_hf.serving.options import Options
from dice_hf.serving.relay import Relay
from dice_hf.serving.replies import Reply
from dice_hf.serving.requests import Disagreement, Request, Route, parse
from dice_hf.serving.routes import ROUTES, rerank
from dice_hf.serving.upstream import KEYS, Upstream, returned
from dice_hf.text.scripts import UnreadableTextError
from dice_hf.text.shapes import keep

PREFIXES = ("/v1", "", "/openai", "/openai/v1", "/openai/deployments/{deployment:path}")
"""OpenAI's, and those of Azure's client."""
READY_WITHIN = 5
PAGING = ("limit", "after", "before", "after_id", "before_id", "lifecycle", "lifecycle[]")
"""The parameters of a list of models. No other query is sent on."""


async def _as_it_is(response: httpx2.Response) -> Response:
    return Response(await response.aread(), response.status_code, returned(response))


class Server:
    def __init__(self, detector: DiceDetector, upstream: str, options: Options) -> None:
        detector.dials(**options.dials)
        self._detector, self._options = detector, options
        self._upstream, self._batcher = (
            Upstream(upstream, options.timeout),
            Batcher(detector, options.max_waiting),
        )
        self._cache, self._monitor = Cache(options.cache_mb), Monitor()

    @asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        yield
        self._batcher.close()
        await self._upstream.close()

    async def health(self, _: Call) -> Response:
        return JSONResponse({"status": "ok", "waiting": self._monitor.waiting})

    async def ready(self, _: Call) -> Response:
        """An engine that asks for a key is up."""
        with suppress(Refusal), anyio.move_on_after(READY_WITHIN):
            async with self._upstream.ask("models", {}) as response:
                if response.is_success or response.status_code in (401, 403):
                    return JSONResponse({"status": "ready"})
        return JSONResponse({"status": "the engine does not answer"}, 503)

    async def metrics(self, _: Call) -> Response:
        text, kind = self._monitor.metrics()
        return Response(text, media_type=kind)

    def _relay(
        self,
        name: str,
        call: Call,
        work: Callable[[Relay, bytes], Awaitable[None]],
        route: Route | None = None,
    ) -> Relay:
        error = (
            route.error if route else anthropic_error if "anthropic-version" in call.headers else openai_error
        )
        return Relay(name, work, error, self._monitor, self._options.max_bytes)

    async def no_route(self, call: Call, error: Exception) -> Response:
        async def work(relay: Relay, _: bytes) -> None:
            assert isinstance(error, HTTPException)
            served = ", ".join(f"/v1/{route.path}" for route in ROUTES)
            raise Refusal(
                error.status_code, "unknown_route", f"DICE serves GET /v1/models, and POST {served}."
            )

        return self._relay("unknown", call, work)

    async def models(self, call: Call) -> Response:
        async def work(relay: Relay, _: bytes) -> None:
            if wanted := call.path_params.get("model"):
                return await relay.answer(await self._model(wanted, call))
            query = [(name, value) for name, value in call.query_params.multi_items() if name in PAGING]
            async with self._upstream.ask("models", call.headers, query=query) as response:
                whole = await _as_it_is(response)
            await relay.answer(whole)

        return self._relay("models", call, work)

    async def _model(self, wanted: str, call: Call) -> Response:
        """Look one model up in each page of the list, since most engines have no route for it."""
        cursor, seen = "after_id" if "anthropic-version" in call.headers else "after", list[str]()
        while len(seen) == len(set(seen)):  # An engine that ignores the cursor repeats its page.
            query = [(cursor, last) for last in seen[-1:]]
            async with self._upstream.ask("models", call.headers, query=query) as response:
                whole = await _as_it_is(response)
            if not response.is_success:
                return whole
            try:
                models = {str(model["id"]): model for model in response.json()["data"]}
            except (ValueError, TypeError, LookupError):
                raise engine_failed("The engine's list of models is not in OpenAI's format.") from None
            if wanted in models:
                return JSONResponse(models[wanted])
            if not (models and response.json().get("has_more")):
                break
            seen.append(list(models)[-1])
        raise Refusal(404, "model_not_found", "The engine lists no such model.", "model")

    async def post(self, route: Route, call: Call) -> Response:
        return self._relay(route.path, call, partial(self._post, route, call), route)

    async def _hidden(self, request: Request, call: Call, **more: Any) -> dict[str, Any]:
        more |= {"allow_unreadable": True} if self._options.allow_unreadable else {}
        try:
            dials = self._detector.dials(**request.dials | more)
        except ValueError as error:
            raise invalid("dice", str(error)) from None
        memory = self._cache.memory([call.headers.get(name) for name in KEYS], dials)
        try:
            hidden = await self._batcher.hide([prompt.pieces for prompt in request.prompts], dials, memory)
            return await run_sync(request.hidden_body, hidden)
        except UnreadableTextError as error:
            param = request.each or request.prompts[0].params[error.piece]
            raise unreadable(param, f"text in {error.language}") from None
        except Disagreement:
            if dials.topics == "hide":
                raise
            # A query's name may be a topic beside one document, and a private person beside the next.
            return await self._hidden(request, call, topics="hide")

    def _request(self, route: Route, call: Call, raw: bytes) -> Request:
        body = parse(raw, self._options)
        if deployment := call.path_params.get("deployment"):
            body["model"] = deployment
        return Request(route, body, self._options)

    async def _post(self, route: Route, call: Call, relay: Relay, raw: bytes) -> None:
        if self._monitor.waiting_here >= self._options.max_waiting:
            raise Refusal(429, "too_many_requests", "Too many requests are waiting for the detector.")
        with self._monitor.queued():
            request = await run_sync(self._request, route, call, raw)
            body = await self._hidden(request, call)
        relay.record.reached("hidden")
        relay.record.count(prompt.hidden for prompt in request.prompts if prompt.hidden)

        async with self._upstream.ask(route.path, call.headers, body) as response:
            relay.record.reached("answered")
            headers = returned(response)
            is_stream = headers.get("content-type", "").startswith("text/event-stream")
            reply = Reply(request, whole=not is_stream)
            if not response.is_success or route.reply is keep:
                whole = await _as_it_is(response)
            elif is_stream:
                await run_sync(lambda: reply.hidden)
                return await relay.stream(
                    streams.events(response, reply), headers, partial(streams.written, route)
                )
            else:
                (restored,) = await run_sync(streams.restored, reply, await response.aread())
                whole = Response(json.dumps(restored), response.status_code, headers, "application/json")
        await relay.answer(whole)


def create_app(detector: DiceDetector, upstream: str, **options: Any) -> Starlette:
    """An ASGI application. `upstream` is the engine's base URL, and `options` are the fields of `Options`."""
    server = Server(detector, upstream, Options(**options))
    routes = [routing.Route(f"/{name}", getattr(server, name)) for name in ("health", "ready", "metrics")]
    for prefix in PREFIXES:
        routes += [routing.Route(f"{prefix}/models{rest}", server.models) for rest in ("", "/{model:path}")]
        routes += [
            routing.Route(f"{prefix}/{route.path}", partial(server.post, route), methods=["POST"])
            for route in ROUTES
        ]
    routes.append(routing.Route("/v2/rerank", partial(server.post, rerank.ROUTE), methods=["POST"]))
    return Starlette(
        routes=routes, exception_handlers={HTTPException: server.no_route}, lifespan=server.lifespan
    )
