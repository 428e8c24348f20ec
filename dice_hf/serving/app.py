"""The ASGI application, which hides each request, sends it to the engine, and restores the reply."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio
import httpx2
from anyio.to_thread import run_sync
from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import HideDials
from dice_hf.serving import streams
from dice_hf.serving.batching import Batcher
from dice_hf.serving.cache import TagCache
from dice_hf.serving.errors import Refusal, anthropic_error, engine_failed, invalid, openai_error, unreadable
from dice_hf.serving.monitoring import Monitor
from dice_hf.serving.options import ServerOptions
from dice_hf.serving.relay import Relay
from dice_hf.serving.replies import ReplyWalk
from dice_hf.serving.requests import ApiRequest, Route, SharedFieldConflict, parse
from dice_hf.serving.routes import ROUTES, rerank
from dice_hf.serving.upstream import KEY_HEADERS, Upstream, returned_headers
from dice_hf.text.scripts import UnreadableTextError
from dice_hf.text.shapes import keep

PREFIXES = ("/v1", "", "/openai", "/openai/v1", "/openai/deployments/{deployment:path}")
"""Every route is served under each of these paths, which OpenAI's and Azure's clients use."""
READY_TIMEOUT = 5
PAGING = ("limit", "after", "before", "after_id", "before_id", "lifecycle", "lifecycle[]")
"""The query parameters that page through the list of models. No other query parameter is sent on."""


async def _pass_through(response: httpx2.Response) -> Response:
    return Response(await response.aread(), response.status_code, returned_headers(response))


class ProxyServer:
    """The handlers of the application's routes, and what they share."""

    def __init__(self, detector: DiceDetector, upstream: str, options: ServerOptions) -> None:
        detector.dials(**options.dials)  # A wrong dial must fail now, and not on the first request.
        self._detector, self._options = detector, options
        self._upstream = Upstream(upstream, options.timeout)
        self._batcher = Batcher(detector, options.max_waiting)
        self._cache, self._monitor = TagCache(options.cache_mb), Monitor()

    @asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        yield
        self._batcher.close()
        await self._upstream.close()

    async def health(self, _: HttpRequest) -> Response:
        return JSONResponse({"status": "ok", "waiting": self._monitor.waiting})

    async def ready(self, _: HttpRequest) -> Response:
        """Report whether the engine answers. One that only asks for a key counts as ready."""
        with suppress(Refusal), anyio.move_on_after(READY_TIMEOUT):
            async with self._upstream.ask("models", {}) as response:
                if response.is_success or response.status_code in (401, 403):
                    return JSONResponse({"status": "ready"})
        return JSONResponse({"status": "the engine does not answer"}, 503)

    async def metrics(self, _: HttpRequest) -> Response:
        text, kind = self._monitor.metrics()
        return Response(text, media_type=kind)

    def _relay(
        self,
        name: str,
        http: HttpRequest,
        work: Callable[[Relay, bytes], Awaitable[None]],
        route: Route | None = None,
    ) -> Relay:
        guessed = anthropic_error if "anthropic-version" in http.headers else openai_error
        error = route.error if route else guessed
        return Relay(name, work, error, self._monitor, self._options.max_bytes)

    async def no_route(self, http: HttpRequest, error: Exception) -> Response:
        async def work(relay: Relay, _: bytes) -> None:
            assert isinstance(error, HTTPException)
            served = ", ".join(f"/v1/{route.path}" for route in ROUTES)
            raise Refusal(
                error.status_code, "unknown_route", f"DICE serves GET /v1/models, and POST {served}."
            )

        return self._relay("unknown", http, work)

    async def models(self, http: HttpRequest) -> Response:
        async def work(relay: Relay, _: bytes) -> None:
            if wanted := http.path_params.get("model"):
                return await relay.answer(await self._find_model(wanted, http))
            query = [(name, value) for name, value in http.query_params.multi_items() if name in PAGING]
            async with self._upstream.ask("models", http.headers, query=query) as response:
                answer = await _pass_through(response)
            await relay.answer(answer)

        return self._relay("models", http, work)

    async def _find_model(self, wanted: str, http: HttpRequest) -> Response:
        """Look one model up in each page of the list, since most engines have no route for it."""
        cursor, seen = "after_id" if "anthropic-version" in http.headers else "after", list[str]()
        while len(seen) == len(set(seen)):  # An engine that ignores the cursor repeats its page.
            query = [(cursor, last) for last in seen[-1:]]
            async with self._upstream.ask("models", http.headers, query=query) as response:
                answer = await _pass_through(response)
            if not response.is_success:
                return answer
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

    async def post(self, route: Route, http: HttpRequest) -> Response:
        return self._relay(route.path, http, partial(self._post, route, http), route)

    async def _hide(self, request: ApiRequest, http: HttpRequest, **overrides: Any) -> dict[str, Any]:
        """Run the detector, and return the body to send. `overrides` replace the request's dials."""
        if self._options.allow_unreadable:
            overrides["allow_unreadable"] = True
        try:
            dials = self._detector.dials(**request.dials | overrides)
        except ValueError as error:
            raise invalid("dice", str(error)) from None
        memory = self._cache.memory([http.headers.get(name) for name in KEY_HEADERS], dials)
        try:
            hidden = await self._batcher.hide([prompt.pieces for prompt in request.prompts], dials, memory)
            return await run_sync(request.hidden_body, hidden)
        except UnreadableTextError as error:
            param = request.batch_field or request.prompts[0].params[error.piece]
            raise unreadable(param, f"text in {error.language}") from None
        except SharedFieldConflict:
            if dials.topics == "hide":
                raise
            # A query's name may be a topic beside one document, and a private person beside the next.
            return await self._hide(request, http, topics="hide")

    def _parse(self, route: Route, http: HttpRequest, raw: bytes) -> ApiRequest:
        body = parse(raw, self._options)
        if deployment := http.path_params.get("deployment"):
            body["model"] = deployment
        return ApiRequest(route, body, self._options)

    async def _post(self, route: Route, http: HttpRequest, relay: Relay, raw: bytes) -> None:
        if self._monitor.waiting_in_this_worker >= self._options.max_waiting:
            raise Refusal(429, "too_many_requests", "Too many requests are waiting for the detector.")
        with self._monitor.queued():
            request = await run_sync(self._parse, route, http, raw)
            body = await self._hide(request, http)
        relay.record.reached("hidden")
        relay.record.count(prompt.hidden for prompt in request.prompts if prompt.hidden)

        async with self._upstream.ask(route.path, http.headers, body) as response:
            relay.record.reached("answered")
            headers = returned_headers(response)
            is_stream = headers.get("content-type", "").startswith("text/event-stream")
            reply = ReplyWalk(request, is_complete=not is_stream)
            if not response.is_success or route.reply is keep:
                answer = await _pass_through(response)
            elif is_stream:
                await run_sync(lambda: reply.hidden)  # Build the restorers off the event loop.
                return await relay.stream(
                    streams.restored_events(response, reply), headers, partial(streams.encode_event, route)
                )
            else:
                (restored,) = await run_sync(streams.restore_json, reply, await response.aread())
                answer = Response(json.dumps(restored), response.status_code, headers, "application/json")
        await relay.answer(answer)


