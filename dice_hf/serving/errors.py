"""What the server answers in the engine's place, in each protocol's shape."""

from typing import Any

_ANTHROPIC_TYPES = {404: "not_found_error", 413: "request_too_large", 504: "timeout_error"}


class Refusal(Exception):
    """The message goes to the caller alone, and is never logged."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def kind(self, on_the_server: str) -> str:
        if self.status >= 500:
            return on_the_server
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
