"""Whose a request is, and what each application keeps to itself."""

import pytest

from tests.support.core import LARGE, MEDIUM, SMALL, Desk, application, config_of, model
from turnout.domain.errors import Refused
from turnout.domain.events import Escalation
from turnout.domain.facts import Caller
from turnout.domain.ids import trace_parts
from turnout.routing.target import target_of
from turnout.state.commands import SetMode, SetOverride

MODELS = [model("tiny", 0.00001), SMALL, MEDIUM, LARGE]
APPLICATIONS = [application("batch", "small"), application("chat", models=["medium", "large"])]
ALIASES = {"claude-opus": "large", "claude-*": "auto:chat", "gpt[4]?*": "auto:batch", "*l": "auto:batch"}
CONFIG = config_of(MODELS, applications=APPLICATIONS, routing={"aliases": ALIASES})


def desk_with(*rules):
    return Desk(config_of(MODELS, rules, applications=APPLICATIONS))


def pinned(name, **more):
    return {"id": "pin", "pinned": True, "action": {"model": name}, **more}


@pytest.mark.parametrize(
    ("asked", "of_key", "expected"),
    [
        ("auto", None, ("default", None)),
        ("auto", "chat", ("chat", None)),
        ("auto:batch", None, ("batch", None)),
        ("auto:chat", "chat", ("chat", None)),
        ("small", "chat", ("chat", "small")),
        ("claude-opus", None, ("default", "large")),
        ("claude-haiku-l", None, ("chat", None)),
        ("gpt[4]?-mini", None, ("batch", None)),
    ],
)
def test_the_application_is_the_models_else_the_keys_else_default(asked, of_key, expected):
    target = target_of(CONFIG, asked, Caller(application=of_key))
    assert (target.application.name, target.named) == expected


@pytest.mark.parametrize(
    ("asked", "of_key", "status", "cause"),
    [
        ("auto:bach", None, 404, "no application is named 'bach'; did you mean 'batch'"),
        ("auto:", None, 404, "no application is named ''"),
        ("auto:batch", "chat", 403, "belongs to the application 'chat', so it may not use 'batch'"),
        ("auto:absent", "chat", 403, "may not use 'absent'"),
        ("claude-haiku", "batch", 403, "may not use 'chat'"),
        ("batch", None, 404, "ask for 'auto', 'auto:APPLICATION' or a model"),
        ("Auto", None, 404, "did you mean 'auto'"),
        ("mediun", None, 404, "did you mean 'medium'"),
        ("gpt4o-mini", None, 404, "no model has that name"),
        ("claude-" + "x" * 300, None, 404, "no model has that name"),
    ],
)
def test_an_unknown_application_and_anothers_are_refused_by_name(asked, of_key, status, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        target_of(CONFIG, asked, Caller(application=of_key))
    assert refusal.value.status == status


@pytest.mark.parametrize(
    ("asked", "caller"),
    [("mediun", Caller(allowed_models=frozenset({"small"}))), ("Auto:batch", Caller(application="chat"))],
)
def test_no_name_is_suggested_that_the_key_may_not_use(asked, caller):
    with pytest.raises(Refused, match="no model has that name") as refusal:
        target_of(CONFIG, asked, caller)
    assert not any(name in str(refusal.value) for name in ("medium", "batch"))


def test_a_rule_that_tests_the_application_fires_in_no_other():
    desk = desk_with(pinned("medium", condition={"application": ["batch"]}))
    fired = [
        desk.ask(model=name).event.reason == "pinned-rule" for name in ("auto:batch", "auto:chat", "auto")
    ]
    assert fired == [True, False, False]


def test_a_pinned_rule_refuses_where_its_models_are_outside_the_application():
    with pytest.raises(Refused, match=r"pinned rule pin.*small: it is not among the models of chat"):
        desk_with(pinned("small")).ask(model="auto:chat")


def test_each_application_has_the_whole_of_a_rules_rate_limit():
    desk = desk_with(pinned("medium", rate_limit="1req/hour"))
    reasons = [desk.ask(model=f"auto:{name}").event.reason for name in ("batch", "batch", "chat", "chat")]
    assert [reason == "pinned-rule" for reason in reasons] == [True, False, True, False]


def test_one_applications_intents_use_up_no_room_of_another():
    desk = desk_with()
    for number in range(200):
        desk.ask(model="auto:batch", caller=Caller(intent=f"made-up-{number}"))
    intents = [
        desk.ask(model=name, caller=Caller(intent="new")).event.situation.intent
        for name in ("auto:batch", "auto:chat")
    ]
    assert [intent == "new" for intent in intents] == [False, True]


def test_a_stay_an_escalation_and_an_override_bind_only_their_own_application():
    desk, caller = desk_with(), Caller(user_id="ann", session_id="s", intent="faq")
    first = desk.ask(model="auto:batch", caller=caller).event
    assert desk.ask(model="auto:batch", caller=caller).event.sticky
    assert not desk.ask(model="auto:chat", caller=caller).event.sticky
    desk.shared.remember(Escalation(session=trace_parts(first.id).session, until_ms=desk.now_ms + 1000))
    desk.command(SetOverride, application="chat", intent="faq", model="medium")
    reasons = [
        desk.ask(model=name, caller=caller).event.reason for name in ("auto:batch", "auto:chat", "auto")
    ]
    assert reasons[:2] == ["escalated", "override"]
    assert reasons[2] not in reasons[:2]


def test_nothing_dearer_than_the_baseline_or_outside_the_models_is_drawn_whatever_is_declared():
    models = [*MODELS[:2], MEDIUM | {"capabilities": ["faq"]}, LARGE]
    desk = Desk(config_of(models, applications=APPLICATIONS))
    batch, chat = (desk.ask(model=name, caller=Caller(intent="faq")) for name in ("auto:batch", "auto:chat"))
    assert set(batch.event.probabilities) == {"tiny", "small"}
    assert {*chat.event.probabilities, *chat.fallback_chain} == {"medium", "large"}


@pytest.mark.parametrize(
    ("unhealthy", "order"),
    [
        ((), ["small", "medium", "large", "tiny"]),
        (("small",), ["medium", "large", "tiny", "small"]),
        (("small", "medium", "large"), ["tiny", "small", "medium", "large"]),
    ],
)
def test_a_cheap_baselines_work_goes_to_the_nearest_stronger_model_and_not_the_dearest(unhealthy, order):
    desk = desk_with()
    desk.command(SetMode, mode="baseline")
    decision = desk.ask(model="auto:batch", unhealthy=unhealthy)
    assert [decision.event.model, *decision.fallback_chain] == order


def test_the_turns_that_follow_from_one_draw_are_one_episode():
    desk, caller = desk_with(), Caller(session_id="s")
    first, second = (desk.ask(caller=caller).event for _ in range(2))
    after_a_tool = desk.ask(caller=caller, bound_model=first.model).event
    assert first.episode == second.episode == after_a_tool.episode == first.id
    alone = desk.ask().event
    assert alone.episode == alone.id
    assert desk.ask(bound_model="small").event.episode == ""
