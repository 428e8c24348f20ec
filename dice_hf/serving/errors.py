"""What the server answers in the engine's place."""

from typing import Any

from starlette.responses import JSONResponse


class Refusal(Exception):
    """The message goes to the caller alone, and is never logged."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    @property
    def body(self) -> dict[str, Any]:
        kind = "rate_limit_error" if self.status == 429 else "invalid_request_error"
        kind = "server_error" if self.status >= 500 else kind
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    @property
    def response(self) -> JSONResponse:
        return JSONResponse(self.body, self.status, {"retry-after": "1"} if self.status == 429 else None)


def invalid(param: str | None, message: str) -> Refusal:
    return Refusal(400, "invalid_request", message, param)


def unreadable(param: str, what: str) -> Refusal:
    return Refusal(400, "unreadable_input", f"DICE cannot read {what}, so nothing was sent on.", param)
