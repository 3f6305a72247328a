"""Answers kept in memory for identical requests under the same key."""

from collections.abc import Awaitable
from hashlib import sha256
from typing import NamedTuple

from cachetools import TTLCache

from turnout.config.gateway import MIB, CacheSettings
from turnout.domain.events import SignalEvent, Usage
from turnout.pipeline.transport import Clock
from turnout.routing.decision import Decision
from turnout_gateway.access import Headers
from turnout_gateway.dialects import Request
from turnout_gateway.upstream import ModelCall, Write

MAX_ANSWER_BYTES = MIB
MAX_TRACES = 100_000
_ENTRY_BYTES = 512
_COMPLAINTS = ("regenerate_click", "quality_score", "downstream")


class CachedAnswer(NamedTuple):
    model: str
    body: bytes
    text: str
    usage: Usage


class AnswerCache:
    def __init__(self, settings: CacheSettings, clock: Clock) -> None:
        self._answers: TTLCache[bytes, CachedAnswer] = TTLCache(
            settings.max_bytes, settings.ttl_sec, clock, _size
        )
        self._served: TTLCache[str, bytes] = TTLCache(MAX_TRACES, settings.ttl_sec, clock)

    def look_up(self, request: Request, decision: Decision, headers: Headers) -> "Lookup | None":
        """None if the client's `Cache-Control` forbids keeping the answer."""
        control, event = headers.get("cache-control", "").lower(), decision.event
        if "no-store" in control:
            return None
        key = _key(request, event.key_name, headers)
        answer = None if "no-cache" in control else self._answers.get(key)
        # Only where the policy was free to draw may the answer of another model in that draw stand in.
        is_free = event.arm == "policy" and event.randomised and not event.sticky
        is_fit = answer is not None and answer.model in (event.probabilities if is_free else (event.model,))
        self._served[event.id] = key
        return Lookup(self, key, answer if is_fit else None)

    def put(self, key: bytes, answer: CachedAnswer) -> None:
        if len(answer.body) <= MAX_ANSWER_BYTES and _size(answer) <= self._answers.maxsize:
            self._answers[key] = answer

    def heed(self, feedback: SignalEvent) -> None:
        """An answer that a user has complained of is not given again."""
        if any(signal.value < 0 and signal.kind in _COMPLAINTS for signal in feedback.signals):
            self._answers.pop(self._served.get(feedback.id, b""), None)


class Lookup:
    """What the cache has for one request, or else the place for its answer."""

    def __init__(self, cache: AnswerCache, key: bytes, found: CachedAnswer | None) -> None:
        self.found = found
        self._cache = cache
        self._key = key
        self._streamed = bytearray()

    def keeping(self, write: Write) -> Write:
        def keep_and_write(events: bytes) -> Awaitable[None]:
            if len(self._streamed) <= MAX_ANSWER_BYTES:
                self._streamed += events
            return write(events)

        return keep_and_write

    def keep(self, call: ModelCall) -> None:
        answer = call.reply or call.relay
        if answer and call.status == "ok" and not (call.reply and call.reply.flaw()):
            body = call.reply.body if call.reply else bytes(self._streamed) + call.tail
            self._cache.put(self._key, CachedAnswer(call.model.name, body, answer.text, answer.usage))


def _key(request: Request, key_name: str, headers: Headers) -> bytes:
    versions = [headers.get(name) for name in ("anthropic-version", "anthropic-beta", "openai-beta")]
    digest = sha256(repr((key_name, request.dialect, request.ask.model, versions)).encode())
    digest.update(request.raw)
    return digest.digest()


def _size(answer: CachedAnswer) -> int:
    return len(answer.body) + len(answer.text) + _ENTRY_BYTES
