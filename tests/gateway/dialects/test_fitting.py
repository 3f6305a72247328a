"""What is dropped, folded in, hashed or lowered so that a model takes a request."""

import pytest

from tests.support.agent_loop import MANUAL, MARKER, STRICT, Loop, strict_model
from tests.support.dialects import APIS, KEY, PAIRS, hello, model, parse, sent
from tests.support.provider import Script

USER = {"role": "user", "content": "Hi"}
LIMIT = {"chat": "max_tokens", "responses": "max_output_tokens", "messages": "max_tokens"}


def call(client, to, **fields):
    return parse(client, hello(client, **fields)).call(strict_model(to) if isinstance(to, str) else to, KEY)


def calling(id_, arguments="{}"):
    made = {"id": id_, "type": "function", "function": {"name": "f", "arguments": arguments}}
    return [
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": id_, "content": "Rain"},
    ]


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
@pytest.mark.parametrize(
    ("fields", "limit"), [({"max_output_tokens": 8192}, 8192), ({"context_tokens": 4005}, 4000)]
)
def test_an_output_limit_is_lowered_to_the_models(client, upstream, fields, limit):
    made = call(client, model(upstream, **fields), **{LIMIT[client]: 32_000})
    assert (sent(made)[LIMIT[upstream]], made.changes) == (limit, {LIMIT[upstream]: "lowered"})


