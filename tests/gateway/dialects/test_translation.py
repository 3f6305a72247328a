import copy
import json
import random

import pytest

from tests.support.dialects import APIS, CROSSINGS, KEY, WEATHER, damaged, hello, model, parse, sent
from turnout.domain.errors import Refused

PNG = "data:image/png;base64,AAAA"
PDF = "data:application/pdf;base64,BBBB"
FUNCTION = {"name": "weather", "description": "Looks outside.", "parameters": WEATHER, "strict": True}
SCHEMA = {"name": "answer", "schema": WEATHER, "strict": True}
CALL = {"name": "weather", "arguments": '{"city":"Oslo"}'}

# One request, written out from each API's reference.
SAME_REQUEST = {
    "chat": {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "Where?"},
                    {"type": "image_url", "image_url": {"url": PNG}},
                    {"type": "file", "file": {"file_data": PDF, "filename": "map.pdf"}},
                ],
            },
            {
                "role": "assistant",
                "content": "Looking.",
                "tool_calls": [{"id": "c1", "type": "function", "function": CALL}],
            },
            {"role": "tool", "tool_call_id": "c1", "content": "Rain"},
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
        "parallel_tool_calls": False,
        "response_format": {"type": "json_schema", "json_schema": SCHEMA},
        "reasoning_effort": "high",
        "max_tokens": 99,
        "user": "ann",
    },
    "responses": {
        "input": [
            {"type": "message", "role": "system", "content": [{"type": "input_text", "text": "Be brief."}]},
            {
                "type": "message",
                "role": "user",
                "content": [
                    {"type": "input_text", "text": "Where?"},
                    {"type": "input_image", "image_url": PNG, "detail": "auto"},
                    {"type": "input_file", "file_data": PDF, "filename": "map.pdf"},
                ],
            },
            {"type": "message", "role": "assistant", "content": "Looking."},
            {"type": "function_call", "call_id": "c1", **CALL},
            {"type": "function_call_output", "call_id": "c1", "output": "Rain"},
        ],
        "tools": [{"type": "function", **FUNCTION}],
        "tool_choice": {"type": "function", "name": "weather"},
        "parallel_tool_calls": False,
        "text": {"format": {"type": "json_schema", **SCHEMA}},
        "reasoning": {"effort": "high"},
        "include": ["reasoning.encrypted_content"],
        "store": False,
        "max_output_tokens": 99,
        "user": "ann",
    },
    "messages": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "Where?"},
                    {
                        "type": "image",
                        "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"},
                    },
                    {
                        "type": "document",
                        "source": {"type": "base64", "media_type": "application/pdf", "data": "BBBB"},
                        "title": "map.pdf",
                    },
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "c1",
                        "content": [{"type": "text", "text": "Rain"}],
                    }
                ],
            },
        ],
        "tools": [
            {"name": "weather", "description": "Looks outside.", "input_schema": WEATHER, "strict": True}
        ],
        "tool_choice": {"type": "tool", "name": "weather", "disable_parallel_tool_use": True},
        "output_config": {"format": {"type": "json_schema", "schema": WEATHER}, "effort": "high"},
        "thinking": {"type": "adaptive"},
        "max_tokens": 99,
        "metadata": {"user_id": "ann"},
    },
}
ALIKE = {"temperature": 0, "top_p": 0.5, "novel": {"n": 10**30}}


def translated(client, upstream, body):
    return sent(parse(client, body).call(model(upstream, quirks={"cache_markers": "ignored"}), KEY))


@pytest.mark.parametrize(("client", "upstream"), CROSSINGS)
def test_a_request_is_put_to_another_api_in_that_apis_own_words(client, upstream):
    expected = SAME_REQUEST[upstream] | ALIKE | {"model": upstream}
    if (client, upstream) == ("messages", "responses"):
        expected["reasoning"] = {"effort": "high", "summary": "auto"}
    assert translated(client, upstream, SAME_REQUEST[client] | ALIKE | {"model": "auto"}) == expected


def random_chat(rng):
    def words():
        return "w" + "".join(rng.choices('ab "\\\n退😀_', k=rng.randrange(8)))

    def question():
        picture = {"type": "image_url", "image_url": {"url": rng.choice([PNG, "https://example.com/a.png"])}}
        return {
            "role": "user",
            "content": rng.choice([words(), [{"type": "text", "text": words()}, picture]]),
        }

    messages = [{"role": "system", "content": words()}] * rng.randrange(2) + [question()]
    for turn in range(rng.randrange(5)):
        arguments = json.dumps(
            {words(): rng.choice([10**25, words(), None])}, separators=(",", ":"), ensure_ascii=False
        )
        calls = [
            {
                "id": f"c{turn}{each}",
                "type": "function",
                "function": {"name": "weather", "arguments": arguments},
            }
            for each in range(rng.randrange(3))
        ]
        if calls:
            messages.append(
                {"role": "assistant", "content": rng.choice([None, words()]), "tool_calls": calls}
            )
            messages += [{"role": "tool", "tool_call_id": call["id"], "content": words()} for call in calls]
        else:
            messages.append({"role": "assistant", "content": words()})
        if not calls or rng.random() < 0.3:
            messages.append(question())
    settings = [(key, value) for key, value in (SAME_REQUEST["chat"] | ALIKE).items() if rng.random() < 0.5]
    always = {"model": "chat", "messages": messages, "max_tokens": 19, "tools": SAME_REQUEST["chat"]["tools"]}
    return {"tool_choice": rng.choice(["auto", "required"])} | dict(settings) | always


