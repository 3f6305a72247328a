from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.gateway import model, two_models
from tests.support.provider import Script, Tokens
from tests.support.wire import ANSWER_HEADERS, BODIES
from turnout.config.load import load_config
from turnout.domain.errors import ConfigError

CHAT = BODIES["/v1/chat/completions"]
STATUS = "/api/v1/evolution/status"
NOON = 1_800_014_400.0  # on 15 January 2027


def auth(**key):
    keys = [{"name": "app", "key": "client-key", **key}, {"name": "other", "key": "other-key"}]
    return {"auth": {"admin_token": "admin-token", "api_keys": keys}}


def test_a_key_is_taken_from_any_of_three_headers_and_never_goes_upstream(start, provider):
    gateway = start(auth(), models=two_models(provider, api_key_env="KEY"), env={"KEY": "provider-key"})
    for headers in (
        {"authorization": "bearer client-key"},
        {"x-api-key": "client-key"},
        {"api-key": "client-key"},
    ):
        for name in ("small", "large"):
            answer = gateway.chat(model=name, headers={**headers, "x-user-id": "ann"})
            assert gateway.trace(answer)["key_name"] == "app"
    assert [call.headers.get("authorization") for call in provider.received] == [
        "Bearer provider-key",
        None,
    ] * 3
    assert not any(word in str(call.headers) for call in provider.received for word in ("client-key", "ann"))
    for key in (None, "wrong", "client-ke", "admin-token"):
        refused = gateway.chat(key=key)
        assert (refused.status_code, refused.headers.keys() >= ANSWER_HEADERS) == (401, True)
    assert gateway.http.get("/v1/models").status_code == 401
    assert gateway.http.post("/api/v1/route", json=CHAT).status_code == 401
    assert gateway.admin.post("/api/v1/route", json=CHAT).status_code == 200
    assert gateway.http.get("/readyz").status_code == 200


def test_a_clients_key_never_opens_the_admin_api(start):
    gateway = start(auth())
    assert gateway.admin.get(STATUS).status_code == 200
    assert gateway.http.get(STATUS, headers={"authorization": "Bearer client-key"}).status_code == 401
    assert gateway.http.get(STATUS).status_code == 401

    gateway.config_path.write_text('{"auth": {"api_keys": [{"name": "app", "key": "client-key"}]}}')
    gateway.on_loop(lambda it: it.reconfigure(load_config(gateway.config_path, {})))
    assert gateway.http.get(STATUS, headers={"authorization": "Bearer client-key"}).status_code == 403


def test_a_reload_cannot_take_the_keys_off_a_public_gateway(start):
    gateway = start(auth())
    gateway.gateway.admission.host = "192.0.2.1"  # as if it had been bound there
    gateway.config_path.write_text("{}")
    with pytest.raises(ConfigError, match=r"auth\.api_keys"):
        gateway.on_loop(lambda it: it.reconfigure(load_config(gateway.config_path, {})))
    assert (gateway.chat().status_code, gateway.chat(key="client-key").status_code) == (401, 200)


def test_a_key_limited_to_one_model_gets_an_error_rather_than_another_model(start, provider):
    models = [*two_models(provider), model("vectors", provider, api="embeddings")]
    gateway, headers = start(auth(models=["small"]), models=models), {"x-api-key": "client-key"}
    provider.script("small", Script(status=500))
    assert gateway.chat(headers=headers).status_code == 500
    assert gateway.chat(headers=headers, model="large").status_code == 403
    embedding = gateway.http.post("/v1/embeddings", json={"model": "vectors", "input": "a"}, headers=headers)
    assert (embedding.status_code, provider.models_called) == (403, ["small"])
    listed = gateway.http.get("/v1/models", headers=headers).json()["data"]
    assert [entry["id"] for entry in listed] == ["auto", "small"]


def test_a_rate_limit_says_when_to_come_back_and_outlasts_a_reload(start):
    now = [NOON]
    gateway = start(auth(rate_limit="2req/minute"), clock=lambda: now[0])
    assert [gateway.chat(key="client-key").status_code for _ in range(2)] == [200, 200]
    gateway.on_loop(lambda it: it.reconfigure(load_config(gateway.config_path, {})))
    refused = gateway.chat(key="client-key")
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "30")
    assert gateway.chat(key="other-key").status_code == 200
    now[0] += 30
    assert gateway.chat(key="client-key").status_code == 200


@pytest.mark.parametrize("limit", [{"max_tokens": 500}, {}])
def test_fifty_requests_at_once_on_a_budget_for_five_make_five_calls(start, provider, limit):
    gateway = start(auth(budget_usd=5 * 0.00101))
    provider.script("small", Script(usage=Tokens(input=10, output=500), delay_sec=0.05))
    with ThreadPoolExecutor(50) as pool:
        answers = list(pool.map(lambda _: gateway.chat(key="client-key", **limit), range(50)))
    assert sorted(answer.status_code for answer in answers) == [200] * 5 + [429] * 45
    assert len(provider.received) == 5
    refused = next(answer for answer in answers if answer.status_code == 429)
    assert (refused.json()["error"]["code"], refused.headers["x-should-retry"]) == (
        "budget_exceeded",
        "false",
    )
    assert gateway.metric("router_budget_remaining_usd", key="app") == pytest.approx(0)


def test_a_token_limit_in_a_models_params_is_reserved_in_place_of_the_requests(start, provider):
    gateway = start(auth(budget_usd=5 * 0.00101), models=two_models(provider, params={"max_tokens": 500}))
    provider.script("small", Script(usage=Tokens(input=10, output=500), delay_sec=0.3))
    with ThreadPoolExecutor(20) as pool:
        answers = list(
            pool.map(lambda _: gateway.chat(key="client-key", model="small", max_tokens=1), range(20))
        )
    assert sorted(answer.status_code for answer in answers) == [200] * 5 + [429] * 15


def test_a_failed_call_gives_its_reservation_back_and_a_budget_renews_with_its_period(start, provider):
    now = [NOON]
    gateway = start(auth(budget_usd=0.001, budget_period="day"), clock=lambda: now[0])
    provider.script("small", Script(status=500), Script(usage=Tokens(input=0, output=500)))
    statuses = [gateway.chat(key="client-key", model="small").status_code for _ in range(3)]
    assert statuses == [500, 200, 429]
    assert gateway.chat(key="client-key").headers["retry-after"] == str(12 * 3600)
    now[0] += 12 * 3600
    assert gateway.chat(key="client-key").status_code == 200


def test_results_from_downstream_need_a_key_and_other_feedback_does_not(start):
    gateway = start(auth())
    trace_id = gateway.chat(key="client-key").headers["x-router-trace-id"]
    batch = [{"trace_id": trace_id, "event": event} for event in ("copy_text", "downstream_failure")]
    assert gateway.http.post("/feedback", json=batch).status_code == 401
    assert gateway.trace(trace_id)["reward"] is None
    assert gateway.feedback(trace_id, quality_score=4).status_code == 202
    assert gateway.trace(trace_id)["reward"] == 0.5
    assert gateway.http.post("/feedback", json=batch, headers={"x-api-key": "other-key"}).status_code == 202
    assert gateway.metric("router_feedback_received_total") == 3
