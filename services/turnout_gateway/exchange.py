"""One model request from door to door: admit it, choose a model, call it, record how it went, answer."""

import asyncio
from time import monotonic
from typing import TYPE_CHECKING, Any

import structlog
from msgspec.structs import replace

from turnout.config.auth import ApiKey
from turnout.domain.errors import Refused, Unavailable
from turnout.domain.events import Attempt, ResponseEvent
from turnout.domain.facts import Caller
from turnout.routing.decision import Decision
from turnout_gateway.access import caller_of
from turnout_gateway.cache import CachedAnswer, Lookup
from turnout_gateway.chain import Chain
from turnout_gateway.client import Client, fits_a_header
from turnout_gateway.dialects import Request, error_body, parse_request
from turnout_gateway.dialects.errors import error_json
from turnout_gateway.dialects.sse import frame
from turnout_gateway.ending import response_of
from turnout_gateway.failures import TryLater, drop_frames, error_headers, internal_error
from turnout_gateway.meter import count_request
from turnout_gateway.upstream import ModelCall

if TYPE_CHECKING:
    from turnout_gateway.gateway import Gateway

log = structlog.get_logger()


class Exchange:
    """`request`, `caller` and `decision` are set once a model is chosen, and `response` at the end."""

    request: Request
    caller: Caller
    decision: Decision
    response: ResponseEvent

    def __init__(self, gateway: "Gateway", dialect: str, client: Client, model: str | None = None) -> None:
        """`model` is one that the URL names. It takes the place of the body's."""
        self.started_at = monotonic()
        self.gateway = gateway
        self.config = gateway.config
        self.client = client
        self.key: ApiKey | None = None
        self.attempts: list[Attempt] = []
        self.chain = Chain(self)
        self.cached: CachedAnswer | None = None
        self.span = gateway.tracing.begin_request(dialect, client.headers) if gateway.tracing else None
        self._dialect = dialect
        self._url_model = model
        self._has_trace = self._has_ended = False

    @property
    def call(self) -> ModelCall | None:
        """The call whose answer or error the client gets."""
        return self.chain.latest.call if self.chain.latest else None

    @property
    def text(self) -> str:
        """What the model has said."""
        answer = self.cached or (self.call and (self.call.reply or self.call.relay))
        return answer.text if answer else ""

    async def run(self) -> None:
        """Answers the client, with an error if need be. Only cancellation is raised."""
        gateway, task = self.gateway, asyncio.current_task()
        assert task is not None
        try:
            self._admit()
            gateway.in_flight.add(task)
            await self._decide(await self.client.read())
            await self._answer()
        except Refused as error:
            drop_frames(error)
            await self._refuse(error)
        except asyncio.CancelledError:
            if gateway.phase != "closed" or self._has_ended:
                self._end(None)
                raise
            await self._refuse(Unavailable("the gateway was stopped before the answer was complete"))
        except Exception as error:
            await self._refuse(internal_error())
            log.error("request_failed", trace_id=self.client.trace_id, exc_info=error)
        finally:
            gateway.in_flight.discard(task)
            self.chain.release()

    def open_trace(self) -> None:
        event, transport = self.decision.event, self.gateway.transport
        self._has_trace = True
        self.client.identify(event.id, event.policy_version)
        transport.emit(event)
        if self.decision.stay:
            transport.emit(self.decision.stay)

    def _admit(self) -> None:
        """All that can be judged before the body is read."""
        gateway = self.gateway
        self.key = gateway.access.api_key(self.client.headers)
        if gateway.phase in ("closing", "closed"):
            raise Unavailable("the gateway is stopping; try again")
        if len(gateway.in_flight) >= (most := self.config.settings.server.max_in_flight):
            message = f"the gateway is serving its limit of {most} requests; see server.max_in_flight"
            raise TryLater(message, code="overloaded", status=503, retry_after_ms=1000)
        if self.key:
            gateway.access.count_request(self.key, gateway.now_ms())

    async def _decide(self, raw: bytes) -> None:
        gateway, headers, named = self.gateway, self.client.headers, self._url_model
        self.request = parse_request(self._dialect, raw, gateway.config.catalog, headers, default_model=named)
        if named:
            self.request.ask = replace(self.request.ask, model=named)
        self.caller = caller_of(self.key, headers)
        if gateway.config.settings.semantics.classifier_model:
            await gateway.classifier.consult(self)
        began_at = monotonic()
        self.config, self.decision = gateway.config, gateway.decide(self.request, self.caller)
        gateway.metrics.decision_time.observe(monotonic() - began_at)

    async def _answer(self) -> None:
        gateway, client = self.gateway, self.client
        lookup = gateway.cache.look_up(self.request, self.decision, client.headers) if gateway.cache else None
        if lookup:
            gateway.metrics.cache.labels("hit" if lookup.found else "miss").inc()
        body = self._take_cached(lookup.found) if lookup and lookup.found else await self._call_models(lookup)
        if body is not None:
            await (client.write(body, last=True) if self.request.stream else client.respond(200, body))

    def _take_cached(self, answer: CachedAnswer) -> bytes:
        certain = {answer.model: 1.0}
        event = replace(
            self.decision.event, model=answer.model, reason="cache", randomised=False, probabilities=certain
        )
        self.cached, self.decision = answer, replace(self.decision, event=event)
        self.open_trace()
        self.client.announce(answer.model, "cache")
        self._end(None)
        return answer.body

    async def _call_models(self, lookup: Lookup | None) -> bytes | None:
        """The answer, or a stream's last bytes. None if the client has stopped reading."""
        call = await self.chain.run(lookup.keeping(self.client.write) if lookup else self.client.write)
        self._end(call.error)
        if lookup:
            lookup.keep(call)
        return None if call.status == "cancelled" else call.reply.body if call.reply else call.tail

    async def _refuse(self, error: Refused) -> None:
        client, gateway = self.client, self.gateway
        if not self._has_trace:
            client.identify(gateway.lone_trace_id(), gateway.shared.snapshot.version)
            client.announce("none", "refused")
        self._end(error)
        relay = self.call.relay if self.call else None
        if relay and relay.started:
            await client.write(relay.close(error), last=True)
        elif client.opened:
            event = {"type": "error"} | error_json(self._dialect, error)
            await client.write(frame(event, "" if self._dialect == "chat" else "error"), last=True)
        else:
            client.answer_headers.update(error_headers(error))
            await client.respond(error.status, error_body(self._dialect, error))

    def _end(self, error: Refused | None) -> None:
        """Records how the request ended, once, and before the client has seen the end."""
        if self._has_ended:
            return None
        self._has_ended = True
        gateway, call = self.gateway, self.call
        code = error and (call.error_code if call and error is call.error else error.code)
        if self.attempts and not self._has_trace:  # the classifier's call has cost money
            self.open_trace()
            self.client.announce("none", "refused" if error else "cancelled")
        if not self._has_trace:
            gateway.metrics.requests.labels(self._dialect, "refused" if error else "cancelled").inc()
            if error:
                gateway.metrics.refusals.labels(code).inc()
            return self._log(status="refused" if error else "cancelled", error=code)
        if call and call.provider_request_id and fits_a_header(call.provider_request_id):
            self.client.answer_headers["x-upstream-request-id"] = call.provider_request_id
        response = self.response = response_of(self, failed=error is not None)
        gateway.transport.emit(response)
        gateway.shadow.consider(self)
        count_request(gateway.metrics, self._dialect, self.client.reason, response)
        if gateway.raw_log:
            gateway.raw_log.add(self)
        return self._log(
            status=response.status,
            error=code,
            model=response.model,
            reason=self.client.reason,
            attempts=len(response.attempts),
            latency_ms=response.latency_ms,
            cost_usd=response.cost_usd,
        )

    def _log(self, **facts: Any) -> None:
        key_name = self.key and self.key.name
        facts = {"trace_id": self.client.trace_id, "api": self._dialect, "key_name": key_name, **facts}
        log.info("request", **facts)
        if self.gateway.tracing and self.span:
            self.gateway.tracing.end_request(self.span, facts)
