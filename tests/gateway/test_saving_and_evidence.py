"""The saving against the provider's own bill, and what counts as evidence."""

import json
import time
from decimal import Decimal

import pytest

from tests.support.billing import await_updates, change, read
from tests.support.dialects import APIS, hello, parse
from tests.support.gateway import SECRET, eventually, model, trace_id_of
from tests.support.provider import COUNTED, Price, Provider, Script
from tests.support.sink import sink
from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import NONCE_BYTES

pytestmark = pytest.mark.usefixtures("seeded")

SETTINGS = {
    "secret": SECRET,
    "rule_engine": {"rule_update_interval_sec": 0.1},
    "evolution_agent": {"silent_period_sec": 0},
    "routing": {"baseline_model": "large", "quality_floor": 0.95},
}
PRICES = {"large": Price(3, 6, cached=Decimal("0.3")), "small": Price(Decimal("1.2"), Decimal("2.4"))}
MANUAL = "Read the file before you change it " * 460
"""About 4,000 tokens."""
TO_SMALL = [{"id": "all", "action": {"model": "small"}}]


@pytest.fixture
def provider():
    """Only `large` has a prompt cache."""
    with Provider(PRICES, caching=["large"]) as provider:
        calling_tools(provider)
        yield provider


def calling_tools(provider):
    for name in PRICES:
        provider.script(name, Script(tool_calls=[("weather", {"city": "Oslo"})], usage=COUNTED))


def catalogue(provider, api="chat"):
    return [
        model("large", provider, 0.003, api, cost_per_1k_cached_input=0.0003),
        model("small", provider, 0.0012, api, supports=["tools"]),
    ]


def task(number):
    return [{"role": "system", "content": MANUAL}, {"role": "user", "content": f"Mend fault {number}."}]


