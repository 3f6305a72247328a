import time

import pytest

from tests.support.gateway import trace_id_of, two_models
from tests.support.provider import Script
from tests.support.wire import streamed_text

CASCADE, CACHE = {"cascade": {"enabled": True}}, {"cache": {"enabled": True, "ttl_sec": 60}}
SCHEMA = {"type": "object", "properties": {"km": {"type": "number"}}, "required": ["km"]}
AS_JSON = {"response_format": {"type": "json_schema", "json_schema": {"name": "distance", "schema": SCHEMA}}}


def said(answer):
    return answer.json()["choices"][0]["message"]["content"]


def test_both_are_off_by_default(gateway, provider):
    provider.script("small", Script(text=""))
    assert [said(gateway.chat()) or "" for _ in range(2)] == ["", ""]
    assert provider.models_called == ["small", "small"]


def test_the_cascade_passes_over_an_empty_or_misshapen_answer_and_pays_for_both(start, provider):
    gateway = start(CASCADE, models=two_models(provider, supports=["json_schema"]))
    provider.script("large", Script(text='{"km": 8}'))
    for text, flaw in (("", "empty"), ("Eight.", "not_json"), ('{"km": "8"}', "breaks_schema")):
        provider.script("small", Script(text=text))
        answer = gateway.chat(**AS_JSON)
        assert (said(answer), answer.headers["x-router-reason"]) == ('{"km": 8}', "cascade")
        trace = gateway.trace(answer)
        assert [(each["status"], each["error"]) for each in trace["attempts"]] == [
            ("rejected", flaw),
            ("ok", None),
        ]
        assert trace["cost_usd"] == pytest.approx(0.00002 + 0.0002)
    assert gateway.status()["models"]["small"]["errors"] == 0

    provider.script("large", Script(status=500))
    answer = gateway.chat(**AS_JSON)
    assert (said(answer), answer.headers["x-router-model-used"]) == ('{"km": "8"}', "small")
    assert (gateway.trace(answer)["model"], gateway.trace(answer)["status"]) == ("small", "ok")


def as_answer_to(again, first):
    return first.content.replace(trace_id_of(first).encode(), trace_id_of(again).encode())


def test_only_an_identical_request_under_the_same_key_is_answered_from_the_cache(start, provider):
    keys = [{"name": name, "key": name} for name in ("one", "two")]
    gateway = start({**CACHE, "auth": {"api_keys": keys, "admin_token": "admin"}})
    provider.script("small", *(Script(text=f"Answer {number}") for number in range(1, 6)))
    first, again = (gateway.chat("Convert 5 km to miles", key="one") for _ in range(2))
    assert (again.content, again.headers["x-router-reason"]) == (as_answer_to(again, first), "cache")
    trace = gateway.trace(again)
    assert (trace["cached"], trace["cost_usd"], trace["attempts"]) == (True, 0, [])
    assert trace["baseline_cost_usd"] == pytest.approx(0.0002)

    assert said(gateway.chat("Convert 50 km to miles", key="one")) == "Answer 2"
    assert said(gateway.chat("Convert 5 km to miles", key="two")) == "Answer 3"
    assert said(gateway.chat("Convert 5 km to miles", key="one", temperature=1)) == "Answer 4"
    assert (
        said(gateway.chat("Convert 5 km to miles", key="one", headers={"cache-control": "no-cache"}))
        == "Answer 5"
    )


def test_a_whole_stream_is_cached_and_a_broken_one_is_not(start, provider):
    gateway = start(CACHE)
    provider.script("small", Script(fault="close", fault_after=1), Script(text="Whole"))
    _, whole, again = (gateway.chat(stream=True) for _ in range(3))
    assert (streamed_text(again), again.content, len(provider.received)) == (
        "Whole",
        as_answer_to(again, whole),
        2,
    )


def test_an_answer_leaves_the_cache_when_it_is_old_or_complained_of(start, provider):
    now = [time.time()]
    gateway = start(CACHE, clock=lambda: now[0])
    provider.script("small", *(Script(text=f"Answer {number}") for number in range(1, 4)))
    gateway.feedback(gateway.chat(), event="copy_text")
    gateway.feedback(gateway.chat(), event="regenerate_click")
    assert [said(gateway.chat()) for _ in range(2)] == ["Answer 2", "Answer 2"]
    now[0] += 61
    assert said(gateway.chat()) == "Answer 3"


def test_a_pinned_request_never_gets_another_models_cached_answer(start):
    rules = [
        {"id": intent, "pinned": True, "condition": {"intent": [intent]}, "action": {"model": name}}
        for intent, name in (("chat", "small"), ("legal", "large"))
    ]
    gateway = start(CACHE, rules=rules)
    answers = [said(gateway.chat(headers={"x-user-intent": intent})) for intent in ("chat", "legal")]
    assert answers == ["Answer from small.", "Answer from large."]
