import pytest

from tests.support.core import LARGE, MEDIUM, SMALL, config_of, model
from turnout_cli.check_notes import application_notes, notes_text

WRITTEN = {"routing": {"baseline_model": "large"}}
BATCH = {"name": "batch", "baseline_model": "medium", "models": ["medium"]}


def notes_of(config):
    return {name: application_notes(config, each) for name, each in config.applications.items()}


def warnings_of(*rules, small=SMALL):
    config = config_of([small, MEDIUM, LARGE], rules, applications=[BATCH], **WRITTEN)
    return {name: each.warnings for name, each in notes_of(config).items()}


def pinned(model, *chain, **more):
    return {"id": "eu", "pinned": True, "action": {"model": model, "fallback_chain": list(chain)}, **more}


def test_a_baseline_that_is_not_written_is_said_to_be_remembered():
    (warning,) = notes_of(config_of())["default"].warnings
    assert "the dearest model at the first start (today large) and is remembered" in warning
    assert notes_of(config_of(**WRITTEN))["default"].warnings == []


def test_a_model_dearer_than_an_applications_baseline_is_said_never_to_be_preferred():
    found = notes_of(config_of(applications=[{"name": "batch", "baseline_model": "small"}], **WRITTEN))
    (warning,) = found["batch"].warnings
    assert warning.startswith("Dearer than the baseline, small, and so never preferred: large.")
    assert found["default"].warnings == []


def test_a_key_that_may_use_none_of_its_applications_models_is_named():
    keys = [
        {"name": name, "key": f"{name}-key", "application": "batch", "models": [name]}
        for name in ("medium", "large")
    ]
    config = config_of([SMALL, MEDIUM, LARGE], applications=[BATCH], auth={"api_keys": keys}, **WRITTEN)
    assert {name: each.warnings for name, each in notes_of(config).items()} == {
        "default": [],
        "batch": ["The key large may use none of the application's models, so auto gets a 403."],
    }


@pytest.mark.parametrize(("cap_usd", "replicas", "warnings"), [(0.01, 1, 1), (0.011, 1, 0), (0.011, 2, 1)])
def test_a_cap_that_cannot_pay_for_one_audit_is_named(cap_usd, replicas, warnings):
    """256 tokens from small are $0.0005. The judge reads 406 for $0.0041, and writes 300 for $0.006."""
    settings = {"audit": {"enabled": True, "daily_budget_usd": cap_usd}, "auth": {"replicas": replicas}}
    config = config_of([model("small", 0.001), model("large", 0.01)], **settings, **WRITTEN)
    found = notes_of(config)["default"].warnings
    assert (
        sum("cannot pay for one audit, which must reserve about $0.0106" in each for each in found)
        == warnings
    )


def test_a_param_that_is_text_but_reads_as_a_number_is_named():
    small = {**SMALL, "params": {"temperature": "0,2", "top_p": 0.9, "reasoning_effort": "low"}}
    assert warnings_of(small=small)["default"] == [
        "params.temperature of small is sent as the text '0,2', not as a number or flag."
    ]


def test_a_pinned_rule_is_said_to_refuse_what_its_models_cannot_take():
    small = {
        **SMALL,
        "supports": ["json_schema", "audio", "video", "documents", "reasoning", "builtin_tools"],
    }
    assert warnings_of(pinned("small"), small=small) == {
        "default": [
            "The pinned rule eu has no fallback_chain, so its requests fail whenever small does.",
            "The pinned rule eu refuses requests that need what is not under the supports of small: "
            "tools, vision.",
        ],
        "batch": [
            "The pinned rule eu refuses all that it matches, since it names only small, "
            "outside the application's models."
        ],
    }


def test_a_pinned_rule_that_falls_back_to_the_baseline_refuses_nothing():
    assert warnings_of(pinned("medium", "large")) == {
        "default": [],
        "batch": ["The pinned rule eu cannot use large, outside the application's models."],
    }


@pytest.mark.parametrize(
    ("condition", "reaches_batch"),
    [
        ({"application": "default"}, False),
        ({"NOT": {"application": "batch"}}, False),
        ({"NOT": {"application": "batch", "region": "eu"}}, True),
        ({"NOT": {"NOT": {"application": "default"}}}, False),
        ({"region": "eu"}, True),
    ],
)
def test_a_rule_is_weighed_only_for_applications_that_it_or_its_parent_can_match(condition, reaches_batch):
    parent = {"id": "parent", "condition": condition, "action": {"model": "large"}}
    for rules in ([pinned("small", condition=condition)], [parent, pinned("small", parent="parent")]):
        assert bool(warnings_of(*rules)["batch"]) == reaches_batch


def test_a_hundred_applications_that_are_alike_are_described_once():
    applications = [{"name": f"app-{n}", "baseline_model": "large"} for n in range(99)]
    applications.append({"name": "odd", "baseline_model": "large", "shadow_mode": {"enabled": True}})
    lines = list(notes_text(list(notes_of(config_of(applications=applications, **WRITTEN)).values())))
    assert lines[:2] == ["Baselines:", "  large: every application"]
    assert lines[-3:-1] == ["  For odd:", "  - shadow_mode is on: the baseline answers every auto request."]
    assert len(lines) < 20


def keyed(*models):
    return {"auth": {"api_keys": [{"name": "app", "key": "app-key", "models": list(models)}]}}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "audit.enabled is false"),
        ({"shadow_mode": {"enabled": True}}, "shadow_mode has no judge_model"),
        ({"audit": {"enabled": True, "daily_budget_usd": 0}}, "daily_budget_usd is 0"),
        ({"audit": {"enabled": True, "judge_model": "medium"}, **keyed("small", "large")}, "judge, medium"),
        ({"audit": {"enabled": True}, **keyed("large")}, "a cheaper model"),
        ({"audit": {"enabled": True}, **keyed("small", "large")}, None),
        ({"shadow_mode": {"enabled": True, "judge_model": "large"}}, None),
    ],
)
def test_an_application_that_can_learn_nothing_without_feedback_is_told_why(settings, cause):
    *_, last = notes_of(config_of([SMALL, MEDIUM, LARGE], **WRITTEN, **settings))["default"].notes
    assert ("can learn nothing" in last) == (cause is not None)
    assert (cause or "up to $10 a day") in last