def run_agent(gateway, runs, calls=3):
    for number in runs:
        messages = task(number)
        for _ in range(calls):
            said = gateway.chat(messages=messages).json()["choices"][0]["message"]
            messages += [
                said,
                {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": "Done"},
            ]


def true_saving(gateway, provider):
    """By the provider's bills: for what it was sent, and for the same calls all sent to the baseline."""
    bill, bodies = provider.bill(), [call.body for call in provider.received]
    with Provider(PRICES, caching=["large"]) as twin:
        calling_tools(twin)
        for body in bodies:
            gateway.http.post(twin.endpoint(), json=body | {"model": "large"}).raise_for_status()
        return 1 - bill / twin.bill()


def evidence_at(gateway, requests):
    eventually(lambda: read(gateway, "evidence")["requests"] == requests)
    await_updates(gateway)
    return read(gateway, "evidence")


def chance_of_small(gateway, **fields):
    return change(gateway, "route", **hello("chat", **fields))["probabilities"].get("small", 0)


@pytest.mark.parametrize("api", APIS)
def test_a_prompts_opening_and_what_its_previous_call_sent_are_counted(api):
    """A token for four letters, and four for each message."""
    system = "s" * 400
    turns = [{"role": role, "content": "word" * 10} for role in ("user", "assistant") * 2 + ("user",)]
    fields = {
        "chat": {"messages": [{"role": "system", "content": system}, *turns]},
        "responses": {"instructions": system, "input": turns},
        "messages": {"system": system, "messages": turns},
    }
    ask = parse(api, hello(api, **fields[api])).ask
    assert (ask.opening_tokens, ask.earlier_tokens, ask.input_tokens) == (104, 104 + 3 * 14, 104 + 5 * 14)


def test_cached_runs_leave_a_model_that_is_as_good_and_cheaper_by_the_token_alone(start, provider):
    gateway = start(SETTINGS, models=catalogue(provider), rules=None)
    grade = {"quality": 1, "input_tokens": 4000, "output_tokens": 5}
    rows = [
        {"id": n, "prompt": f"Mend fault {n}.", "outcomes": dict.fromkeys(PRICES, grade)} for n in range(300)
    ]
    gateway.admin.post("/api/v1/warm-start", content="\n".join(map(json.dumps, rows))).raise_for_status()
    assert chance_of_small(gateway, messages=task(0)) > 0.5
    run_agent(gateway, range(10))
    evidence_at(gateway, 30)
    assert chance_of_small(gateway, messages=task(0)) < 0.15
    run_agent(gateway, range(10, 40))
    saving = evidence_at(gateway, 120)["saving"]
    assert saving is None or saving["low"] <= true_saving(gateway, provider) <= saving["high"]


def test_a_bill_that_has_risen_is_a_negative_saving_everywhere_and_one_notice_while_frozen(start, provider):
    with sink() as hook:
        routing = SETTINGS["routing"] | {"holdout_rate": 0.4}
        settings = SETTINGS | {"routing": routing, "observability": {"webhook_url": hook.url}}
        gateway = start(settings, models=catalogue(provider), rules=TO_SMALL)
        change(gateway, "policy/mode", mode="frozen")
        run_agent(gateway, range(40))
        evidence, truth = evidence_at(gateway, 120), true_saving(gateway, provider)
        eventually(lambda: hook.bodies)
        await_updates(gateway, 5)
        assert [notice["kind"] for notice in gateway.status()["notices"]] == ["bill_higher"]
        assert len(hook.bodies) == 1
    saving = evidence["saving"]
    assert saving["low"] <= truth <= saving["high"] < 0
    assert gateway.status()["saving"] == saving
    assert gateway.metric("router_cost_saving_ratio") == saving["value"]
    assert evidence["cost_usd"] == pytest.approx(provider.bill())


def test_chats_and_then_cached_runs_that_are_all_on_the_baseline_save_nothing(start, provider):
    gateway = start(SETTINGS, models=catalogue(provider), rules=[{"id": "all", "action": {"model": "large"}}])
    for number in range(30):
        gateway.chat(f"Hello {number}")
    run_agent(gateway, range(4), calls=5)
    assert evidence_at(gateway, 50)["saving"] == pytest.approx({"value": 0, "low": 0, "high": 0}, abs=1e-6)


def test_a_history_that_the_provider_stores_is_priced_as_the_baseline_would_have_cached_it(start, provider):
    provider.script("small", Script(usage=COUNTED))
    gateway = start(SETTINGS, models=catalogue(provider, "responses"))
    first = gateway.openai.responses.create(model="auto", input=MANUAL, store=True)
    second = gateway.openai.responses.create(model="auto", input="Go on", previous_response_id=first.id)
    on_the_baseline = second.usage.input_tokens * 0.3e-6 + 5 * 6e-6
    assert gateway.trace(second.id)["baseline_cost_usd"] == pytest.approx(on_the_baseline, rel=0.02)


def test_exploring_stops_when_nobody_rates_and_the_status_says_why_until_a_rating_comes(start, provider):
    def ask_often(inner):
        for number in range(3000):
            ask, nonce = Ask(user_turns=("Hi",), input_tokens=5), number.to_bytes(NONCE_BYTES)
            decider = inner.stages.decider
            inner.transport.emit(decider.router.decide(ask, Caller(), decider.clock.now_ms(), nonce).event)

    gateway = start(SETTINGS, models=catalogue(provider), rules=None)
    answer = gateway.chat("Hi")
    assert chance_of_small(gateway) > 0
    gateway.on_loop(ask_often)
    eventually(lambda: "exploring has stopped" in gateway.status()["feedback"]["note"])
    assert chance_of_small(gateway) == 0
    gateway.feedback(answer, quality_score=5)
    eventually(lambda: "exploring has stopped" not in gateway.status()["feedback"]["note"])
    assert chance_of_small(gateway) > 0


def test_dwells_are_no_ratings_and_leave_a_users_cap_for_the_thumbs_down(start, provider):
    gateway = start(SETTINGS, models=catalogue(provider), rules=TO_SMALL)
    answers = [gateway.chat(f"Question {number}", user="ann") for number in range(6)]
    for answer in answers:
        gateway.feedback(answer, dwell_ms=15_000)
    gateway.feedback(answers[-1], event="inaccurate")
    assert gateway.trace(answers[-1])["counted"]
    assert evidence_at(gateway, 6)["ratings"] == 1


@pytest.mark.parametrize(("event", "counted"), [("downstream_success", 40), ("accurate", 5)])
def test_a_servers_results_all_count_and_the_status_says_when_the_cap_discards_most_ratings(
    start, provider, event, counted
):
    minutes_into_an_hour = 1_800_000_000 + 600
    gateway = start(
        SETTINGS, models=catalogue(provider), rules=None, clock=running_from(minutes_into_an_hour)
    )
    answers = [gateway.chat(f"Item {number}", user="batch") for number in range(40)]
    gateway.http.post("/feedback", json=[{"trace_id": trace_id_of(each), "event": event} for each in answers])
    assert evidence_at(gateway, 40)["ratings"] == counted
    assert ("max_ratings_per_user_hour" in gateway.status()["feedback"]["note"]) == (counted < 20)


def running_from(start_sec):
    began = time.monotonic()
    return lambda: start_sec + time.monotonic() - began