@pytest.mark.parametrize("name", STRICT)
@pytest.mark.parametrize(
    ("client", "fields"),
    [
        ("chat", {"user": "u" * 150, "client_metadata": {"a": "b"}, "metadata": {"tags": ["a"]}}),
        ("chat", {"user": "ann@example.com", "messages": [USER | {"name": "安 娜"}]}),
        ("chat", {"messages": [USER, {"role": "system", "content": "Now."}, USER]}),
        ("chat", {"messages": [USER, *calling("call_0"), *calling("call_0", '{"cut'), USER]}),
        ("chat", {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi", **MARKER}]}]}),
        ("responses", {"safety_identifier": "s" * 99, "truncation": "auto", "metadata": {"tags": ["a"]}}),
        ("messages", {"max_tokens": 1, "metadata": {"user_id": "ann@example.com", "tags": ["a"]}}),
        ("messages", {"max_tokens": 32_000, "thinking": {"type": "enabled", "budget_tokens": 31_999}}),
        ("messages", {"thinking": {"type": "disabled"}, "service_tier": "auto", "speed": "fast"}),
    ],
)
def test_a_strict_model_takes_what_frameworks_send(client, fields, name):
    loop = Loop(
        client,
        hello(client, **fields) | {"messages": [*fields.get("messages", [USER])]}
        if client != "responses"
        else hello(client, input=[USER], **fields),
    )
    loop.step(name, Script(text="Hello"))


@pytest.mark.parametrize("upstream", APIS)
def test_a_speakers_name_is_not_lost(upstream):
    made = call("chat", model(upstream), messages=[USER | {"name": "Ann Lee"}])
    assert (b"Ann Lee: Hi" in made.body, made.changes) == (True, {"messages[].name": "folded"})


def test_a_hashed_user_stays_one_user():
    users = [sent(call("messages", model(), metadata={"user_id": each * 150}))["user"] for each in "aab"]
    assert users[0] == users[1] != users[2]


def test_a_late_system_message_stays_in_its_place_as_the_users_unless_the_model_takes_it():
    messages = [USER, {"role": "assistant", "content": "Yes?"}, {"role": "system", "content": "Now."}, USER]
    assert sent(call("chat", "home-made", messages=messages))["messages"][2:] == [
        {"role": "user", "content": "Now.\n\nHi"}
    ]
    assert sent(call("chat", "gpt-5.5", messages=messages))["messages"] == messages


@pytest.mark.parametrize("name", ["mistral-small", "claude-haiku-4-5"])
def test_a_message_between_a_call_and_its_result_follows_the_result(name):
    calls = [{"type": "function_call", "call_id": id_, "name": "f"} for id_ in "ab"]
    first, second = ({"type": "function_call_output", "call_id": id_, "output": "Rain"} for id_ in "ab")
    note = {"role": "developer", "content": "Approved."}
    for items in ([note, first, second], [first, note, second], [first, USER, second]):
        loop = Loop("responses", hello("responses", input=[USER, *calls, *items]))
        loop.step(name, Script(text="Hello"))
        assert (loop.calls[0].body.count(b"Rain"), b"Approved." in loop.calls[0].body) == (2, note in items)


def test_markers_of_a_chat_request_reach_a_messages_model_where_they_stood():
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    parts = [{"type": "text", "text": "Manual", **MARKER}, {"type": "text", "text": "Question"}]
    messages = [{"role": "system", "content": "Rules", **hour}, {"role": "user", "content": parts}]
    tools = [{"type": "function", "function": {"name": "f"}, **hour}]
    body = sent(call("chat", model("messages"), messages=messages, tools=tools))
    assert body["tools"][0] | hour == body["tools"][0]
    assert (body["system"], body["messages"][0]["content"]) == (
        [{"type": "text", "text": "Rules", **hour}],
        parts,
    )


def test_markers_reach_a_chat_model_only_if_it_needs_them():
    system = [{"type": "text", "text": "Rules", **MARKER}]
    behind_a_proxy, other = (
        call("messages", model(name=name), system=system) for name in ("x/claude-9", "y")
    )
    assert sent(behind_a_proxy)["messages"][0]["content"] == system
    assert (sent(other)["messages"][0]["content"], other.changes) == ("Rules", {"cache_control": "dropped"})


def test_only_the_last_four_of_openais_breakpoints_are_carried():
    parts = [
        {"type": "input_text", "text": each, "prompt_cache_breakpoint": {"mode": "explicit"}}
        for each in "abcde"
    ]
    body = sent(call("responses", model("messages"), input=[{"role": "user", "content": parts}]))
    assert [each["text"] for each in body["messages"][0]["content"] if "cache_control" in each] == [*"bcde"]


@pytest.mark.parametrize("client", ["chat", "messages"])
def test_a_conversation_gets_markers_and_a_lone_question_does_not(client):
    lone = [{"role": "user", "content": MANUAL}]
    longer = [*lone, {"role": "assistant", "content": "Read."}, USER]
    markers = [
        call(client, model("messages"), messages=each).body.count(b"cache_control") for each in (lone, longer)
    ]
    assert markers == [0, 2]


@pytest.mark.parametrize(("name", "is_sent"), [("claude-opus-5-5", True), ("deepseek-chat", False)])
def test_the_billing_header_is_for_anthropic_alone(name, is_sent):
    made = call("messages", model("messages", name=name), system="x-anthropic-billing-header: cch=1;\nRules")
    assert (b"billing" in made.body, b"Rules" in made.body) == (is_sent, True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gpt-4o-mini", {"temperature": 0.2}),
        ("gpt-5-mini", {"reasoning": {"effort": "high"}}),
        ("home-made", {"reasoning_effort": "high", "temperature": 0.2}),
        ("claude-haiku-4-5", {"thinking": {"type": "enabled", "budget_tokens": 4096}}),
        ("claude-opus-5-5", {"thinking": {"type": "adaptive"}, "output_config": {"effort": "xhigh"}}),
    ],
)
def test_effort_and_sampling_are_put_as_the_model_takes_them(name, expected):
    body = sent(call("responses", name, reasoning={"effort": "xhigh"}, temperature=0.2))
    assert {key: body[key] for key in body.keys() - {"model", "messages", "input", "max_tokens"}} == expected


def test_only_the_allowed_tools_are_offered_to_another_api():
    tools = [{"type": "function", "name": name} for name in "ab"]
    choice = {"type": "allowed_tools", "mode": "required", "tools": tools[1:]}
    body = sent(call("responses", model("messages"), tools=tools, tool_choice=choice))
    assert ([tool["name"] for tool in body["tools"]], body["tool_choice"]) == (["b"], {"type": "any"})


def test_more_tools_than_a_model_takes_bar_it():
    tools = [{"name": f"f{number}", "input_schema": {}} for number in range(129)]
    obstacles = parse("messages", hello("messages", tools=tools)).obstacles(map(strict_model, STRICT))
    assert obstacles.keys() == {"gpt-5.5", "gpt-4o-mini"}


@pytest.mark.parametrize(
    ("fields", "is_short"),
    [
        ({"endpoint": "https://api.mistral.ai/v1"}, True),
        ({"upstream_model": "mistralai/Devstral-Small-2"}, True),
        ({"upstream_model": "mistral-small", "quirks": {"short_call_ids": False}}, False),
        ({"quirks": {"short_call_ids": True}}, True),
        ({}, False),
    ],
)
def test_quirks_come_from_the_endpoint_or_the_upstream_model_unless_the_entry_says(fields, is_short):
    _, said, result = sent(call("chat", model(**fields), messages=[USER, *calling("call_abc123")]))[
        "messages"
    ]
    assert said["tool_calls"][0]["id"] == result["tool_call_id"]
    assert result["tool_call_id"].isalnum() == (len(result["tool_call_id"]) == 9) == is_short


def test_fitting_for_one_model_leaves_the_request_whole_for_the_next():
    for client in APIS:
        request = parse(client, Loop(client).body)
        for name in STRICT:
            assert (
                request.call(strict_model(name), KEY).body
                == parse(client, Loop(client).body).call(strict_model(name), KEY).body
            )
