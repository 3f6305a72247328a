import httpx
import pytest

from tests.support.gateway import eventually, in_thread, model
from tests.support.provider import Provider, Script, Tokens
from tests.support.provider_rules import House

POEM = "Write a short poem about my cat"
HARD = Script(
    text='Sure.\n```json\n{"reasoning": 0.95, "knowledge": "0.9", "generation": 1, "realtime": 0}\n```'
)
RULES = [
    {
        "id": "legal",
        "pinned": True,
        "condition": {"contains_keywords": "lawyer"},
        "action": {"model": "large"},
    }
]
ALL, NARROW, BROKE = "key-for-all-models-0001", "key-without-light-0002", "key-with-a-budget-0003"
KEYS = [
    {"name": "all", "key": ALL},
    {"name": "narrow", "key": NARROW, "models": ["small", "large"]},
    {"name": "broke", "key": BROKE, "budget_usd": 0.0001},
]


@pytest.fixture
def provider():
    with Provider(strict={"light": House()}) as provider:
        provider.script("light", HARD)
        yield provider


@pytest.fixture
def start(tmp_path, provider):
    def start(timeout_sec=30):
        models = [
            model("light", provider, 0.0001),
            model("small", provider, 0.001, reasoning_strength=4, knowledge_breadth=5),
            model("large", provider, 0.01, reasoning_strength=9, knowledge_breadth=9),
        ]
        settings = {
            "semantics": {"classifier_model": "light", "classifier_timeout_sec": timeout_sec},
            "auth": {"api_keys": KEYS, "admin_token": "token-for-the-admin-0004"},
        }
        return in_thread(tmp_path, models, settings, RULES)

    return start


def consulted(provider):
    return [call for call in provider.calls_to("light") if call.body["messages"][0]["role"] == "system"]


def outcome(gateway, answer):
    def ended():
        found = gateway.on_loop(lambda g: g.transport.trace(answer.headers["x-router-trace-id"]))
        return found and found.response and found

    return eventually(ended)


def test_the_models_rating_routes_and_is_costed_once_an_hour(start, provider):
    with start() as gateway:
        first, second = (outcome(gateway, gateway.chat(POEM, key=ALL)) for _ in range(2))
    for each in (first, second):
        assert (each.request.situation.needs, each.request.situation.suggested_model) == (
            (0.95, 0.9, 1, 0),
            "large",
        )
    rating, answer = first.response.attempts
    assert (rating.model, rating.purpose, answer.purpose) == ("light", "classifier", "answer")
    assert rating.cost_usd > 0
    assert first.response.cost_usd == pytest.approx(rating.cost_usd + answer.cost_usd)
    assert [attempt.purpose for attempt in second.response.attempts] == ["answer"]
    assert [call.body["messages"][1]["content"] for call in consulted(provider)] == [POEM]


def test_it_never_sees_a_pinned_or_named_request_or_one_whose_key_excludes_it(start, provider):
    pinned = "Write a letter to my lawyer"
    turns = [("user", pinned), ("assistant", "Dear Sir,"), ("user", "yes, go on")]
    with start() as gateway:
        answers = [
            gateway.chat(pinned, key=ALL),
            gateway.chat(key=ALL, messages=[{"role": role, "content": text} for role, text in turns]),
            gateway.chat(POEM, key=ALL, model="small"),
            gateway.chat(POEM, key=NARROW),
            gateway.chat(POEM, key=ALL, headers={"x-user-intent": "math"}),
        ]
        assert [answer.status_code for answer in answers] == [200] * 5
        assert not consulted(provider)
        gateway.chat(POEM, key=ALL)
        assert len(consulted(provider)) == 1


@pytest.mark.parametrize(
    "script",
    [
        Script(fault="stall"),
        Script(status=500),
        Script(text="Roses are red"),
        Script(text='{"reasoning": 7, "knowledge": 0, "generation": 0, "realtime": 0}'),
    ],
    ids=["stall", "error", "no rating", "out of range"],
)
def test_without_a_rating_the_local_one_stands_and_the_model_is_left_to_rest(start, provider, script):
    provider.script("light", lambda call: script if len(call.body["messages"]) == 2 else Script())
    with start(timeout_sec=0.2 if script.fault else 30) as gateway:
        outcomes = [outcome(gateway, gateway.chat(POEM, key=ALL)) for _ in range(5)]
    assert {(each.response.status, each.request.situation.suggested_model) for each in outcomes} == {
        ("ok", "small")
    }
    assert [each.response.attempts[0].purpose for each in outcomes] == ["classifier"] * 3 + ["answer"] * 2


def test_its_cost_is_recorded_when_the_budget_then_refuses_the_answer(start, provider):
    provider.script("light", Script(text=HARD.text, usage=Tokens(5000, 20)))
    with start() as gateway:
        answer = gateway.chat(POEM, key=BROKE)
        response = outcome(gateway, answer).response
    assert (answer.status_code, response.status) == (429, "error")
    assert response.cost_usd == pytest.approx(5 * 0.0001 + 0.02 * 0.0002)


def test_a_client_that_leaves_ends_the_call(start, provider):
    provider.script("light", Script(fault="stall"))
    body = {"model": "auto", "messages": [{"role": "user", "content": POEM}]}
    with start() as gateway:
        with pytest.raises(httpx.TimeoutException):
            gateway.http.post("/v1/chat/completions", json=body, headers={"x-api-key": ALL}, timeout=1)
        eventually(lambda: gateway.metric("router_requests_total", status="cancelled") == 1)
        assert provider.received[0].hung_up.wait(30)
    assert provider.models_called == ["light"]


def test_the_model_is_shown_the_question_without_its_wrapping(start, provider):
    with start() as gateway:
        answer = gateway.chat(f"<system-reminder>The task list is empty.</system-reminder>\n{POEM}", key=ALL)
        assert outcome(gateway, answer).request.situation.suggested_model == "large"
    assert [call.body["messages"][1]["content"] for call in consulted(provider)] == [POEM]
