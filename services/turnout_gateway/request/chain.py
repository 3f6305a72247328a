"""Calls a decision's models in turn until one answers: fallback, and the cascade."""

from msgspec.structs import replace

from turnout.config.model import Model
from turnout_gateway.providers.calls import Providers
from turnout_gateway.providers.failures import TryLater, internal_error, retry_headers
from turnout_gateway.providers.upstream import ModelCall, Write
from turnout_gateway.request.client import fits_a_header
from turnout_gateway.request.trace import Link, Trace
from turnout_gateway.telemetry.metrics import Metrics


class Chain:
    def __init__(self, trace: Trace, providers: Providers, metrics: Metrics) -> None:
        self._trace = trace
        self._providers = providers
        self._metrics = metrics

    async def run(self, write: Write) -> ModelCall:
        """Returns the call that answered, or began to. Raises `Refused` if none did."""
        trace = self._trace
        config, decision = trace.config, trace.decision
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
                trace.attempts[-1] = replace(trace.attempts[-1], status="rejected", error=flaw)
                passed_over, reason = trace.latest, "cascade"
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
            trace.client.answer_headers.update(retry_headers(min(waits_ms)))
        raise call.error or internal_error()

    async def _try(self, model: Model, reason: str, write: Write) -> ModelCall:
        trace = self._trace
        client, request = trace.client, trace.request
        call = self._providers.upstream.prepare(request, model, stream=request.stream)
        for name in ("traceparent", "tracestate"):
            if name in client.headers and fits_a_header(client.headers[name]):
                call.wire.headers[name] = client.headers[name]

        def begin() -> None:
            """A request that its budget refuses never gets here, and leaves no trace."""
            if trace.latest:
                self._metrics.fallbacks.labels(trace.latest.call.model.name).inc()
            else:
                trace.open()
            trace.put_forward(Link(call, reason, len(trace.attempts)))
            client.awaits_stream = request.stream

        with trace.calling(call):
            await self._providers.call(
                call, trace.decision.application, trace.key, write, attempts=trace.attempts, begin=begin
            )
        return call

    def _settle_for(self, link: Link) -> ModelCall:
        """A flawed answer is better than none."""
        attempts = self._trace.attempts
        attempts[link.position] = replace(attempts[link.position], status="ok")
        self._trace.put_forward(link)
        return link.call
