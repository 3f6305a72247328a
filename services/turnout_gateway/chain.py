"""Calls a decision's models in turn until one answers: fallback, and the cascade."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from turnout.config.model import Model
from turnout.domain.events import Attempt
from turnout_gateway.client import fits_a_header
from turnout_gateway.failures import TryLater, internal_error, retry_headers
from turnout_gateway.upstream import ModelCall, Write

if TYPE_CHECKING:
    from turnout_gateway.exchange import Exchange


class Link(NamedTuple):
    call: ModelCall
    reason: str
    position: int
    """Of its attempt, among the exchange's."""


class Chain:
    def __init__(self, exchange: "Exchange") -> None:
        self._exchange = exchange
        self._attempts = exchange.attempts
        self.latest: Link | None = None
        """The call whose answer or error the client gets."""

    @property
    def attempt(self) -> Attempt | None:
        return self._attempts[self.latest.position] if self.latest else None

    def release(self) -> None:
        """The exchange and its chain refer to each other, and a large body must not outlive them."""
        del self._exchange

    async def run(self, write: Write) -> ModelCall:
        """Returns the call that answered, or began to. Raises `Refused` if none did."""
        exchange = self._exchange
        config, decision = exchange.config, exchange.decision
        reason, too_small_tokens = decision.event.reason, 0
        waits_ms: list[int] = []
        passed_over: Link | None = None
        for name in (decision.event.model, *decision.fallback_chain):
            model = config.catalog[name]
            if model.window_tokens and model.window_tokens <= too_small_tokens:
                continue
            try:
                call = await self._try(model, reason, write)
            except TryLater:
                if passed_over is None:
                    raise
                break
            if call.reply and config.settings.cascade.enabled and (flaw := call.reply.flaw()):
                exchange.attempts[-1] = replace(exchange.attempts[-1], status="rejected", error=flaw)
                passed_over, reason = self.latest, "cascade"
                continue
            if call.reply or (call.relay and call.relay.started):
                return call
            reason = "fallback"
            if call.retry_after_ms is not None:
                waits_ms.append(call.retry_after_ms)
            if call.fault == "caller":
                break
            if call.fault == "too_long":
                too_small_tokens = model.window_tokens or too_small_tokens
        if passed_over:
            return self._settle_for(passed_over)
        if waits_ms and call.fault in ("rate_limit", "provider"):
            exchange.client.answer_headers.update(retry_headers(min(waits_ms)))
        raise call.error or internal_error()

    async def _try(self, model: Model, reason: str, write: Write) -> ModelCall:
        exchange = self._exchange
        gateway, client, request = exchange.gateway, exchange.client, exchange.request
        call = gateway.upstream.prepare(request, model, stream=request.stream)
        for name in ("traceparent", "tracestate"):
            if name in client.headers and fits_a_header(client.headers[name]):
                call.wire.headers[name] = client.headers[name]

        def begin() -> None:
            """A request that its budget refuses never gets here, and leaves no trace."""
            if self.latest:
                gateway.metrics.fallbacks.labels(self.latest.call.model.name).inc()
            else:
                exchange.open_trace()
            self._put_forward(Link(call, reason, len(exchange.attempts)))
            client.awaits_stream = request.stream

        tracing, span = gateway.tracing, exchange.span
        with tracing.calling(call, span) if tracing and span else nullcontext():
            await gateway.call(call, exchange.key, write, attempts=exchange.attempts, begin=begin)
        return call

    def _settle_for(self, link: Link) -> ModelCall:
        """A flawed answer is better than none."""
        self._attempts[link.position] = replace(self._attempts[link.position], status="ok")
        self._put_forward(link)
        return link.call

    def _put_forward(self, link: Link) -> None:
        self.latest = link
        self._exchange.client.announce(link.call.model.name, link.reason)
