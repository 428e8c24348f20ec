"""A client for an OpenAI-compatible chat endpoint."""

import time
from collections.abc import Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urlsplit

import requests

Messages = Sequence[Mapping[str, str]]

MAX_WAIT = 300
"""Seconds. A server that asks for more ends the run, which can be resumed."""

_TRANSIENT = {408, 409, 429, 500, 502, 503, 504, 529}


def _retry_after(response: requests.Response) -> float | None:
    value = response.headers.get("Retry-After", "").strip()
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    date = parsedate_tz(value)
    return max(mktime_tz(date) - time.time(), 0) if date else None


class Refused(ConnectionError):
    """The server will not take the request as it is written."""


class Endpoint:
    """`url` is the API's root, such as `http://localhost:8000/v1`.

    `parameters` are added to each request's body; a value of None removes a default.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        retries: int = 5,
        timeout: float = 120,
        workers: int = 1,
    ) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise ValueError(
                "the endpoint must look like http://localhost:8000/v1, without a user or password"
            )
        if retries < 0 or workers < 1 or not timeout > 0:
            raise ValueError("retries must be at least 0, workers at least 1, and timeout positive")
        self._key = (api_key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ValueError("the API key holds a line break or another character that no key has")
        path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self.url = parts._replace(path=path).geturl()
        self._host = parts.netloc
        self._not_before = 0.0
        self.model, self.retries, self.timeout, self.workers = model, retries, timeout, workers
        self._parameters = dict(parameters or {})
        self.body = self._body()

    def _body(self, **defaults: Any) -> dict[str, Any]:
        usual = {"model": self.model, "temperature": 0, "max_tokens": 128, "stream": False}
        return {name: v for name, v in (usual | defaults | self._parameters).items() if v is not None}

    def _redact(self, text: str) -> str:
        # Local servers take a placeholder such as "none", which is no secret and may be an ordinary word.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _refusal(self, response: requests.Response) -> str:
        return f"{response.status_code} {self._redact(response.text)[:200]!r}"

    def _post(self, body: Mapping[str, Any]) -> requests.Response:
        """The first reply that is not worth retrying. A wait holds back every worker."""
        for attempt in range(self.retries + 1):
            if (remaining := self._not_before - time.monotonic()) > 0:
                time.sleep(remaining)
            wait = None
            try:
                response = requests.post(
                    self.url,
                    json=body,
                    auth=self._authorise,
                    timeout=self.timeout,
                    allow_redirects=False,
                )
            except requests.RequestException as error:
                cause = type(error).__name__
            else:
                if response.status_code not in _TRANSIENT:
                    return response
                cause, wait = self._refusal(response), _retry_after(response)
            if wait is not None and wait > MAX_WAIT:
                raise ConnectionError(
                    f"{self._host} asks for a wait of {wait:.0f} s; run again later to resume"
                )
            wait = min(2**attempt, 60) if wait is None else wait
            self._not_before = max(self._not_before, time.monotonic() + wait)
        raise ConnectionError(
            f"{self._host} failed {self.retries + 1} times, last with {cause}; run again to resume"
        )

    def choice(self, messages: Messages, **defaults: Any) -> dict[str, Any] | None:
        """The first choice, or None if the body is no chat completion. `parameters` override `defaults`."""
        response = self._post((self._body(**defaults) if defaults else self.body) | {"messages": messages})
        if response.status_code == 400 and "content_filter" in response.text:
            return {"message": {}, "finish_reason": "content_filter"}
        if response.status_code != 200:
            hint = (
                "API key" if response.status_code in (401, 403) else "address, the model and its parameters"
            )
            kind = Refused if response.status_code in (400, 422) else ConnectionError
            raise kind(f"{self._host} answered {self._refusal(response)}; check the {hint}")
        try:
            choice = response.json()["choices"][0]
            return choice if isinstance(choice["message"], dict) else None
        except (ValueError, LookupError, TypeError):
            return None

    def complete(self, messages: Messages) -> str | None:
        """The model's reply: empty if it was cut off or declined, None if the body is no chat completion."""
        if (choice := self.choice(messages)) is None:
            return None
        content = choice["message"].get("content")
        whole = isinstance(content, str) and choice.get("finish_reason") not in ("length", "content_filter")
        return self._redact(content) if whole else ""
