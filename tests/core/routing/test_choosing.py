import random
from collections import Counter

import msgspec
import pytest

from tests.support.core import LARGE, MEDIUM, SMALL, START_MS, Desk, config_of, model
from turnout.domain.errors import Refused
from turnout.domain.facts import Caller
from turnout.routing.draw import draw
from turnout.state.commands import ChangeRules, SetMode, SetOverride

REFUNDS = {**SMALL, "capabilities": ["refund"]}
REFUND = Caller(intent="refund")
LAWYERS = {"id": "legal", "condition": {"contains_keywords": ["lawyer"]}, "action": {"model": "large"}}


def shares(desk, count=2000, **facts):
    picks = Counter(desk.ask(**facts).event.model for _ in range(count))
    return {name: picked / count for name, picked in picks.items()}


def test_with_nothing_declared_the_baseline_answers_and_a_little_explores():
    assert 0.85 < Desk(config_of([SMALL, MEDIUM, LARGE])).ask().event.probabilities["large"] < 0.995


def test_the_cheapest_model_that_lists_the_intent_gets_it_from_cold():
    models = [{**MEDIUM, "capabilities": ["refund"]}, REFUNDS, LARGE]
    assert shares(Desk(config_of(models)), caller=REFUND)["small"] > 0.85
    cautious = config_of(models, rule_engine={"cold_start_mode": "baseline"})
    assert shares(Desk(cautious), caller=REFUND)["large"] > 0.85


def test_the_logged_probabilities_are_those_of_the_draw():
    desk = Desk(config_of([SMALL, MEDIUM, LARGE], routing={"holdout_rate": 0.3}))
    events = [desk.ask().event for _ in range(6000)]
    for name in ("small", "medium", "large"):
        expected = sum(event.probabilities.get(name, 0) for event in events)
        assert sum(event.model == name for event in events) == pytest.approx(
            expected, abs=4 * expected**0.5 + 1
        )
    held_out = [event for event in events if event.arm == "holdout"]
    assert len(held_out) == pytest.approx(1800, abs=150)
    assert {(event.model, event.reason) for event in held_out} == {("large", "holdout")}
    assert all(sum(event.probabilities.values()) == pytest.approx(1) and event.randomised for event in events)


def test_a_small_change_of_chances_moves_few_conversations():
    before, after = {"a": 0.5, "b": 0.3, "c": 0.2}, {"a": 0.45, "b": 0.35, "c": 0.2}
    assert sum(draw(before, str(seed)) != draw(after, str(seed)) for seed in range(2000)) < 0.09 * 2000


def test_no_ineligible_model_is_ever_chosen_or_in_a_chain():
    rng = random.Random(0)
    models = [
        model("tiny", 0.0001, context_tokens=1000, capabilities=["refund"]),
        model("seeing", 0.001, supports=["vision"], max_output_tokens=100, capabilities=["long-context-8k"]),
        model("handy", 0.002, supports=["tools", "json-schema"]),
        LARGE,
    ]
    chained = {"model": "tiny", "fallback_chain": ["seeing", "handy", "large"]}
    desk = Desk(config_of(models, [{**LAWYERS, "pinned": True, "action": chained}]))
    desk.command(SetOverride, intent="moved", model="seeing")
    for _ in range(1500):
        requires = frozenset(rng.sample(["vision", "tools", "json_schema"], rng.choice([0, 0, 1, 2])))
        tokens, output = rng.choice([10, 900, 20_000]), rng.choice([None, 500])
        allowed = frozenset(rng.sample(["tiny", "seeing", "handy"], 2)) | {"large"}
        able = allowed & {
            "tiny" if not requires and tokens + (output or 0) <= 1000 else "",
            "seeing" if requires <= {"vision"} and tokens < 8000 else "",
            "handy" if "vision" not in requires else "",
            "large",
        }
        decision = desk.ask(
            *rng.choice([["lawyer"], ["hi"], ["hi", "more"]]),
            caller=Caller(allowed_models=allowed, intent=rng.choice(["refund", "moved"]), session_id="one"),
            unhealthy=rng.sample(["tiny", "seeing", "handy", "large"], rng.randrange(5)),
            bound_model=rng.choice([None, None, "tiny"]),
            requires=requires,
            input_tokens=tokens,
            max_output_tokens=output,
        )
        assert {decision.event.model, *decision.fallback_chain} <= able
        assert set(decision.ineligible) == {"tiny", "seeing", "handy", "large"} - able


