import json
import random

import anthropic.types
import openai.types.chat
import openai.types.responses
import pytest

from tests.support.dialects import (
    APIS,
    KEY,
    PAIRS,
    WEATHER,
    call_for,
    damaged,
    model,
    provider_body,
    provider_stream,
    relayed,
)
from tests.support.provider import Script, Tokens
from turnout.domain.events import Usage
from turnout_gateway.dialects import UpstreamError, error_body

SDK_TYPES = {
    "chat": openai.types.chat.ChatCompletion,
    "responses": openai.types.responses.Response,
    "messages": anthropic.types.Message,
}
FULL = Script(
    text="你好", reasoning="Hm.", tool_calls=[("weather", {"city": "Oslo"})], extra={"novel": 10**30}
)


def reply_to(client, upstream, script, **fields):
    call = call_for(client, upstream, **fields)
    return call.reply(provider_body(call, upstream, script))


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_an_answer_fits_the_sdks_own_types_and_keeps_unknown_fields(client, upstream):
    reply = reply_to(client, upstream, FULL)
    assert SDK_TYPES[client].model_validate_json(reply.body).novel == 10**30
    assert (reply.text, reply.finish) == ("你好", "tool_calls")


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_an_answer_with_no_state_passes_byte_for_byte(api):
    call = call_for(api, api)
    raw = provider_body(call, api, Script(text="é")).replace(b"{", b'{ "x": 1.10,\n', 1)
    assert call.reply(raw).body == raw


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_an_answer_that_was_cut_off_says_so(client, upstream):
    body = json.loads(reply_to(client, upstream, Script(text="Once", finish="length")).body)
    match client:
        case "chat":
            assert body["choices"][0]["finish_reason"] == "length"
        case "responses":
            assert (body["status"], body["incomplete_details"]) == (
                "incomplete",
                {"reason": "max_output_tokens"},
            )
        case "messages":
            assert body["stop_reason"] == "max_tokens"


def usages(client, upstream, tokens):
    script = Script(text="word " * 100, usage=tokens)
    call = call_for(client, upstream, stream=True)
    return reply_to(client, upstream, script).usage, relayed(call, provider_stream(call, upstream, script))[
        1
    ].usage


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_cached_and_reasoning_tokens_are_each_charged_once(client, upstream):
    priced = model(cost_per_1k_input=0.001, cost_per_1k_cached_input=0.0001, cost_per_1k_output=0.002)
    for usage in usages(client, upstream, Tokens(input=1000, cached=900, output=500, reasoning=400)):
        assert usage == Usage(input_tokens=1000, cached_tokens=900, output_tokens=500, reasoning_tokens=400)
        assert priced.prices.cost_usd(usage) == pytest.approx(0.00019 + 0.001)


@pytest.mark.parametrize("upstream", APIS)
def test_each_client_is_told_the_usage_in_its_own_terms(upstream):
    script = Script(text="Hi", usage=Tokens(input=1000, cached=900, cache_write=60))
    chat, messages = (
        json.loads(reply_to(api, upstream, script).body)["usage"] for api in ("chat", "messages")
    )
    assert (chat["prompt_tokens"], chat["prompt_tokens_details"]["cached_tokens"]) == (1000, 900)
    assert (messages["input_tokens"], messages["cache_creation_input_tokens"]) == (40, 60)


@pytest.mark.parametrize("upstream", APIS)
def test_usage_that_the_provider_leaves_out_is_estimated_and_marked(upstream):
    for usage in usages("chat", upstream, None):
        assert usage.estimated
        assert usage.input_tokens > 0
        assert 100 <= usage.output_tokens <= 150


def test_reasoning_that_is_counted_outside_the_completion_is_still_charged():
    usage = {"prompt_tokens": 10, "completion_tokens": 100, "total_tokens": 510}
    assert (
        reply_to("chat", "chat", Script(text="Hi", usage=None, extra={"usage": usage})).usage.output_tokens
        == 500
    )


def test_a_client_that_asked_for_no_thinking_finds_the_text_in_the_first_block():
    script = Script(text="Hi", reasoning="Hm.")
    for fields, kinds in (({}, ["text"]), ({"thinking": {"type": "adaptive"}}, ["thinking", "text"])):
        content = json.loads(reply_to("messages", "chat", script, **fields).body)["content"]
        assert [block["type"] for block in content] == kinds


