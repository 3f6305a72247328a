import pytest

from tests.support.core import LARGE, MEDIUM, SMALL, application, config_of
from turnout.config.application import Remembered
from turnout.config.changes import notable_changes
from turnout.domain.errors import ConfigError

MODELS = [SMALL, MEDIUM, LARGE]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"applications": [{"name": "batch"}]}, "baseline_model"),
        ({"applications": [application("batch", "larg")]}, "no model is named 'larg'; did you mean 'large'"),
        ({"applications": [application("batch", models=["large", "tiny"])]}, "no model is named 'tiny'"),
        (
            {"applications": [application("batch", models=["small"])]},
            "'large' is not among the models of 'batch'",
        ),
        ({"routing": {"baseline_model": "large", "models": ["small"]}}, "not among the models of 'default'"),
        (
            {"applications": [application("batch"), application("Batch")]},
            "two applications are named 'Batch'",
        ),
        ({"applications": [application("Default")]}, "'Default' is the application that `routing` describes"),
        ({"applications": [application("a/b")]}, "name"),
        ({"applications": [application("a@b")]}, "name"),
        ({"applications": [application(f"a{n}") for n in range(101)]}, "applications.*100"),
        ({"routing": {"aliases": {"gpt": "auto:batch"}}}, "no application is named 'batch'"),
        (
            {"auth": {"api_keys": [{"name": "k", "key": "s", "application": "batch"}]}},
            "no application is named 'batch'",
        ),
    ],
)
def test_a_wrong_application_stops_the_start_and_is_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        config_of(MODELS, **settings)


@pytest.mark.parametrize(
    ("tested", "message"), [("bach", "'bach'.*did you mean 'batch'"), ("batch", "medium.*batch")]
)
def test_a_rule_must_test_a_known_application_that_has_its_model(tested, message):
    rule = {"id": "r", "condition": {"application": [tested]}, "action": {"model": "medium"}}
    with pytest.raises(ConfigError, match=message):
        config_of(MODELS, [rule], applications=[application("batch", "small", models=["small"])])


def test_there_may_be_a_hundred_beside_default():
    assert len(config_of(applications=[application(f"a{n}") for n in range(100)]).applications) == 101


def test_the_floor_and_the_holdout_are_those_of_routing_unless_set_and_the_models_are_not():
    found = config_of(
        MODELS,
        routing={"quality_floor": 0.9, "holdout_rate": 0.3, "models": ["small", "medium"]},
        applications=[application("plain"), application("own", quality_floor=0.8, holdout_rate=0)],
    ).applications
    assert [
        (each.baseline, each.quality_floor, each.holdout_rate, len(each.models)) for each in found.values()
    ] == [
        ("medium", 0.9, 0.3, 2),
        ("large", 0.9, 0.3, 3),
        ("large", 0.8, 0, 3),
    ]


SHADOW = {
    "enabled": (True, False),
    "sample_rate": (0.5, 0.1),
    "compare_metrics": (("latency_ms",), ("output_length",)),
    "judge_model": ("large", "small"),
    "daily_budget_usd": (3, 10),
    "max_in_flight": (4, 16),
}


@pytest.mark.parametrize("key", SHADOW)
def test_each_key_of_shadow_mode_is_inherited_alone_unless_the_application_sets_it(key):
    top, own = {name: values[0] for name, values in SHADOW.items()}, {key: SHADOW[key][1]}
    found = config_of(shadow_mode=top, applications=[application("batch", shadow_mode=own)]).applications
    assert found["batch"].shadow_mode.model_dump() == top | own
    assert found["default"].shadow_mode.model_dump() == top


def test_a_dearer_model_moves_no_remembered_baseline_and_the_reload_says_so():
    remembered = Remembered(baseline="medium")
    old, new = (config_of(models).remembering(remembered) for models in (MODELS[:2], MODELS))
    assert new.applications["default"].baseline == "medium"
    assert list(notable_changes(old, new)) == [
        "large is dearer than the baseline of default (medium), which does not change"
    ]


ON = {"enabled": True}


@pytest.mark.parametrize(
    ("audit", "shadow_mode", "judge", "cap_usd"),
    [
        ({"judge_model": "small", "daily_budget_usd": 3}, ON, None, 10),
        (ON | {"daily_budget_usd": 3}, {"judge_model": "small", "daily_budget_usd": 7}, "large", 3),
        (ON | {"daily_budget_usd": 3}, ON, "large", 3),
        (ON | {"daily_budget_usd": 3}, ON | {"judge_model": "small", "daily_budget_usd": 7}, "small", 7),
    ],
)
def test_the_keys_of_audit_and_of_shadow_mode_count_only_while_each_is_on(audit, shadow_mode, judge, cap_usd):
    found = config_of(audit=audit, shadow_mode=shadow_mode).application("default")
    assert (found.judge, found.audit_budget_usd) == (judge, cap_usd)


def test_an_unknown_judge_is_refused_by_its_place():
    with pytest.raises(ConfigError, match=r"audit.judge_model: no model is named 'lrage'"):
        config_of(audit={"judge_model": "lrage"})