def test_a_named_model_answers_alone_even_when_unhealthy():
    desk = Desk(config_of(routing={"holdout_rate": 1, "aliases": {"mini": "small", "gpt": "auto"}}))
    for name in ("small", "mini"):
        decision = desk.ask(model=name, unhealthy={"small"})
        assert (decision.event.model, decision.fallback_chain, decision.event.randomised) == (
            "small",
            (),
            False,
        )
    assert desk.ask(model="small", requires=frozenset({"reasoning"})).event.model == "small"
    assert desk.ask(model="gpt").event.reason == "holdout"


@pytest.mark.parametrize(
    ("facts", "status", "cause"),
    [
        ({"model": "other"}, 404, "no model has that name"),
        ({"model": "large", "caller": Caller(allowed_models=frozenset({"small"}))}, 403, "may not use large"),
        ({"model": "small", "requires": frozenset({"vision"})}, 400, "does not list vision under supports"),
        (
            {"input_tokens": 10_000},
            400,
            "large: the request needs about 7501 tokens, and its context holds 4000",
        ),
    ],
)
def test_a_request_that_no_model_may_take_is_refused_with_the_cause(facts, status, cause):
    desk = Desk(config_of([{**SMALL, "context_tokens": 1000}, {**LARGE, "context_tokens": 4000}]))
    with pytest.raises(Refused, match=cause) as refusal:
        desk.ask(**facts)
    assert refusal.value.status == status


def test_pins_go_in_their_order_and_are_never_held_out():
    pinned = {**LAWYERS, "pinned": True, "action": {"model": "small"}}
    desk = Desk(config_of([SMALL, MEDIUM, LARGE], [pinned], routing={"holdout_rate": 1}))
    desk.command(SetOverride, intent="Refund", model="medium", expires_ms=START_MS + 1000)

    def verdict(**facts):
        event = desk.ask("my lawyer", caller=REFUND, **facts).event
        assert not event.randomised
        return event.model, event.reason

    assert verdict(model="large", bound_model="small") == ("large", "named")
    assert verdict(bound_model="small") == ("small", "bound")
    assert verdict() == ("medium", "override")
    desk.now_ms += 1000
    assert verdict() == ("small", "pinned-rule")


def test_a_pinned_rule_with_an_empty_chain_sends_its_requests_nowhere_else():
    private = {**LAWYERS, "pinned": True, "action": {"model": "small", "fallback_chain": []}}
    desk = Desk(config_of(rules=[private]))
    decision = desk.ask("lawyer", unhealthy={"small"})
    assert (decision.event.model, decision.fallback_chain) == ("small", ())
    with pytest.raises(Refused, match="small: it does not list tools"):
        desk.ask("lawyer", requires=frozenset({"tools"}))


def test_a_rule_that_picks_the_baseline_always_fires_until_the_api_deletes_it():
    desk = Desk(config_of([REFUNDS, LARGE], [LAWYERS]))
    assert {desk.ask("lawyer", caller=REFUND).event.model for _ in range(300)} == {"large"}
    desk.command(ChangeRules, rules={"legal": None})
    assert desk.ask("lawyer", caller=REFUND).event.situation.suggested_model == "small"


def test_the_kill_switch_sends_everything_routed_to_the_baseline():
    desk = Desk(config_of([REFUNDS, LARGE]))
    desk.command(SetMode, mode="baseline")
    assert shares(desk, 200, caller=REFUND) == {"large": 1}
    assert desk.ask(model="small").event.model == "small"


def test_an_unhealthy_baseline_goes_last_and_its_work_to_the_next_strongest():
    desk = Desk(config_of([SMALL, MEDIUM, LARGE]))
    assert shares(desk, 500, unhealthy={"large"})["medium"] > 0.8
    assert desk.ask(unhealthy={"large"}).fallback_chain[-1] == "large"


def test_callers_cannot_grow_the_set_of_intents():
    desk = Desk(config_of([REFUNDS, LARGE]))
    intents = {desk.ask(caller=Caller(intent=f"made-up-{n}")).event.situation.intent for n in range(500)}
    assert len(intents) == 201
    assert desk.ask(caller=REFUND).event.situation.intent == "refund"


def test_a_decision_holds_no_text_of_the_users():
    caller = Caller(user_id="ann@example.com", session_id="anns-session")
    decision = Desk(config_of()).ask("annual report", "annual report", caller=caller, system="annex")
    assert b"ann" not in msgspec.msgpack.encode([decision.event, decision.stay])
