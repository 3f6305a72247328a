from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.gateway import in_thread, small_first, two_models
from tests.support.provider import Script
from tests.support.sink import sink

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
CONTEXT = {"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "shop=1"}


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def test_with_tracing_off_the_callers_context_goes_on_unchanged(gateway, provider):
    gateway.chat(headers=CONTEXT)
    assert provider.received[0].headers.items() >= CONTEXT.items()


def test_each_call_is_a_span_under_the_callers_and_holds_no_text(tmp_path, provider):
    provider.script("small", Script(status=500, message="Cannot process: a private matter"))
    with sink() as collector:
        settings = {"tracing": {"enabled": True, "endpoint": collector.url}}
        with in_thread(tmp_path, two_models(provider), settings, small_first()) as gateway:
            answer = gateway.chat(
                "a private matter", headers={**CONTEXT, "x-user-id": "private-user"}, stream=True
            )
    exports = [ExportTraceServiceRequest.FromString(body) for body in collector.bodies]
    spans = {span.name: span for export in exports for span in export.resource_spans[0].scope_spans[0].spans}
    request, failed, answered = spans["turnout chat"], spans["chat small"], spans["chat large"]

    assert set(collector.paths) == {"/v1/traces"}
    assert (request.trace_id.hex(), request.parent_span_id.hex()) == (TRACE, PARENT)
    assert failed.parent_span_id == answered.parent_span_id == request.span_id
    assert provider.received[1].headers["traceparent"] == f"00-{TRACE}-{answered.span_id.hex()}-01"
    assert attributes(request)["turnout.trace_id"] == answer.headers["x-router-trace-id"]
    assert attributes(failed)["error.type"] == "http_500"
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "large",
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
    }
    assert attributes(answered).items() >= expected.items()
    assert b"private" not in b"".join(collector.bodies)
