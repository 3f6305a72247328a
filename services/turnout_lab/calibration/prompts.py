"""Reads the file of prompts: JSON Lines of `{prompt, intent?, reference?}`, or of whole chat requests."""

import hashlib
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from turnout.domain.errors import ConfigError, Refused
from turnout_gateway.dialects.request import ChatRequest

MAX_PROMPTS = 100_000
MAX_FILE_BYTES = 256 << 20
_OWN_FIELDS = ("id", "prompt", "intent", "reference")
_OF_A_REQUEST = ("system", "tools", "response_format", "temperature", "max_tokens", "max_completion_tokens")
_NOT_SENT = ("model", "stream", "stream_options", "n")


@dataclass(frozen=True)
class Case:
    place: str
    """The file and the line, for a message."""
    id: str
    key: str
    """A hash of the request: the same wherever in the file it stands."""
    request: ChatRequest
    intent: str | None
    references: tuple[str, ...]


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:24]


def read_cases(path: Path) -> list[Case]:
    """Each distinct request once. Raises `ConfigError` at the first line that is wrong."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MB; take a sample")
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not readable as text; save it as UTF-8") from None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    cases: dict[str, Case] = {}
    ids: set[str] = set()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        case = _case(f"{path}, line {number}", line.strip())
        first = cases.setdefault(case.key, case)
        if first.references != case.references:
            raise ConfigError(f"{case.place}: the same prompt has another reference at {first.place}")
        if first is case and case.id in ids:
            raise ConfigError(f"{case.place}: id: an earlier prompt has the same id")
        ids.add(case.id)
        if len(cases) > MAX_PROMPTS:
            raise ConfigError(f"{path}: more than {MAX_PROMPTS:,} prompts; take a sample")
    if not cases:
        raise ConfigError(f'{path}: no prompts; write one a line, as {{"prompt": "..."}}')
    return list(cases.values())


def sampled(cases: list[Case], size: int | None) -> list[Case]:
    """Drawn by hash, so a larger sample holds every smaller one and reuses its answers."""
    drawn = set(sorted(case.key for case in cases)[:size])
    return [case for case in cases if case.key in drawn]


def _case(place: str, line: str) -> Case:
    try:
        row = msgspec.json.decode(line, type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f'{place}: each line must be one JSON object, such as {{"prompt": "..."}}: {error}'
        ) from None
    row = {name: value for name, value in row.items() if value is not None}
    body = _body(place, row)
    try:
        request = ChatRequest("chat", msgspec.json.encode(body), (), {}, "auto")
    except Refused as error:
        raise ConfigError(f"{place}: {error}") from None
    if not request.ask.user_turns:
        raise ConfigError(f"{place}: messages: needs a user's message")
    key = digest(body)
    intent = _text(place, "intent", row.get("intent", ""))
    given = row.get("reference", [])
    references = (_text(place, "reference", one) for one in (given if isinstance(given, list) else [given]))
    name = _text(place, "id", row.get("id", "")) or key
    return Case(place, name, key, request, intent or None, tuple(filter(None, references)))


def _body(place: str, row: dict[str, Any]) -> dict[str, Any]:
    for name in row:
        # A misspelt `reference` would otherwise be paid for with a judge's calls.
        close = get_close_matches(name.strip().lower(), _OWN_FIELDS, n=1, cutoff=0.8)
        if close and name not in _OWN_FIELDS:
            raise ConfigError(f"{place}: {name}: unknown field; did you mean {close[0]!r}?")
    if "messages" in row:
        if "prompt" in row:
            raise ConfigError(f"{place}: give prompt or messages, not both")
        return {name: value for name, value in row.items() if name not in (*_OWN_FIELDS, *_NOT_SENT)}
    for name in filter(row.__contains__, _OF_A_REQUEST):
        raise ConfigError(f"{place}: {name}: needs a whole chat request, with messages in place of prompt")
    prompt = row.get("prompt")
    if not isinstance(prompt, str) or not prompt.strip():
        raise ConfigError(f"{place}: prompt: is required, as text; or give a chat request's messages")
    return {"messages": [{"role": "user", "content": prompt}]}


def _text(place: str, name: str, value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, int | float):
        return str(value).lower()
    raise ConfigError(f"{place}: {name}: should be text or a number")
