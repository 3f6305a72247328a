"""What can go wrong between two APIs, and how each API words an error."""

import re
from typing import Any

import msgspec

from turnout.domain.errors import Refused
from turnout.domain.events import Usage
from turnout_gateway.dialects.credentials import Credentials

Json = dict[str, Any]

_MAX_QUOTED_BYTES = 64 << 10
_ABOUT_THE_REQUEST = re.compile("invalid|unsupported|image|policy|bad_?request|validation", re.IGNORECASE)
_OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ANTHROPIC_TYPES = {
    **_OPENAI_TYPES,
    402: "billing_error",
    404: "not_found_error",
    413: "request_too_large",
    504: "timeout_error",
    529: "overloaded_error",
}
_STATUS_OF_TYPE = {kind: status for status, kind in _ANTHROPIC_TYPES.items()} | {
    "context_length_exceeded": 400,
    "rate_limit_exceeded": 429,
    "insufficient_quota": 429,
}


class Untranslatable(Exception):
    """The request holds something that the model's API has no words for. The message says what."""


class UpstreamError(Refused):
    """A provider's failure. Its message may quote the prompt: show it to the caller, and log only `code`."""

    original: Json | None = None
    """The provider's own body without the key, when it is already in the caller's dialect."""
    usage: Usage | None = None
    """What the provider charges for the call all the same."""


class Reported(Exception):
    """An error inside a 200 answer, in the provider's own words, which may still hold its key."""

    def __init__(self, body: Json) -> None:
        self.body = body


class BadAnswer(UpstreamError):
    """The provider's bytes are no answer in its dialect."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"The model's answer is broken: {problem}.", code="bad_upstream_answer", status=502)


def error_body(dialect: str, error: Refused) -> bytes:
    """The JSON body with which `dialect`'s API reports `error`."""
    return msgspec.json.encode(error_json(dialect, error))


def error_json(dialect: str, error: Refused) -> Json:
    if isinstance(error, UpstreamError) and error.original is not None:
        return {"type": "error", **error.original} if dialect == "messages" else error.original
    kinds, ours = (
        (_ANTHROPIC_TYPES, "api_error") if dialect == "messages" else (_OPENAI_TYPES, "server_error")
    )
    kind = kinds.get(error.status, "invalid_request_error" if error.status < 500 else ours)
    detail = {"message": str(error), "type": kind, "param": error.field, "code": error.code}
    return {"type": "error", "error": detail} if dialect == "messages" else {"error": detail}


def read_error(status: int | None, raw: bytes, *, credentials: Credentials, keep_body: bool) -> UpstreamError:
    """A provider's error body, in any dialect or none, without the call's credentials.

    `status` is None for an error inside a 200 answer, where the error's code or type has to stand in for it.
    """
    body = _decoded(raw, credentials)
    detail = body["error"] if isinstance(body.get("error"), dict) else body
    texts = {key: value for key, value in detail.items() if isinstance(value, str) and value}
    status = status or _status_of(detail.get("code")) or _status_of(detail.get("type")) or 502
    if status == 401:
        # Providers quote parts of the key here, in forms that no search can be sure to find.
        message = "The model's provider did not accept Turnout's key for it."
        return UpstreamError(message, code="upstream_authentication", status=status)
    quoted = next(filter(None, map(detail.get, ("message", "Message", "error", "detail"))), "")
    code = texts.get("code") or texts.get("type", "")
    error = UpstreamError(
        (quoted if isinstance(quoted, str) else msgspec.json.encode(quoted).decode())
        or f"The model's provider failed with status {status}.",
        code=code if re.fullmatch(r"\w{1,64}", code) else "upstream_error",
        status=status,
        field=texts.get("param"),
    )
    if keep_body and detail is not body and "message" in texts:
        error.original = body
    return error


def _status_of(code: object) -> int | None:
    """Some providers give the status itself as the code."""
    text = str(code)
    if re.fullmatch(r"[45]\d\d", text):
        return int(text)
    return _STATUS_OF_TYPE.get(text) or (400 if _ABOUT_THE_REQUEST.search(text) else None)


def _decoded(raw: bytes, credentials: Credentials) -> Json:
    try:
        body = credentials.out_of_error(msgspec.json.decode(raw[:_MAX_QUOTED_BYTES]))
    except (ValueError, RecursionError):
        return {}
    if isinstance(body, list) and body:  # Google wraps its error in a list
        body = body[0]
    return body if isinstance(body, dict) else {}
