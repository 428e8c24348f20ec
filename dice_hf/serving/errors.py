"""The errors that the server returns itself, written in the format of each protocol."""

from typing import Any

_ANTHROPIC_TYPES = {404: "not_found_error", 413: "request_too_large", 504: "timeout_error"}


class Refusal(Exception):
    """An error to return to the caller. Its message may quote the request, so only its `code` is logged."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def kind(self, server_error: str) -> str:
        """Return the error's type. The protocols differ in what they call an error on the server's side."""
        if self.status >= 500:
            return server_error
        return "rate_limit_error" if self.status == 429 else "invalid_request_error"


def openai_error(refusal: Refusal) -> dict[str, Any]:
    kind = refusal.kind("server_error")
    return {"error": {"message": str(refusal), "type": kind, "param": refusal.param, "code": refusal.code}}


def anthropic_error(refusal: Refusal) -> dict[str, Any]:
    kind = _ANTHROPIC_TYPES.get(refusal.status) or refusal.kind("api_error")
    return {"type": "error", "error": {"type": kind, "message": str(refusal)}}


def invalid(param: str | None, message: str) -> Refusal:
    return Refusal(400, "invalid_request", message, param)


def unreadable(param: str | None, what: str, advice: str = "") -> Refusal:
    message = f"DICE cannot read {what}, so nothing was sent on. {advice}"
    return Refusal(400, "unreadable_input", message.strip(), param)


def too_large(message: str, param: str | None = None) -> Refusal:
    return Refusal(413, "request_too_large", message, param)


def engine_failed(message: str) -> Refusal:
    return Refusal(502, "upstream_failed", message)
