import re

import anthropic
import openai
import pytest

from tests.support.gateway import eventually
from tests.support.provider import Script, Tokens
from tests.support.wire import HELLO, events_of, read_until, send_chat, streamed_text


def trace_id_in(head):
    return re.search(rb"x-router-trace-id: (\w+)", head)[1].decode()


def test_both_kinds_of_stream_are_costed_but_only_the_one_that_asked_sees_usage(gateway, provider):
    provider.script("small", Script(usage=Tokens(input=1000, output=500)))
    asked = gateway.chat(stream=True, stream_options={"include_usage": True})
    plain = gateway.chat(stream=True)

    *_, last, done = events_of(asked)
    assert (last["choices"], last["usage"]["prompt_tokens"], done) == ([], 1000, "[DONE]")
    assert all(event["choices"] and not event.get("usage") for event in events_of(plain)[:-1])
    for answer in (asked, plain):
        trace = gateway.trace(answer)
        assert (trace["cost_usd"], trace["usage"]["estimated"]) == (pytest.approx(0.002), False)
        assert trace["first_token_ms"] <= trace["latency_ms"]


def test_a_stream_that_breaks_after_content_raises_in_the_sdk_and_is_a_failure(start, provider):
    gateway = start({"timeouts": {"silence_sec": 0.3}})
    for fault in ("close", "reset", "error", "stall"):
        provider.script("small", Script(text="aabbcc", fault=fault, fault_after=2))
        stream = gateway.openai.chat.completions.create(model="auto", messages=HELLO, stream=True)
        said = []
        with pytest.raises(openai.APIError):
            said.extend(chunk.choices[0].delta.content or "" for chunk in stream)
        trace = gateway.trace(stream.response)
        assert ("".join(said), trace["status"], trace["usage"]["estimated"]) == ("aabb", "error", True), fault
        assert trace["cost_usd"] > 0
    provider.script("small", Script(fault="close", fault_after=2))
    assert "[DONE]" not in gateway.chat(stream=True).text
    assert "large" not in provider.models_called


def test_a_stream_that_breaks_before_content_is_replaced_by_one_clean_stream(start, provider):
    gateway = start({"timeouts": {"first_token_sec": 1}})
    for fault in ("close", "reset", "error", "stall"):
        provider.script("small", Script(fault=fault))
        answer = gateway.chat(stream=True)
        *chunks, done = events_of(answer)
        assert (streamed_text(answer), done) == ("Answer from large.", "[DONE]"), fault
        assert {chunk["model"] for chunk in chunks} == {answer.headers["x-router-model-used"]} == {"large"}
        assert sum("role" in chunk["choices"][0]["delta"] for chunk in chunks) == 1


def test_reads_that_end_inside_a_character_or_an_event_leave_the_text_intact(gateway, provider):
    text = "退款\u2028🙂é"
    provider.script("small", Script(text=text, cut_bytes=7, chunks=2))
    assert streamed_text(gateway.chat(stream=True)) == text


def test_a_client_that_leaves_in_mid_stream_ends_the_call_and_its_cost_is_kept(gateway, provider):
    provider.script("small", Script(text="first second third", fault="stall", fault_after=1))
    with send_chat(gateway, stream=True) as connection:
        head = read_until(connection, b"first")
    assert provider.received[0].hung_up.wait(30)
    trace = gateway.trace(trace_id_in(head))
    assert (trace["status"], trace["usage"]["estimated"]) == ("cancelled", True)
    assert trace["usage"]["output_tokens"] > 0
    assert trace["cost_usd"] > 0
    assert gateway.status()["models"]["small"]["errors"] == 0


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_before_any_answer_ends_the_call_with_no_fallback(gateway, provider, stream):
    provider.script("small", Script(fault="stall"))
    with send_chat(gateway, stream=stream):
        eventually(lambda: provider.received)
    assert provider.received[0].hung_up.wait(30)
    eventually(lambda: gateway.metric("router_requests_total", status="cancelled") == 1)
    assert (provider.models_called, gateway.metric("router_requests_in_flight")) == (["small"], 0)


def test_a_long_wait_for_the_first_token_is_not_silence_and_is_bridged_by_comments(start, provider):
    gateway = start({"timeouts": {"keep_alive_sec": 0.05, "silence_sec": 0.5, "connect_sec": 0.5}})
    provider.script("small", Script(first_token_delay_sec=0.9))
    answer = gateway.chat(stream=True)
    assert answer.text.startswith(":")
    assert all(line.startswith((":", "data: ")) for line in answer.text.split("\n") if line)
    assert streamed_text(answer) == "Answer from small."


def test_a_stream_may_outlast_every_time_out_while_it_keeps_coming(start, provider):
    gateway = start({"timeouts": {"first_token_sec": 1, "silence_sec": 1, "answer_sec": 1}})
    provider.script("small", Script(text="x" * 30, chunks=30, chunk_delay_sec=0.05))
    assert streamed_text(gateway.chat(stream=True)) == "x" * 30


def test_a_failure_after_a_keep_alive_still_raises_in_every_sdk(start, provider):
    gateway = start({"timeouts": {"keep_alive_sec": 0.02}})
    provider.script("small", Script(status=500, delay_sec=0.3))
    provider.script("large", Script(status=500, message="Out of order."))
    with pytest.raises(openai.APIError, match="Out of order"):
        list(gateway.openai.chat.completions.create(model="auto", messages=HELLO, stream=True))
    with pytest.raises(openai.APIError, match="Out of order"):
        list(gateway.openai.responses.create(model="auto", input="Hello", stream=True))
    with pytest.raises(anthropic.APIError, match="Out of order"):
        list(gateway.anthropic.messages.create(model="auto", messages=HELLO, max_tokens=9, stream=True))


def test_a_reader_that_stops_holds_the_provider_back_and_is_dropped_without_blaming_the_model(
    start, provider
):
    gateway = start({"timeouts": {"silence_sec": 1}})
    total_bytes = 64 << 20
    provider.script("small", Script(text="x" * total_bytes, chunks=1024))
    with send_chat(gateway, stream=True) as connection:
        head = read_until(connection, b"\r\n\r\n")
        trace = gateway.trace(trace_id_in(head))
        assert provider.received[0].hung_up.wait(30)
    assert (trace["status"], trace["attempts"][0]["error"]) == ("cancelled", "slow_reader")
    assert provider.received[0].sent_bytes < total_bytes / 2  # the rest of it is in the kernel's buffers
    assert gateway.status()["models"]["small"]["errors"] == 0


def test_each_piece_is_passed_on_as_it_comes(gateway, provider):
    provider.script("small", Script(text="early late", chunks=2, chunk_delay_sec=60))
    with send_chat(gateway, stream=True) as connection:
        assert b"late" not in read_until(connection, b"early")
