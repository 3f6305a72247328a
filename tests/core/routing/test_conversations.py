import msgspec
import pytest

from tests.support.core import LARGE, SMALL, Desk, config_of
from turnout.domain.cells import Kind
from turnout.domain.facts import Caller
from turnout.domain.ids import trace_parts
from turnout.routing import stickiness

MODELS = [{**SMALL, "capabilities": ["easy"]}, {**LARGE, "capabilities": ["hard"]}]


def models_of(desk, intents, session):
    return [desk.ask(caller=Caller(intent=intent, session_id=session)).event.model for intent in intents]


def test_a_conversation_moves_up_when_a_turn_needs_it_and_never_down():
    desk = Desk(config_of(MODELS))
    paths = [models_of(desk, ["easy", "easy", "hard", "easy"], f"s{n}") for n in range(200)]
    assert all(path[0] == path[1] and path[2] == path[3] for path in paths)
    assert sum(path == ["small", "small", "large", "large"] for path in paths) > 150


def test_a_rule_for_the_baseline_moves_a_conversation_on_any_turn():
    rule = {"id": "legal", "condition": {"contains_keywords": ["lawyer"]}, "action": {"model": "large"}}
    desk = Desk(config_of(MODELS, [rule]))
    for n in range(50):
        caller = Caller(intent="easy", session_id=str(n))
        first = desk.ask("hi", caller=caller).event
        second = desk.ask("hi", "my lawyer", caller=caller).event
        assert (second.model, second.previous_model) == ("large", "small" if first.model == "small" else None)


REFUNDS = {"id": "refunds", "condition": {"contains_keywords": ["refund"]}, "action": {"model": "small"}}


@pytest.mark.parametrize(
    ("turn", "intent", "stays"),
    [
        ("Thanks, how long will it take?", "billing", True),
        ("ok", None, True),
        ("好的，谢谢", None, True),
        ("Prove that the square root of 2 is irrational.", "billing", False),
        ("Write a Python function that balances a red-black tree.", None, False),
        ("ok", "contracts", False),
        ("And then it came in the wrong colour. " * 10, "billing", False),
    ],
)
def test_a_turn_that_matches_no_rule_stays_unless_it_shows_a_greater_need(turn, intent, stays):
    desk = Desk(config_of(rules=[REFUNDS]))
    later = []
    for n in range(40):
        if (
            desk.ask("A refund, please", caller=Caller(intent="billing", session_id=str(n))).event.model
            == "small"
        ):
            caller = Caller(intent=intent, session_id=str(n))
            later.append(desk.ask("A refund, please", turn, caller=caller).event.model)
    assert len(later) > 30
    assert set(later) == {"small"} if stays else later.count("large") > 0.75 * len(later)


def test_a_follow_up_is_judged_by_the_evidence_on_the_rule_that_began_its_conversation():
    desk, caller = Desk(config_of(rules=[REFUNDS])), Caller(session_id="s")
    first = desk.ask("A refund, please", caller=caller)
    later = desk.ask("ok", caller=caller).event.situation
    assert Kind.of(stickiness.as_first_drawn(first.stay, later)) == Kind.of(first.event.situation)
    assert Kind.of(later) != Kind.of(first.event.situation)


def test_a_pinned_rule_starts_a_stay_or_moves_it_up_but_never_down():
    lawyers = {"id": "legal", "condition": {"contains_keywords": ["lawyer"]}, "action": {"model": "large"}}
    rules = [{**rule, "pinned": True} for rule in (REFUNDS, lawyers)]
    desk, caller = Desk(config_of(MODELS, rules, routing={"holdout_rate": 0})), Caller(session_id="s")
    events = [
        desk.ask(turn, caller=caller).event for turn in ("refund", "ok", "lawyer", "ok", "refund", "ok")
    ]
    assert [event.model for event in events] == ["small", "small", "large", "large", "small", "large"]
    assert [(event.reason, event.arm) for event in events[1::2]] == [("sticky", "pinned")] * 3


def test_staying_does_not_get_round_a_rules_rate_limit():
    desk = Desk(config_of(rules=[{**REFUNDS, "rate_limit": "1req/hour"}], routing={"holdout_rate": 0}))
    turns = [desk.ask("A refund, please", caller=Caller(session_id="s")).event.model for _ in range(2)]
    assert turns == ["small", "large"]


def test_another_replica_keeps_the_conversation_and_its_draw():
    one, other = Desk(config_of(MODELS)), Desk(config_of(MODELS), seed=1)
    for n in range(50):
        first = one.ask("hi", caller=Caller(intent="hard", user_id=str(n)))
        other.shared.read_session(msgspec.json.encode(first.stay))
        second = other.ask("hi", "thanks", caller=Caller(intent="easy", user_id=str(n))).event
        assert (second.model, second.probabilities) == (first.event.model, first.event.probabilities)
        assert second.sticky


@pytest.mark.parametrize(("input_tokens", "moves_down"), [(200, True), (50_000, False)])
def test_without_stickiness_a_switch_must_outweigh_the_providers_cache(input_tokens, moves_down):
    cheaper = {**MODELS[0], "cost_per_1k_input": 0.004}
    models = [cheaper, {**MODELS[1], "cost_per_1k_cached_input": 0.001}]
    desk = Desk(config_of(models, session_stickiness=False))
    later = []
    for n in range(50):
        if models_of(desk, ["hard"], str(n)) == ["large"]:
            caller = Caller(intent="easy", session_id=str(n))
            later.append(desk.ask("hi", "thanks", caller=caller, input_tokens=input_tokens).event.model)
    assert ("small" in later) == moves_down


def test_who_shares_a_conversation():
    desk = Desk(config_of())

    def conversation(*turns, first_answer=None, **headers):
        return desk.ask(*turns, first_answer=first_answer, caller=Caller(**headers)).event.conversation

    assert conversation("hi") != conversation("hi")
    assert conversation("hi", "a", first_answer="Hello") == conversation("hi", "a", "b", first_answer="Hello")
    assert conversation("hi", "a", first_answer="Hello") != conversation("hi", "a", first_answer="Hey")
    assert conversation("hi", user_id="ann") == conversation("hi", "a", first_answer="Hey", user_id="ann")
    assert conversation("hi", user_id="ann") != conversation("hi", user_id="bo")
    assert conversation("hi", session_id="s") == conversation("other", session_id="s")
    assert conversation("hi", session_id="s") != conversation("hi", session_id="s", key_name="other")


def test_a_users_conversations_are_one_session_by_header_or_body():
    desk = Desk(config_of())
    events = [
        desk.ask("a", user="ann").event,
        desk.ask("b", caller=Caller(user_id="ann", session_id="s")).event,
    ]
    assert len({trace_parts(event.id).session for event in events}) == 1
