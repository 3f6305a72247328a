"""A Responses client may refer back to an answer, whichever API its model speaks."""

import json

import openai
import pytest

from tests.support.dialects import APIS, WEATHER
from tests.support.gateway import in_thread, model
from tests.support.provider import Provider, Script
from tests.support.provider_rules import House
from turnout.config.gateway import StoredResponsesSettings
from turnout_gateway.dialects.responses.memory import StoredResponses

KEYS = {name: f"{name}-key-0123456789abcdef" for name in ("ann", "bob")}
TOOLS = [{"type": "function", "name": "weather", "parameters": WEATHER}]
RULES = [
    {"id": "law", "pinned": True, "condition": {"contains_keywords": ["sue"]}, "action": {"model": "chat"}}
]
either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def running_provider():
    with Provider(strict={"chat": House("template"), "responses": House(), "messages": House()}) as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    yield running_provider
    assert running_provider.rejections == []


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    models = [
        model(
            api,
            running_provider,
            0.001 * (1 + APIS.index(api)),
            api,
            supports=["tools"],
            max_output_tokens=8192,
        )
        for api in APIS
    ]
    keys = [{"name": name, "key": key} for name, key in KEYS.items()]
    settings = {"auth": {"api_keys": keys, "admin_token": "admin-token-0123456789abcdef"}}
    with in_thread(tmp_path_factory.mktemp("stored"), models, settings, RULES) as running:
        yield running


def create(gateway, name, *, stream=False, key="ann", **fields):
    responses = gateway.openai.with_options(api_key=KEYS[key]).responses
    answer = responses.create(model=name, stream=stream, **fields)
    return list(answer)[-1].response if stream else answer


def texts(provider):
    raw = json.dumps(provider.received[-1].body)
    return [each for each in ("Rules", "Hi", "Answer from", "More", "Last") if each in raw]


@either_way
@pytest.mark.parametrize("later", APIS)
@pytest.mark.parametrize("first", ["chat", "messages"])
def test_previous_response_id_brings_the_conversation_to_any_model(gateway, provider, first, later, stream):
    one = create(gateway, first, stream=stream, input="Hi", instructions="Rules")
    two = create(gateway, first, stream=stream, input="More", previous_response_id=one.id)
    three = create(gateway, later, stream=stream, input="Last", previous_response_id=two.id)
    assert texts(provider) == ["Hi", "Answer from", "More", "Last"]
    assert (one.store, three.previous_response_id) == (True, two.id)


@either_way
@pytest.mark.parametrize("upstream", APIS)
def test_references_to_the_items_of_a_tool_loop_get_an_answer(gateway, provider, upstream, stream):
    provider.script(upstream, Script(reasoning="Hm.", tool_calls=[("weather", {"city": "Oslo"})]), Script())
    history = [{"role": "user", "content": "Hi"}]
    for then in ({"type": "function_call_output", "output": "Rain"}, {"role": "user", "content": "More"}, {}):
        output = create(gateway, upstream, stream=stream, input=history, tools=TOOLS).output
        history += [{"type": "item_reference", "id": item.id} for item in output]
        history.append(then | ({"call_id": output[-1].call_id} if "output" in then else {}))
    if upstream != "responses":
        assert texts(provider) == ["Hi", "Answer from", "More"]
        assert b"Hm." in provider.received[-1].raw


def test_store_true_prefers_a_provider_that_stores_and_bars_no_model(gateway, provider):
    create(gateway, "auto", input="Hi", store=True)
    first = create(gateway, "chat", input="Hi", store=True)
    create(gateway, "chat", input="More", store=True, previous_response_id=first.id)
    create(gateway, "auto", input="May I sue?", store=True)
    assert provider.models_called == ["responses", "chat", "chat", "chat"]


@pytest.mark.parametrize(("store", "key"), [(False, "ann"), (True, "bob")])
def test_what_was_not_stored_or_is_another_keys_is_refused_by_its_field(gateway, provider, store, key):
    first = create(gateway, "chat", input="Hi", store=store)
    for field, fields in {
        "previous_response_id": {"previous_response_id": first.id, "input": "More"},
        "input[0].id": {"input": [{"id": first.output[0].id}]},
    }.items():
        with pytest.raises(openai.BadRequestError) as caught:
            create(gateway, "chat", key=key, **fields)
        assert caught.value.param == field
    assert len(provider.received) == 1


def test_the_trace_lists_what_was_changed_and_none_of_its_values(gateway, provider):
    answer = create(
        gateway,
        "chat",
        input="Hi",
        max_output_tokens=32_000,
        user="secret" * 20,
        tools=[{"type": "custom", "name": "secret"}],
        extra_body={"client_metadata": {"secret": "secret"}},
    )
    trace = gateway.trace(answer.id)
    assert trace["changes"] == {
        "client_metadata": "dropped",
        "max_tokens": "lowered",
        "tools[].type=custom": "carried",
        "user": "hashed",
    }
    assert trace["attempts"][0]["changes"] == trace["changes"]
    assert "secret" not in json.dumps(trace)


def test_the_memory_is_bounded_in_bytes_and_in_time_since_the_last_use():
    now = [0]
    stored = StoredResponses(StoredResponsesSettings(max_bytes=3000, ttl_sec=10), lambda: now[0])
    for id_, size in {"a": 1000, "b": 1000, "c": 1000, "huge": 4000}.items():
        stored.put("ann", id_, [{"text": "x" * size}])
    assert [bool(stored.get("ann", id_)) for id_ in ("a", "b", "c", "huge")] == [False, True, True, False]
    now[0] = 9
    stored.get("ann", "b")
    now[0] = 11
    assert [bool(stored.get("ann", id_)) for id_ in "bc"] == [True, False]
