"""A client for an OpenAI-compatible chat endpoint."""

import re
import time
from collections.abc import Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import httpx2

from dice_hf.client.address import api_address
from dice_hf.utils.extras import needs_extra

if TYPE_CHECKING:
    from tenacity import RetryCallState

Messages = Sequence[Mapping[str, str]]

MAX_WAIT = 300
"""The longest wait between attempts, in seconds. If a server asks for more, the run ends and can resume."""

_ASKS_FOR_NEW_LIMIT = re.compile(r"(?i)use \W{0,2}max_completion_tokens")
_CONTENT_FILTERED = re.compile("content_filter|content_policy_violation|invalid_prompt")


# Loading the certificates takes longer than a local server takes to answer.
_tls_context = cache(httpx2.create_ssl_context)


def _is_transient(status: int) -> bool:
    """Whether a status is worth retrying. That includes gateways' own, such as Cloudflare's 520 to 530."""
    return status in (408, 409, 429) or (status >= 500 and status not in (501, 505))


def _retry_after(response: httpx2.Response) -> float | None:
    """Return the seconds that the server asks us to wait, if it says."""
    for header, per_second in (("Retry-After-Ms", 1000), ("Retry-After", 1)):
        value = response.headers.get(header, "").strip()
        if value.replace(".", "", 1).isdecimal():
            return float(value) / per_second
    date = parsedate_tz(value)
    return max(mktime_tz(date) - time.time(), 0) if date else None


def _message_text(content: object) -> str | None:
    """Return a message's text. If it is a list of parts, the model's reasoning is left out."""
    if isinstance(content, list):
        parts = (
            p.get("text") if isinstance(p, dict) and p.get("type", "text") == "text" else p for p in content
        )
        return "".join(part for part in parts if isinstance(part, str))
    return content if isinstance(content, str) else None


class RequestRefused(ConnectionError):
    """The server will not take the request as it is written."""


class Endpoint:
    """A client for a chat model behind an OpenAI-compatible API. It retries requests that fail in passing.

    Args:
        url: The API's root, such as `http://localhost:8000/v1`.
        model: The model's name at that API.
        api_key: The key to send, if the API needs one. It is removed from replies and error messages.
        parameters: Fields to add to each request's body. A value of None removes a default field.
        retries: How often to repeat a request after a timeout, a rate limit or a server error.
        timeout: The seconds to wait for each reply.
        workers: How many requests `audit` and `synthesize` may send at a time.

    Example:
        >>> endpoint = Endpoint("http://localhost:8000/v1", "my-model", parameters={"max_tokens": 20})
        >>> reply = endpoint.complete([{"role": "user", "content": "Say hello."}])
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
        api_address(url, "endpoint")
        parts = urlsplit(url)
        if retries < 0 or workers < 1 or not timeout > 0:
            raise ValueError("retries must be at least 0, workers at least 1, and timeout positive")
        self._key = (api_key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ValueError("the API key holds a line break or another character that no key has")
        path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self.url = parts._replace(path=path).geturl()
        self._host = parts.netloc
        self.model, self.retries, self.timeout, self.workers = model, retries, timeout, workers
        self._parameters = dict(parameters or {})
        self.body = self._body()
        # `body` identifies a request in a journal, so it must not change when this does.
        self._uses_new_limit = "max_completion_tokens" in self.body

    def _body(self, **defaults: Any) -> dict[str, Any]:
        usual = {"model": self.model, "temperature": 0, "max_tokens": 128, "stream": False}
        return {name: v for name, v in (usual | defaults | self._parameters).items() if v is not None}

    def _redact(self, text: str) -> str:
        # Local servers take a placeholder such as "none", which is no secret and may be an ordinary word.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    def _describe(self, response: httpx2.Response) -> str:
        return f"{response.status_code} {self._redact(response.text)[:200]!r}"

    def _wait(self, attempt: "RetryCallState") -> float:
        """Return the seconds until the next attempt: what the server asks for, or else double each time."""
        outcome = attempt.outcome
        asked = _retry_after(outcome.result()) if outcome and not outcome.failed else None
        if asked is not None and asked > MAX_WAIT:
            raise ConnectionError(f"{self._host} asks for a wait of {asked:.0f} s; run again later to resume")
        return min(2 ** (attempt.attempt_number - 1), 60) if asked is None else asked

    def _post(self, body: Mapping[str, Any]) -> httpx2.Response:
        """Send a request, with retries, and return the first response that is not worth retrying."""
        with needs_extra("eval"):
            import tenacity

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(httpx2.RequestError)
            | tenacity.retry_if_result(lambda response: _is_transient(response.status_code)),
            stop=tenacity.stop_after_attempt(self.retries + 1),
            wait=self._wait,
            sleep=time.sleep,
        )
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else None
        try:
            return retrying(
                httpx2.post, self.url, json=body, headers=headers, timeout=self.timeout, verify=_tls_context()
            )
        except tenacity.RetryError as error:
            last = error.last_attempt
            cause = type(last.exception()).__name__ if last.failed else self._describe(last.result())
        raise ConnectionError(
            f"{self._host} failed {self.retries + 1} times, last with {cause}; run again to resume"
        )

    def _send(self, body: dict[str, Any]) -> httpx2.Response:
        """Send a request. If the server rejects `max_tokens`, switch to `max_completion_tokens`."""
        if "max_tokens" not in body:
            return self._post(body)
        if not self._uses_new_limit:
            response = self._post(body)
            if response.status_code != 400 or not _ASKS_FOR_NEW_LIMIT.search(response.text):
                return response
            self._uses_new_limit = True
        rest = {name: value for name, value in body.items() if name != "max_tokens"}
        return self._post({"max_completion_tokens": body["max_tokens"]} | rest)

    def choice(self, messages: Messages, **defaults: Any) -> dict[str, Any] | None:
        """Return the reply's first choice, or None if the reply is not a chat completion.

        `defaults` are fields of the request's body, which the endpoint's `parameters` override.
        """
        response = self._send((self._body(**defaults) if defaults else self.body) | {"messages": messages})
        if response.status_code == 400 and _CONTENT_FILTERED.search(response.text):
            return {"message": {}, "finish_reason": "content_filter"}
        if response.status_code != 200:
            hint = (
                "API key" if response.status_code in (401, 403) else "address, the model and its parameters"
            )
            kind = RequestRefused if response.status_code in (400, 403, 413, 422) else ConnectionError
            raise kind(f"{self._host} answered {self._describe(response)}; check the {hint}")
        try:
            choice = response.json()["choices"][0]
            choice["message"]["content"] = _message_text(choice["message"].get("content"))
            return choice
        except (ValueError, LookupError, TypeError, AttributeError):
            return None

    def complete(self, messages: Messages) -> str | None:
        """Return the model's text: "" if it was cut off or declined, or None if the reply is malformed."""
        try:
            choice = self.choice(messages)
        except RequestRefused:
            # If the same request passes with a harmless question, the fault lies with this question alone.
            if self.choice([*messages[:-1], {"role": "user", "content": "Hello"}]) is None:
                raise
            return ""
        if choice is None:
            return None
        content = choice["message"].get("content")
        is_complete = isinstance(content, str) and choice.get("finish_reason") not in (
            "length",
            "content_filter",
        )
        return self._redact(content) if is_complete else ""