def create_app(
    detector: DiceDetector,
    upstream: str,
    *,
    dials: HideDials | None = None,
    allow_dials: Sequence[str] = (),
    allow_unreadable: bool = False,
    max_bytes: int = ServerOptions.max_bytes,
    max_depth: int = ServerOptions.max_depth,
    max_waiting: int = ServerOptions.max_waiting,
    timeout: float = ServerOptions.timeout,
    cache_mb: float = ServerOptions.cache_mb,
) -> Starlette:
    """Build the application that `dice-hf serve` runs, for an ASGI server of your own.

    It logs a line of JSON for each request to the logger `dice_hf.requests`, at level INFO.

    Args:
        detector: The detector that hides the requests.
        upstream: The engine's base URL, such as `http://localhost:8000/v1`.
        dials: The options of `DiceDetector.hide` for every request, such as `{"purpose": "decision"}`.
        allow_dials: The names of the dials that a request may set in its `dice` field.
        allow_unreadable: Send on a text that is not in English, instead of answering 400.
        max_bytes: The largest request. A larger one gets 413.
        max_depth: How deeply a request's JSON may be nested. A deeper one gets 400.
        max_waiting: How many requests may wait for the detector. Any overrides get 429.
        timeout: The seconds that the engine may stay silent before the caller gets 504.
        cache_mb: The size of the cache that saves reading a chat's earlier turns again. 0 turns it off.

    Returns:
        A Starlette application.

    Example:
        >>> detector = dice_hf.DiceDetector.from_pretrained(dice_hf.bundled("detector"))
        >>> app = create_app(detector, "http://localhost:8000/v1", dials={"purpose": "decision"})
        >>> uvicorn.run(app, port=8001)  # doctest: +SKIP
    """
    options = ServerOptions(
        dials=dials or {},
        allow_dials=allow_dials,
        allow_unreadable=allow_unreadable,
        max_bytes=max_bytes,
        max_depth=max_depth,
        max_waiting=max_waiting,
        timeout=timeout,
        cache_mb=cache_mb,
    )
    server = ProxyServer(detector, upstream, options)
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
