import socket
import time
from email.utils import formatdate

import anthropic
import openai
import pytest

from tests.support.gateway import model, small_first, two_models
from tests.support.provider import Provider, Script
from tests.support.wire import ANSWER_HEADERS, BODIES, HELLO

KEY = "sk-provider-0123456789abcdef"


def forget_failures(gateway):
    gateway.on_loop(
        lambda inside: [
            inside.stages.providers.health.forget(each) for each in inside.config.catalog.values()
        ]
    )


def test_a_providers_failure_moves_on_to_the_next_model(start, provider):
    gateway = start({"timeouts": {"answer_sec": 1}})
    failures = {
        f"http_{status}": Script(status=status) for status in (401, 403, 404, 408, 429, 500, 503, 529)
    }
    failures |= {
        "connection_lost": Script(fault="reset"),
        "timeout": Script(fault="stall"),
        "bad_upstream_answer": Script(raw=b"<html>Sign in</html>"),
    }
    for code, script in failures.items():
        provider.script("small", script)
        answer = gateway.chat()
        assert (answer.headers["x-router-model-used"], answer.headers["x-router-reason"]) == (
            "large",
            "fallback",
        )
        trace = gateway.trace(answer)
        assert [(each["model"], each["error"]) for each in trace["attempts"]] == [
            ("small", code),
            ("large", None),
        ]
        assert (trace["status"], trace["randomised"], trace["cost_usd"]) == (
            "ok",
            False,
            pytest.approx(0.0002 + (0.000006 if code == "timeout" else 0)),  # a prompt of six tokens
        )
        forget_failures(gateway)


def test_a_model_that_cannot_be_reached_falls_back_and_its_address_is_not_shown(start, provider):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # bound but not listening, so it refuses
        port = closed.getsockname()[1]
        gateway = start(models=two_models(provider, endpoint=f"http://127.0.0.1:{port}/v1"))
        assert gateway.chat().headers["x-router-model-used"] == "large"
        named = gateway.chat(model="small")
    assert (named.status_code, named.json()["error"]["code"]) == (502, "upstream_connection")
    assert str(port) not in named.text


def test_the_callers_own_mistake_comes_back_as_it_is_and_harms_no_model(gateway, provider):
    provider.script("small", Script(status=400, message="no such temperature"))
    provider.script("large", Script(status=400, message="temperature must be at most 2"))
    for _ in range(12):
        answer = gateway.chat(temperature=3)
    assert (answer.status_code, answer.json()["error"]["message"]) == (400, "temperature must be at most 2")
    assert provider.models_called == ["small", "large"] * 12
    assert [each["errors"] for each in gateway.status()["models"].values()] == [0, 0]


def test_a_prompt_that_the_provider_finds_too_long_moves_on_only_to_a_larger_window(start, provider):
    models = [*two_models(provider, context_tokens=4000), model("tiny", provider, context_tokens=2000)]
    gateway = start(models=models, rules=small_first("tiny", "large"))
    provider.script(
        "small", Script(status=400, message="This model's maximum context length is 4000 tokens.")
    )
    assert gateway.chat().status_code == 200
    assert provider.models_called == ["small", "large"]


def test_when_every_model_is_rate_limited_the_client_gets_429_and_the_shortest_wait(gateway, provider):
    in_a_minute = formatdate(time.time() + 60, usegmt=True)
    for small, large, wait in (
        ({"retry-after": "7"}, {"retry-after": "7"}, "7"),
        ({"retry-after-ms": "2500"}, {"retry-after": in_a_minute}, "3"),
        ({"retry-after": "soon"}, {"retry-after": "inf"}, None),
    ):
        provider.script("small", Script(status=429, headers=small))
        provider.script("large", Script(status=429, headers=large))
        for stream in (False, True):
            answer = gateway.chat(stream=stream)
            assert (answer.status_code, answer.headers.get("retry-after")) == (429, wait)
            assert answer.headers.keys() >= ANSWER_HEADERS
    assert gateway.trace(answer)["status"] == "error"


def test_a_model_is_left_alone_for_as_long_as_its_retry_after_asks(start, provider):
    now = [time.time()]
    gateway = start(clock=lambda: now[0])
    provider.script("small", Script(status=429, headers={"retry-after": "20"}), Script())
    gateway.chat()
    now[0] += 19
    gateway.chat()
    now[0] += 2
    gateway.chat()
    assert provider.models_called == ["small", "large", "large", "small"]


def test_an_html_error_page_becomes_an_error_in_the_dialect_that_was_called(gateway, provider):
    for name in ("small", "large"):
        provider.script(name, Script(status=502, raw=b"<html><h1>502 Bad Gateway</h1></html>"))
    for path, body in BODIES.items():
        answer = gateway.http.post(path, json=body)
        assert (answer.status_code, answer.headers["content-type"]) == (502, "application/json")
        assert "<" not in answer.json()["error"]["message"]
        assert (answer.json().get("type") == "error") == (path == "/v1/messages")
    with pytest.raises(anthropic.InternalServerError) as raised:
        gateway.anthropic.messages.create(model="auto", messages=HELLO, max_tokens=9)
    assert gateway.trace(raised.value.request_id)["status"] == "error"


def test_a_named_model_has_no_fallback_and_an_unknown_name_is_404(gateway, provider):
    provider.script("small", Script(status=500))
    assert gateway.chat(model="small").status_code == 500
    with pytest.raises(openai.NotFoundError) as raised:
        gateway.openai.chat.completions.create(model="gpt-unknown", messages=HELLO)
    assert raised.value.response.headers.keys() >= ANSWER_HEADERS
    assert provider.models_called == ["small"]


def test_a_provider_that_refuses_turnouts_key_is_not_blamed_on_the_clients(start, provider):
    gateway = start(models=two_models(provider, api_key_env="KEY"), env={"KEY": KEY})
    for status in (400, 401, 403, 500):
        provider.script("small", Script(status=status, message=f"Incorrect API key provided: {KEY}"))
        answer = gateway.chat(model="small")
        assert answer.status_code == (500 if status == 500 else 502)
        assert KEY not in f"{answer.text}{answer.headers}{gateway.trace(answer)}"


def test_a_redirect_is_not_followed_and_cookies_are_not_kept(start, provider):
    endpoint = provider.url.replace("127.0.0.1", "localhost")  # cookies are never kept for a bare address
    gateway = start(models=two_models(provider, api_key_env="KEY", endpoint=endpoint), env={"KEY": KEY})
    with Provider() as elsewhere:
        moved = {"location": elsewhere.endpoint(), "set-cookie": "who=ann"}
        provider.script("small", Script(status=307, headers=moved))
        answers = [gateway.chat(model="small") for _ in range(2)]
        assert ([answer.status_code for answer in answers], elsewhere.received) == ([502, 502], [])
    assert not {"location", "set-cookie"} & answers[0].headers.keys()
    assert "cookie" not in provider.received[1].headers


def test_a_model_that_cannot_take_a_request_is_never_tried_even_when_the_others_fail(start, provider):
    gateway = start(models=two_models(provider, context_tokens=1000))
    provider.script("large", Script(status=500))
    image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    assert gateway.chat(image).status_code == 500
    assert gateway.chat("word " * 400, max_tokens=800).status_code == 500
    assert provider.models_called == ["large", "large"]
