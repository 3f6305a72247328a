"""OpenTelemetry spans by the GenAI conventions. They hold no prompt, answer or user id."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from turnout.config.gateway import TracingSettings
from turnout_gateway.providers.provider_names import provider_name
from turnout_gateway.providers.upstream import ModelCall
from turnout_gateway.request.access import Headers

_TRACES_PATH = "/v1/traces"


class Tracing:
    def __init__(self, settings: TracingSettings) -> None:
        endpoint = (
            settings.endpoint and settings.endpoint.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH
        )
        resource = Resource.create({"service.name": "turnout"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
        self._tracer = self._provider.get_tracer("turnout")
        self._propagator = TraceContextTextMapPropagator()

    def close(self) -> None:
        self._provider.shutdown()

    def begin_request(self, dialect: str, headers: Headers) -> Span:
        return self._tracer.start_span(
            f"turnout {dialect}", self._propagator.extract(headers), SpanKind.SERVER
        )

    def end_request(self, span: Span, facts: dict[str, Any]) -> None:
        """`facts` are those of the request's log line."""
        span.set_attributes({f"turnout.{name}": value for name, value in facts.items() if value is not None})
        if facts["status"] == "error":
            _fail(span, facts["error"])
        span.end()

    @contextmanager
    def calling(self, call: ModelCall, parent: Span) -> Iterator[None]:
        """A client span around the call, which the provider gets as its `traceparent`."""
        deployment, url = call.deployment, urlsplit(call.wire.url)
        operation = "embeddings" if call.request.dialect == "embeddings" else "chat"
        name = deployment.upstream_model
        attributes: dict[str, Any] = {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": provider_name(deployment),
            "gen_ai.request.model": name,
            "turnout.deployment": deployment.id,
            "server.address": url.hostname,
            "server.port": url.port or (443 if url.scheme == "https" else 80),
        }
        if call.request.ask.max_output_tokens:
            attributes["gen_ai.request.max_tokens"] = call.request.ask.max_output_tokens
        span = self._tracer.start_span(
            f"{operation} {name}", set_span_in_context(parent), SpanKind.CLIENT, attributes
        )
        self._propagator.inject(call.wire.headers, set_span_in_context(span))
        try:
            yield
        finally:
            _describe(span, call)
            span.end()


def _describe(span: Span, call: ModelCall) -> None:
    if call.error_code:
        _fail(span, call.error_code)
    if answer := call.reply or call.relay:
        usage = answer.usage
        span.set_attributes(
            {
                "gen_ai.usage.input_tokens": usage.input_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
                "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
                "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
            }
        )
        if call.status == "ok" and call.request.dialect != "embeddings":
            span.set_attribute("gen_ai.response.finish_reasons", [answer.finish])


def _fail(span: Span, code: str) -> None:
    span.set_attribute("error.type", code)
    span.set_status(StatusCode.ERROR)
