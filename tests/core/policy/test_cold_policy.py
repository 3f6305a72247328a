import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from tests.core.worlds import lively
from tests.support.core import LARGE, MEDIUM, SMALL, default_of, model
from turnout.domain.events import Situation
from turnout.policy.chances import Policy
from turnout.policy.findings import Findings, Head
from turnout.policy.snapshot import Snapshot
from turnout.semantics.projection import FEATURE_DIMENSIONS, packed


def situation(**facts):
    usual = {"intent": "intent-0", "eligible": ("small", "medium", "large"), "baseline": "large"}
    return Situation(prompt_chars=800, input_tokens=200, **(usual | facts))


def cold(floor=0.995):
    return Policy(Snapshot(), default_of((SMALL, MEDIUM, LARGE), routing={"quality_floor": floor}))


@pytest.fixture(scope="module")
def world():
    world = lively((0.8, 0.6, 0.95), (0.9, 0.5, 0.1), floor=0.95, per_update=50, holdout_rate=0.3)
    world.run(1500)
    return world


@pytest.fixture(scope="module")
def policy(world):
    return Policy(world.snapshot, world.loop.router.config.applications["default"])


@pytest.mark.parametrize("floor", [0.995, 0.5])
def test_with_no_grounds_the_baseline_answers_and_under_15_percent_explores(floor):
    chances = cold(floor).distribution(situation())
    assert chances["large"] > 0.85
    assert chances["small"] == chances["medium"] > 0
    assert sum(chances.values()) == pytest.approx(1)


def test_a_floor_of_1_leaves_nothing_to_explore_with():
    assert cold(1).distribution(situation()) == {"large": 1}


def test_a_model_dearer_than_the_baseline_is_not_explored():
    application = default_of((SMALL, MEDIUM, LARGE), routing={"baseline_model": "medium"})
    assert set(Policy(Snapshot(), application).distribution(situation(baseline="medium"))) == {
        "small",
        "medium",
    }


@pytest.mark.parametrize("source", ["rule", "capability", "semantic"])
@pytest.mark.parametrize("believed", ["small", "medium", "large"])
def test_a_starting_belief_is_followed_nearly_always(source, believed):
    assert cold().distribution(situation(suggested_model=believed, suggested_by=source))[believed] >= 0.95


def test_a_new_rule_is_followed_whatever_its_model_did_elsewhere(policy):
    ruled = situation(intent="intent-1", suggested_model="small", suggested_by="rule", rule_id="new")
    assert policy.distribution(ruled)["small"] >= 0.95


def test_a_snapshot_outlives_changes_to_the_catalogue(world):
    stored = msgspec.json.decode(msgspec.json.encode(world.snapshot), type=Snapshot)
    policy = Policy(stored, default_of((SMALL, model("unseen", 0.002), LARGE)))
    asked = situation(eligible=("small", "unseen", "large"))
    chances = policy.distribution(asked)
    assert chances["small"] > 0.7
    assert set(chances) <= set(asked.eligible)
    assert sum(chances.values()) == pytest.approx(1)
    assert policy.ranking(asked) == ["small", "large", "unseen"]


def test_a_snapshot_made_for_another_baseline_is_not_used(world):
    application = default_of((SMALL, MEDIUM, LARGE), routing={"baseline_model": "medium"})
    assert Policy(world.snapshot, application).distribution(situation(baseline="medium"))["medium"] > 0.85


def test_the_work_of_an_absent_baseline_goes_to_the_model_in_its_place(policy):
    asked = situation(intent="intent-1", eligible=("small", "medium"), baseline="medium")
    chances = policy.distribution(asked)
    assert set(chances) <= {"small", "medium"}
    assert chances["medium"] > 0.9


def test_what_was_learned_reads_as_a_table(policy):
    table = policy.table()
    assert table["intent-0"]["small"] > 0.7
    assert table["intent-1"].get("small", 0) < 0.02


def test_the_critics_corrections_move_traffic_only_through_the_plan(policy):
    head = Head(weights=(0.5,) + (0.0,) * (FEATURE_DIMENSIONS - 1))
    findings = Findings(id="f", time_ms=0, encoder="e", heads={"small": head}, by_intent={"intent-1": {}})
    corrected = Policy(replace(policy.snapshot, findings=findings), policy.application)
    features = packed(np.eye(FEATURE_DIMENSIONS, dtype=np.float32)[0])
    easy, foreign = (
        situation(intent="intent-1", features=features, encoder=encoder) for encoder in ("e", "other")
    )
    assert corrected.quality(easy, "small") - policy.quality(easy, "small") == pytest.approx(0.5)
    assert (corrected.lean(easy), corrected.lean(foreign)) == (0.5, 0)
    assert corrected.distribution(replace(easy, lean=0.5)) == policy.distribution(foreign)