def test_arguments_that_anthropics_api_cannot_hold_fail_the_call_and_keep_its_cost():
    with pytest.raises(UpstreamError, match="not a JSON object") as caught:
        reply_to("messages", "chat", Script(tool_calls=[("weather", '{"city": "Os')]))
    assert caught.value.usage.output_tokens == 5


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_an_html_page_becomes_an_error_in_the_callers_dialect(client, upstream):
    error = call_for(client, upstream).error(502, b"<html><h1>Bad Gateway</h1></html>")
    body = json.loads(error_body(client, error))
    assert (error.status, body["error"]["message"]) == (502, "The model's provider failed with status 502.")
    assert (body.get("type") == "error") == (client == "messages")


@pytest.mark.parametrize("raw", [b"<html>", b"", b"[]", b"{}", b'{"error": {"message": "Busy"}}'])
@pytest.mark.parametrize("api", APIS)
def test_a_200_that_holds_no_answer_is_the_providers_failure(api, raw):
    with pytest.raises(UpstreamError) as caught:
        call_for(api, api).reply(raw)
    assert caught.value.status == 502


@pytest.mark.parametrize("status", [400, 401, 500])
@pytest.mark.parametrize("client", APIS)
def test_the_providers_key_is_taken_out_of_its_errors(client, status):
    escaped = KEY.replace("-", "\\u002d")
    raw = f'{{"error": {{"message": "Bad key {KEY}", "param": "{escaped}", "hint": "{KEY}"}}}}'.encode()
    assert b"0123456789" not in error_body(client, call_for(client, "chat").error(status, raw))


def test_a_providers_error_keeps_its_own_fields_in_its_own_dialect():
    body = {
        "error": {"message": "No.", "type": "invalid_request_error", "code": "content_filter", "why": [1]}
    }
    assert (
        json.loads(error_body("chat", call_for("chat", "chat").error(400, json.dumps(body).encode()))) == body
    )


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_a_damaged_answer_is_passed_on_or_reported_and_never_crashes(client, upstream):
    call = call_for(client, upstream)
    whole = json.loads(provider_body(call, upstream, FULL))
    outcomes = set()
    for seed in range(300):
        try:
            reply = call.reply(json.dumps(damaged(whole, random.Random(seed))).encode())
            outcomes.add(type(json.loads(reply.body)))
        except UpstreamError:
            outcomes.add("reported")
    assert outcomes == {dict, "reported"}


def shaped(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "w", "schema": schema}}}


TOOLS = {"tools": [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}]}
DOUBLING = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": False}
SLOW_PATTERN = {"$schema": "https://json-schema.org/draft/2020-12/schema", "pattern": "^(a+)+$"}


@pytest.mark.parametrize(
    ("fields", "script", "flaw"),
    [
        ({}, Script(text="Hi"), None),
        ({}, Script(text=" \n", reasoning="Hm."), "empty"),
        ({"response_format": {"type": "json_object"}}, Script(text="```json\n{}\n```"), "not_json"),
        ({"response_format": {"type": "json_object"}}, Script(text="[]"), "breaks_schema"),
        (shaped(WEATHER), Script(text='{"city": "Oslo"}'), None),
        (shaped(WEATHER), Script(text='{"city": 1}'), "breaks_schema"),
        (shaped({"$defs": {"w": WEATHER}, "$ref": "#/$defs/w"}), Script(text="{}"), "breaks_schema"),
        (shaped({"$ref": "urn:elsewhere"}), Script(text="{}"), None),
        (shaped({"type": 7}), Script(text="{}"), None),
        (shaped({"$defs": DOUBLING, "$ref": "#/$defs/d0"}), Script(text="{}"), None),
        (shaped({"items": SLOW_PATTERN}), Script(text=f'["{"a" * 50}b"]'), None),
        (TOOLS, Script(tool_calls=[("weather", {"city": "Oslo"})]), None),
        (TOOLS, Script(tool_calls=[("weather", {"town": "Oslo"})]), "bad_tool_arguments"),
        (TOOLS, Script(tool_calls=[("weather", '{"city": ')]), "bad_tool_arguments"),
        (TOOLS, Script(tool_calls=[("climate", {})]), "wrong_tool"),
        (TOOLS | {"tool_choice": "required"}, Script(text="It rains."), "no_tool_call"),
    ],
)
def test_the_cascade_is_told_what_is_wrong_with_an_answer(fields, script, flaw):
    assert reply_to("chat", "chat", script, **fields).flaw() == flaw
