import json
import random
from itertools import pairwise

import anthropic.types
import openai.types.chat
import openai.types.responses
import pytest
from pydantic import TypeAdapter

from tests.support.dialects import (
    APIS,
    KEY,
    PAIRS,
    call_for,
    chat_chunks,
    damaged,
    payloads,
    provider_events,
    provider_stream,
    relayed,
)
from tests.support.provider import Script
from tests.support.provider_wire import WIRES, event
from turnout.domain.errors import Refused
from turnout_gateway.dialects import UpstreamError
from turnout_gateway.dialects.sse import MAX_EVENT_BYTES, Splitter
from turnout_gateway.dialects.transcript import MAX_ANSWER_CHARS

TEXT = "退款 😀 a\u2028b\x85c\r\n\ndata: d"
FULL = Script(text=TEXT, reasoning="Hm, well.", tool_calls=[("weather", {"city": "北京"}), ("time", {})])
SDK_EVENTS = {
    "chat": openai.types.chat.ChatCompletionChunk,
    "responses": openai.types.responses.ResponseStreamEvent,
    "messages": anthropic.types.RawMessageStreamEvent,
}
LAST_WORDS = {"chat": b"[DONE]", "responses": b"response.completed", "messages": b"message_stop"}


def cut(data, rng):
    ends = sorted(rng.choices(range(len(data) + 1), k=rng.choice([1, 10, len(data) // 3])))
    return [data[start:end] for start, end in pairwise([0, *ends, len(data)])]


def opening(call, upstream, contents):
    """The provider's stream, up to the moment when `contents` pieces of text have been sent."""
    events = provider_events(call, upstream, Script(text="one two three"))
    stop = [index for index, (is_content, _) in enumerate(events) if is_content][contents]
    return b"".join(data for _, data in events[:stop])


@pytest.mark.parametrize("newline", [b"\n", b"\r", b"\r\n"])
def test_events_are_split_as_the_standard_says(newline):
    text = b"\xef\xbb\xbfdata:a\ndata:  b\n\n\n\n:x\n\nid\nevent: e\ndata\ndata: \xe2\x80\xa8\n\ndata: cut"
    data = text.replace(b"\n", newline)
    for seed in range(50):
        splitter = Splitter()
        events = [
            (each.name, each.data)
            for chunk in cut(data, random.Random(seed))
            for each in splitter.feed(chunk)
        ]
        assert events == [("", b"a\n b"), ("", b""), ("e", b"\n\xe2\x80\xa8")]


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_any_way_of_cutting_the_bytes_gives_the_same_stream(client, upstream):
    call = call_for(client, upstream, stream=True)
    data = provider_stream(call, upstream, FULL)
    expected, whole = relayed(call, data)
    assert (whole.text, whole.finish, whole.error) == (TEXT, "tool_calls", None)
    assert LAST_WORDS[client] in expected.split(b"\n\n")[-2]
    for seed in range(30):
        rng = random.Random(seed)
        dressed = rng.choice([b"", b"\xef\xbb\xbf"]) + data.replace(
            b"\n", rng.choice([b"\n", b"\r", b"\r\n"])
        )
        out, relay = relayed(call, *cut(dressed, rng))
        assert (out, relay.usage) == (expected, whole.usage), seed


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_every_event_fits_the_sdks_own_types(client, upstream):
    call = call_for(
        client, upstream, stream=True, **({"thinking": {"type": "adaptive"}} if client == "messages" else {})
    )
    adapter = TypeAdapter(SDK_EVENTS[client])
    events = payloads(relayed(call, provider_stream(call, upstream, FULL))[0])
    checked = [adapter.validate_python(each) for each in events if each not in ("[DONE]", {"type": "ping"})]
    assert len(checked) > 10


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_a_stream_with_no_state_passes_byte_for_byte(api):
    call = call_for(api, api, stream=True, stream_options={"include_usage": True})
    data = provider_stream(call, api, Script(text=TEXT, extra={"novel": 10**30}))
    assert relayed(call, data)[0] == data


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_unknown_fields_of_a_stream_reach_the_client(client, upstream):
    call = call_for(client, upstream, stream=True)
    out, _ = relayed(call, provider_stream(call, upstream, Script(text="Hi", extra={"novel": 10**30})))
    assert str(10**30).encode() in out


@pytest.mark.parametrize("asked", [True, False])
@pytest.mark.parametrize("upstream", APIS)
def test_a_stream_is_costed_from_real_usage_which_only_a_client_that_asked_sees(upstream, asked):
    call = call_for("chat", upstream, stream=True, stream_options={"include_usage": True} if asked else None)
    out, relay = relayed(call, provider_stream(call, upstream, Script(text="Hi")))
    *chunks, last, done = payloads(out)
    assert (relay.usage.input_tokens, relay.usage.output_tokens, relay.usage.estimated) == (10, 5, False)
    assert all(chunk["choices"] and not chunk.get("usage") for chunk in chunks)
    assert (last["choices"] == [], bool(last.get("usage")), done) == (asked, asked, "[DONE]")


def test_usage_that_rides_on_a_content_chunk_moves_to_a_last_chunk_of_its_own():
    usage = {"prompt_tokens": 3, "completion_tokens": 1}
    choices = [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]
    call = call_for("chat", "chat", stream=True, stream_options={"include_usage": True})
    out, _ = relayed(call, event(chunk := {"id": "c", "choices": choices, "usage": usage}))
    assert payloads(out) == [chunk | {"usage": None}, chunk | {"choices": []}, "[DONE]"]


@pytest.mark.parametrize("fault", ["close", "error", "timeout", "garbage"])
@pytest.mark.parametrize(("client", "upstream"), PAIRS)
class TestABrokenStream:
    def break_off(self, relay, upstream, fault):
        if fault == "error":
            return relay.feed(WIRES[upstream](Script(), {}, 1).failure(f"Overloaded, says {KEY}"))
        if fault == "garbage":
            return relay.feed(b"data: {not json\n\n")
        return relay.close(Refused("Too slow.", code="timeout", status=504) if fault == "timeout" else None)

    def test_is_raised_with_nothing_sent_before_its_first_content(self, client, upstream, fault):
        call = call_for(client, upstream, stream=True)
        relay = call.relay()
        assert relay.feed(b": waiting\n\n" + opening(call, upstream, 0)) == b""
        with pytest.raises(Refused) as caught:
            self.break_off(relay, upstream, fault)
        assert caught.value.status >= 500
        assert KEY not in str(caught.value)

    def test_ends_with_an_error_event_after_content(self, client, upstream, fault):
        call = call_for(client, upstream, stream=True)
        relay = call.relay()
        assert b"one t" in relay.feed(opening(call, upstream, 2))
        end = self.break_off(relay, upstream, fault) + relay.close()
        assert payloads(end)[0]["error"]["message"] == str(relay.error)
        assert LAST_WORDS[client] not in end
        assert KEY.encode() not in end
        assert relay.usage.estimated
        assert relay.usage.output_tokens >= 2


def test_a_plain_json_error_in_place_of_a_stream_is_read():
    with pytest.raises(UpstreamError, match="Slow down") as caught:
        relayed(
            call_for("chat", "chat", stream=True),
            b'{"error": {"message": "Slow down", "type": "rate_limit_error"}}',
        )
    assert caught.value.status == 429


def test_a_stream_of_two_choices_is_broken_until_both_have_finished():
    first = event(
        {"choices": [{"index": 0, "delta": {"content": "A"}}, {"index": 1, "delta": {"content": "B"}}]}
    )
    ends = [event({"choices": [{"index": index, "delta": {}, "finish_reason": "stop"}]}) for index in (0, 1)]
    call = call_for("chat", "chat", stream=True, n=2)
    assert relayed(call, first, ends[0])[1].error
    assert not relayed(call, first, *ends)[1].error


def test_an_empty_answer_is_an_answer_and_a_bare_done_is_not():
    call = call_for("chat", "chat", stream=True)
    assert relayed(call, chat_chunks())[0] == chat_chunks()
    with pytest.raises(UpstreamError):
        relayed(call, b"data: [DONE]\n\n")


def piece(index, arguments, id_=None):
    return {"tool_calls": [{"index": index, "id": id_, "function": {"name": id_, "arguments": arguments}}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [piece(0, "", "a"), piece(1, '{"y"', "b"), piece(0, '{"x"'), piece(1, ":2}"), piece(0, ":1}")],
        [piece(None, '{"x":1}', "a"), piece(None, '{"y":2}', "b")],
        [piece(0, '{"x"', "a"), piece(0, ":1}", "a"), piece(1, '{"y"', "b"), piece(1, ":2}", "b")],
    ],
    ids=["mixed", "no index", "repeated ids"],
)
def test_parallel_tool_calls_come_out_whole_however_they_are_streamed(deltas):
    out, _ = relayed(call_for("responses", "chat", stream=True), chat_chunks(*deltas))
    items = payloads(out)[-1]["response"]["output"]
    assert [(item["name"], item["arguments"]) for item in items] == [("a", '{"x":1}'), ("b", '{"y":2}')]


@pytest.mark.parametrize("client", APIS)
def test_a_character_that_the_provider_cut_in_two_arrives(client):
    out, relay = relayed(
        call_for(client, "chat", stream=True), chat_chunks({"content": "\ud83d"}, {"content": "\ude00"})
    )
    assert b"\\ud83d" in out
    assert b"\\ude00" in out
    assert not relay.error


def test_an_event_that_never_ends_is_given_up():
    relay = call_for("chat", "chat", stream=True).relay()
    assert relay.feed(b"data: " + b"x" * (MAX_EVENT_BYTES - 6)) == b""
    with pytest.raises(UpstreamError, match="larger than"):
        relay.feed(b"x")


def test_a_very_long_stream_is_forwarded_and_counted_but_not_kept():
    data = chat_chunks(*[{"content": "x" * (MAX_ANSWER_CHARS // 4)}] * 8)
    out, relay = relayed(call_for("chat", "chat", stream=True), data)
    assert out == data
    assert len(relay.text) < 1.5 * MAX_ANSWER_CHARS
    assert relay.usage.output_tokens == 2 * MAX_ANSWER_CHARS // 4


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_a_damaged_stream_ends_cleanly_or_with_an_error_and_never_crashes(client, upstream):
    call = call_for(client, upstream, stream=True)
    events = [each for each in payloads(provider_stream(call, upstream, FULL)) if each != "[DONE]"]
    outcomes = set()
    for seed in range(200):
        rng = random.Random(seed)
        kept = [damaged(each, rng) if rng.random() < 0.2 else each for each in events if rng.random() < 0.9]
        try:
            out, relay = relayed(call, *[b"data: %s\n\n" % json.dumps(each).encode() for each in kept])
        except UpstreamError:
            continue
        assert relay.ended
        assert payloads(out)
        outcomes.add(relay.error is None)
    assert outcomes == {True, False}


def test_an_unnamed_event_whose_type_is_half_a_surrogate_pair_does_not_break_the_stream():
    call = call_for("messages", "messages", stream=True)
    stream = b'data: {"type": "\\ud83d"}\n\n' + provider_stream(call, "messages", Script(text="Hello"))
    _, relay = relayed(call, stream)
    assert (relay.text, relay.error) == ("Hello", None)
