import msgspec
import pytest

from benchmarks.simulations import THREE, table_of
from benchmarks.world import World, raters
from tests.support.core import LARGE, MEDIUM, SMALL, default_of, model
from turnout.domain.events import Situation
from turnout.policy.chances import Policy
from turnout.policy.findings import Findings, Head
from turnout.policy.snapshot import Snapshot
from turnout.semantics.projection import FEATURE_DIMENSIONS, FEATURE_SCALE


def situation(**facts):
    usual = {"intent": "intent-0", "eligible": ("small", "medium", "large"), "baseline": "large"}
    return Situation(prompt_chars=800, input_tokens=200, **(usual | facts))


def cold(floor=0.995):
    return Policy(Snapshot(), default_of((SMALL, MEDIUM, LARGE), routing={"quality_floor": floor}))


@pytest.fixture(scope="module")
def world():
    world = World(
        table_of(THREE, (0.8, 0.6, 0.95), (0.9, 0.5, 0.1)), 0, users=raters(1), floor=0.98, per_update=50
    )
    world.run(1000)
    return world


@pytest.mark.parametrize("floor", [1, 0.995, 0.5])
def test_with_no_grounds_the_baseline_answers_and_under_15_percent_explores(floor):
    chances = cold(floor).distribution(situation())
    assert chances["large"] > 0.85
    assert chances["small"] == chances["medium"] > 0
    assert sum(chances.values()) == pytest.approx(1)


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


def test_a_new_rule_is_followed_whatever_its_model_did_elsewhere(world):
    ruled = situation(intent="intent-1", suggested_model="small", suggested_by="rule", rule_id="new")
    assert world.policy.distribution(ruled)["small"] >= 0.95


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


def test_the_work_of_an_absent_baseline_goes_to_the_model_in_its_place(world):
    asked = situation(intent="intent-1", eligible=("small", "medium"), baseline="medium")
    chances = world.policy.distribution(asked)
    assert set(chances) <= {"small", "medium"}
    assert chances["medium"] > 0.9


def test_what_was_learned_reads_as_a_table(world):
    table = world.policy.table()
    assert table["intent-0"]["small"] > 0.7
    assert "small" not in table["intent-1"]


def test_the_critic_steers_only_requests_in_its_own_feature_space(world):
    head = Head(weights=(0.5 * FEATURE_SCALE / 100,) + (0.0,) * (FEATURE_DIMENSIONS - 1))
    findings = Findings(id="f", time_ms=0, encoder="e", heads={"small": head}, by_intent={"intent-1": {}})
    policy = Policy(msgspec.structs.replace(world.snapshot, findings=findings), world.policy.application)
    features = bytes([100]) + bytes(FEATURE_DIMENSIONS - 1)
    easy, foreign = (
        situation(intent="intent-1", features=features, encoder=encoder) for encoder in ("e", "other")
    )
    assert policy.forecast(easy, "small").correction == pytest.approx(0.5)
    assert policy.distribution(easy)["small"] > 0.7
    assert policy.distribution(foreign).get("small", 0) < 0.05