@pytest.mark.parametrize(
    "way", [("responses",), ("messages",), ("responses", "messages"), ("messages", "responses")]
)
def test_translations_round_trip(way):
    for seed in range(100):
        body = original = random_chat(random.Random(seed))
        for source, target in zip(("chat", *way), (*way, "chat"), strict=True):
            body = translated(source, target, body)
        assert body == original, seed


USER = {"role": "user", "content": "Hi"}


@pytest.mark.parametrize(
    ("client", "fields", "barred", "named"),
    [
        ("chat", {"n": 2}, {"responses", "messages"}, "`n`"),
        ("chat", {"seed": 0}, {"responses", "messages"}, "`seed`"),
        ("chat", {"logprobs": True}, {"responses", "messages"}, "`logprobs`"),
        ("chat", {"messages": [USER | {"mood": "sad"}]}, {"responses", "messages"}, "`messages[0].mood`"),
        ("chat", {"stop": "END"}, {"responses"}, "stop sequences"),
        ("chat", {"temperature": 1.5}, {"messages"}, "temperature"),
        ("chat", {"response_format": {"type": "json_object"}}, {"messages"}, "without a schema"),
        ("chat", {"moderation": {"model": "m"}}, {"messages"}, "`moderation`"),
        ("chat", {"input": "Other words"}, {"responses"}, "`input`"),
        ("chat", {"n": 1, "presence_penalty": 0, "logprobs": False, "store": False}, set(), ""),
        ("responses", {"previous_response_id": "resp_1"}, {"chat", "messages"}, "`previous_response_id`"),
        ("responses", {"include": ["message.output_text.logprobs"]}, {"chat", "messages"}, "`include`"),
        ("responses", {"reasoning": {"mode": "pro"}}, {"chat", "messages"}, "`reasoning.mode`"),
        (
            "responses",
            {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]},
            {"chat", "messages"},
            "shell",
        ),
        (
            "messages",
            {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
            {"chat", "responses"},
            "`tools[0]`, a web_search",
        ),
        ("responses", {"tools": [{"type": "web_search"}]}, {"chat", "messages"}, "`tools[0]`"),
        ("messages", {"top_k": 5}, {"chat", "responses"}, "`top_k`"),
        (
            "messages",
            {"messages": [USER, {"role": "assistant", "content": "{"}]},
            {"chat", "responses"},
            "`messages[1]`",
        ),
        (
            "messages",
            {"system": [{"type": "text", "text": "S", "cache_control": {"type": "ephemeral"}}]},
            set(),
            "",
        ),
    ],
)
def test_what_an_api_cannot_express_bars_its_models_and_is_named(client, fields, barred, named):
    request = parse(client, hello(client, **fields))
    obstacles = request.obstacles(map(model, APIS))
    assert obstacles.keys() == barred
    for api, why in obstacles.items():
        assert named in why
        with pytest.raises(Refused, match="cannot take this request"):
            request.call(model(api), KEY)


def test_a_failed_tool_and_its_picture_reach_a_chat_model():
    body = copy.deepcopy(SAME_REQUEST["messages"]) | {"model": "auto"}
    result = body["messages"][-1]["content"][0]
    result["is_error"] = True
    result["content"].append(body["messages"][0]["content"][1])
    assert translated("messages", "chat", body)["messages"][-2:] == [
        {"role": "tool", "tool_call_id": "c1", "content": "Error: Rain"},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": PNG}}]},
    ]


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({}, 4096),
        ({"max_output_tokens": 9000}, 9000),
        ({"max_output_tokens": 9000, "context_tokens": 1005}, 1000),
    ],
)
def test_anthropic_gets_the_limit_that_it_demands(fields, limit):
    assert sent(parse("chat", hello("chat")).call(model("messages", **fields), KEY))["max_tokens"] == limit


def test_a_tool_that_was_not_strict_does_not_become_so():
    body = hello("chat", tools=[{"type": "function", "function": {"name": "f"}}])
    assert translated("chat", "responses", body)["tools"][0]["strict"] is False


@pytest.mark.parametrize("client", APIS)
def test_a_damaged_request_is_refused_or_sent_and_never_crashes(client):
    outcomes = set()
    for seed in range(1000):
        body = damaged(SAME_REQUEST[client] | {"model": "auto", "note": "_tn"}, random.Random(seed))
        try:
            request = parse(client, body)
        except Refused:
            outcomes.add("refused")
            continue
        for each in map(model, APIS):
            outcomes.add("barred" if request.obstacle(each) else type(sent(request.call(each, KEY))))
    assert outcomes == {"refused", "barred", dict}
