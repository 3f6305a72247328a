"""A pinned rule reaches only the models that it names. Where they fail, no other model sees the request."""

import pytest

from tests.support.billing import change, choice_of
from tests.support.dialects import APIS, WEATHER, hello
from tests.support.gateway import eventually, in_thread, model
from tests.support.provider import Provider, Script

KEY, NO_EU_KEY = "client-key-0123456789abcdef", "other-key-0123456789abcdef"
SETTINGS = {
    "routing": {"baseline_model": "large"},
    "cascade": {"enabled": True},
    "cache": {"enabled": True},
    "shadow_mode": {"sample_rate": 1, "judge_model": "large"},
    "semantics": {"classifier_model": "large"},
    "applications": [
        {"name": "narrow", "baseline_model": "large", "models": ["large"]},
        {"name": "shadowed", "baseline_model": "eu", "shadow_mode": {"enabled": True}},
    ],
    "auth": {
        "admin_token": "admin-token-0123456789abcdef",
        "api_keys": [{"name": "all", "key": KEY}, {"name": "no-eu", "key": NO_EU_KEY, "models": ["large"]}],
    },
}
RULES = [
    {"id": "eu", "pinned": True, "condition": {"region": ["eu"]}, "action": {"model": "eu"}},
    {
        "id": "swiss",
        "pinned": True,
        "condition": {"region": ["ch"]},
        "action": {"model": "eu", "fallback_chain": ["spare"]},
    },
]
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
TOOLS = {
    "chat": {"type": "function", "function": {"name": "weather", "parameters": WEATHER}},
    "responses": {"type": "function", "name": "weather", "parameters": WEATHER},
    "messages": {"name": "weather", "input_schema": WEATHER},
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Provider() as provider:
        models = [
            model("eu", provider, 0.002, context_tokens=1000),
            model("spare", provider, 0.001),
            model("large", provider, 0.01),
        ]
        with in_thread(tmp_path_factory.mktemp("gateway"), models, SETTINGS, RULES) as gateway:
            yield provider, gateway


@pytest.fixture
def provider(running):
    running[0].reset()
    return running[0]


@pytest.fixture
def gateway(running):
    return running[1]


def ask(gateway, api="chat", *, region="eu", key=KEY, cache="no-store", **fields):
    headers = {"authorization": f"Bearer {key}", "x-region": region, "cache-control": cache}
    return gateway.http.post(PATHS[api], json=hello(api, **fields), headers=headers)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", APIS)
class TestInEachApi:
    @pytest.mark.parametrize("status", [429, 500, 503])
    def test_the_models_failure_is_the_clients(self, gateway, provider, api, stream, status):
        provider.script("eu", Script(status=status))
        answer = ask(gateway, api, stream=stream)
        assert (answer.status_code, provider.models_called) == (status, ["eu"])

    @pytest.mark.parametrize("obstacle", ["tools", "length", "application"])
    def test_what_the_model_cannot_take_is_refused(self, gateway, provider, api, stream, obstacle):
        fields, cause = {
            "tools": ({"tools": [TOOLS[api]]}, "does not list tools"),
            "length": ({"max_output_tokens" if api == "responses" else "max_tokens": 2000}, "holds 1000"),
            "application": ({"model": "auto:narrow"}, "not among the models of narrow"),
        }[obstacle]
        answer = ask(gateway, api, stream=stream, **fields)
        assert (answer.status_code, provider.models_called) == (400, [])
        assert "pinned rule eu" in answer.json()["error"]["message"]
        assert cause in answer.json()["error"]["message"]

    def test_a_key_that_may_not_use_the_model_is_refused(self, gateway, provider, api, stream):
        answer = ask(gateway, api, key=NO_EU_KEY, stream=stream)
        assert (answer.status_code, provider.models_called) == (403, [])


def test_a_prompt_that_the_provider_finds_too_long_goes_to_no_larger_model(gateway, provider):
    provider.script("eu", Script(status=413))
    assert (ask(gateway).status_code, provider.models_called) == (413, ["eu"])


def test_the_cascade_settles_for_a_flawed_answer(gateway, provider):
    provider.script("eu", Script(text=""))
    assert (choice_of(ask(gateway)), provider.models_called) == (("eu", "pinned-rule"), ["eu"])


def test_fallback_ends_with_the_rules_own_chain(gateway, provider):
    for name in ("eu", "spare"):
        provider.script(name, Script(status=500))
    assert (ask(gateway, region="ch").status_code, sorted(provider.models_called)) == (500, ["eu", "spare"])


def test_an_unhealthy_model_keeps_its_pinned_requests(gateway, provider):
    provider.script("eu", Script(status=500))
    eventually(lambda: ask(gateway) and "eu" in gateway.status()["unhealthy_models"])
    assert (ask(gateway).status_code, {*provider.models_called}) == (500, {"eu"})


def test_another_models_cached_answer_is_not_given(gateway, provider):
    change(gateway, "policy/mode", application="default", mode="baseline")
    assert choice_of(ask(gateway, region="us", cache="")) == ("large", "baseline")
    assert choice_of(ask(gateway, cache="")) == ("eu", "pinned-rule")
    change(gateway, "policy/mode", mode="learning")


def test_shadow_mode_makes_no_second_call(gateway, provider):
    answer = ask(gateway, model="auto:shadowed")
    assert [attempt["model"] for attempt in gateway.trace(answer)["attempts"]] == ["eu"]
    assert provider.models_called == ["eu"]
