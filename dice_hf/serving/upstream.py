"""Sends requests to the engine, which is the only host that the server connects to."""

import json
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import httpx2

from dice_hf.client.address import api_address
from dice_hf.serving.errors import Refusal, engine_failed

KEY_HEADERS = (
    "authorization",
    "api-key",
    "x-api-key",
    "openai-organization",
    "openai-project",
    "anthropic-workspace-id",
)
"""The headers that say who is calling."""
_CODEX = "x-openai-internal-codex-responses-lite"
"""This header says that the request has its tools among its input."""
_SENT_HEADERS = (*KEY_HEADERS, "x-request-id", "anthropic-version", "anthropic-beta", "openai-beta", _CODEX)
"""The only headers that are sent on to the engine."""
_RETURNED_HEADERS = (
    "content-type",
    "retry-after",
    "x-request-id",
    "request-id",
    "x-ratelimit-",
    "anthropic-ratelimit-",
    "x-should-retry",
    "www-authenticate",
)
"""A header of the engine's is returned to the caller only if it starts with one of these."""


@contextmanager
def connection_errors() -> Iterator[None]:
    """Turn a failure of the connection into an error for the caller."""
    try:
        yield
    except httpx2.TimeoutException:
        raise Refusal(504, "upstream_timeout", "The engine did not answer in time.") from None
    except httpx2.RequestError as error:
        raise engine_failed(f"The connection to the engine failed ({type(error).__name__}).") from None


def returned_headers(response: httpx2.Response) -> dict[str, str]:
    return {name: value for name, value in response.headers.items() if name.startswith(_RETURNED_HEADERS)}


class Upstream:
    """The connection to the engine."""

    def __init__(self, url: str, timeout: float) -> None:
        self._url = api_address(url, "upstream")
        self._timeout = httpx2.Timeout(timeout, connect=min(timeout, 10)).as_dict()
        # A bare transport keeps no cookies between callers, takes no proxy and follows no redirect.
        self._transport = httpx2.AsyncHTTPTransport(limits=httpx2.Limits(max_keepalive_connections=0))

    @asynccontextmanager
    async def ask(
        self, route: str, headers: Mapping[str, str], body: Any = None, query: Sequence[tuple[str, str]] = ()
    ) -> AsyncIterator[httpx2.Response]:
        """Send a request. Leaving the block closes the connection, which tells the engine to stop."""
        url = self._url.copy_with(path=f"{self._url.path.rstrip('/') or '/v1'}/{route}")
        sent = [(name.encode(), headers[name].encode("latin-1")) for name in _SENT_HEADERS if name in headers]
        if body is not None:
            sent.append((b"content-type", b"application/json"))
        request = httpx2.Request(
            "GET" if body is None else "POST",
            url.copy_merge_params(list(query)) if query else url,
            headers=sent,
            content=None if body is None else json.dumps(body, ensure_ascii=False).encode(),
            extensions={"timeout": self._timeout},
        )
        with connection_errors():
            response = await self._transport.handle_async_request(request)
            response.request = request
            try:
                # The caller would follow a redirect, and take its unhidden text there.
                if 300 <= response.status_code < 400:
                    raise engine_failed("The engine redirects. Check the upstream's address.")
                yield response
            finally:
                await response.aclose()

    async def close(self) -> None:
        await self._transport.aclose()
