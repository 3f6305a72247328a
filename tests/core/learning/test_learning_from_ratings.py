"""A few hundred simulated requests, nearly all rated, with frequent updates."""

import pytest

from benchmarks.world import Raters
from tests.core.worlds import COMPLAINERS, COPIERS, capable, lively, share_after
from turnout.domain.events import Usage
from turnout.domain.facts import Ask, Caller
from turnout.state.commands import ChangeRules, SetMode
from turnout.state.control import fold

RULE = {"rules": [{"id": "r", "condition": {"intent": ["intent-0"]}, "action": {"model": "small"}}]}
ON_EVERYTHING = {"rules": [{"id": "all", "action": {"model": "small"}}], "holdout_rate": 0.2}


def command(world, kind, **fields):
    shared = world.loop.shared
    shared.control = fold(
        shared.control, kind(id=str(world.loop.now_ms), time_ms=world.loop.now_ms, **fields)
    )


@pytest.mark.parametrize("seed", range(4))
def test_traffic_moves_to_a_cheap_model_that_rates_as_well(seed):
    assert share_after(lively((0.85, 0.85), seed=seed, floor=0.9, per_update=50), 1200) > 0.7


def test_each_intent_gets_its_own_model_and_the_change_is_explained():
    world, changes = lively((0.8, 0.95), (0.9, 0.2), floor=0.95), []
    for _ in range(50):
        world.run(20)
        changes += world.snapshot.changes
    late = world.run(200)
    assert late.share("small", "intent-0") > 0.75
    assert late.share("small", "intent-1") < 0.2
    assert any(line.startswith("intent intent-0: small went from") and "ratings" in line for line in changes)


@pytest.mark.parametrize("belief", [{}, RULE, capable("small")])
@pytest.mark.parametrize("qualities", [(0.9, 0.3), (1, 0)])
def test_traffic_leaves_a_model_that_rates_clearly_worse(belief, qualities):
    assert share_after(lively(qualities, **belief), 150) < 0.1


def test_a_rule_is_followed_while_its_model_does_as_well():
    assert lively((0.9, 0.9), **RULE).run(600).share("small") > 0.8


def test_a_capability_gives_way_to_something_cheaper_that_is_as_good():
    world = lively((0.8, 0.8, 0.95), floor=0.95, **capable("medium"))
    assert world.run(20).share("medium") >= 0.85
    assert share_after(world, 1000) > 0.7


@pytest.mark.parametrize("users", [COPIERS, COMPLAINERS])
def test_one_sided_feedback_downgrades_nothing_and_says_so(users):
    world = lively((0.8, 0.8), floor=0.8, users=users)
    assert world.run(800).share("small") < 0.16
    assert not world.snapshot.feedback_fit
    assert "one-sided" in world.snapshot.feedback_note
    assert world.snapshot.estimates.quality is None


@pytest.mark.parametrize("users", [COPIERS, COMPLAINERS])
def test_one_sided_feedback_still_takes_a_rule_off_a_worse_model(users):
    world = lively((0.9, 0.3), users=users, **RULE)
    assert share_after(world, 900) < 0.1
    assert [(notice.kind, notice.model) for notice in world.snapshot.notices][:1] == [
        ("signal_rates", "small")
    ]


def test_weak_signals_alone_are_no_ratings():
    world = lively((0.8, 0.3), floor=0.8, users=Raters(1, 1, kind="dwell"))
    world.run(200)
    assert (world.snapshot.estimates.requests, world.snapshot.estimates.ratings) == (200, 0)


def test_the_silent_period_collects_and_changes_nothing():
    world = lively((0.7, 1), floor=0.95, silent_sec=900)
    assert world.run(600).share("small") < 0.16
    assert world.snapshot.changes == ()
    assert world.loop.now_ms < world.snapshot.silent_until_ms
    assert share_after(world, 40) > 0.7


def test_too_little_evidence_gives_no_figure():
    world = lively((0.8, 0.8))
    world.run(20)
    found = world.snapshot.estimates
    assert (found.baseline, found.saving, found.quality, found.smallest_visible_loss) == (
        "large",
        None,
        None,
        None,
    )


def test_a_lower_floor_is_forecast_to_save_more():
    world = lively((0.8, 0.6), floor=0.9, per_update=100)
    world.run(3000)
    savings = {option.floor: option.saving for option in world.snapshot.estimates.other_floors}
    # A share of 0.4 loses a tenth of the quality, and each such answer costs 2.4% of the baseline's.
    assert savings[0.9] == pytest.approx(0.39, abs=0.1)
    assert savings[0.995] < savings[0.98] < savings[0.95] < savings[0.9]


def test_a_rewritten_rule_gains_no_new_trust():
    world = lively((0.9, 0.2), **RULE)
    assert share_after(world, 300) < 0.1
    narrower = RULE["rules"][0] | {"condition": {"intent": ["intent-0"], "contains_keywords": ["request"]}}
    command(world, ChangeRules, rules={"r": narrower})
    assert world.run(100).share("small") < 0.1


def test_one_user_who_floods_ratings_does_not_move_the_policy():
    world = lively((0.8, 0.5), floor=0.95, per_update=100)
    loop, flooder = world.loop, Caller(intent="intent-0", user_id="flooder")
    for number in range(700):
        world.run(1)
        ask = Ask(user_turns=(f"flood {number}",), input_tokens=200)
        request = loop.router.decide(ask, flooder, loop.now_ms, loop.nonce()).event
        loop.answer(request, Usage(input_tokens=200, output_tokens=100))
        loop.signal(request.id, "quality_score", 1 if request.model == "small" else -1)
    world.run(1)  # delivers the last honest rating
    loop.update()
    assert world.snapshot.estimates.ratings == 700 + 5
    assert world.run(200).share("small") < 0.25


def test_quality_clearly_under_the_floor_is_a_retreat():
    world = lively((0.9, 0.4), silent_sec=3600, per_update=100, **ON_EVERYTHING)
    world.run(800)
    (notice,) = world.snapshot.notices
    assert notice.kind == "under_floor"
    assert "under the floor of 99.5%" in notice.message


def test_a_notice_that_falls_due_while_the_policy_is_frozen_keeps_one_id():
    world, ids = lively((0.9, 0.4), per_update=100, **ON_EVERYTHING), []
    command(world, SetMode, mode="frozen", held=world.snapshot)
    for _ in range(10):
        world.run(100)
        ids += [notice.id for notice in world.loop.shared.log("default").learned.notices]
    assert world.snapshot.version == 0
    assert len(ids) > 3
    assert len(set(ids)) == 1
    command(world, SetMode, mode="learning")
    world.run(100)
    assert [notice.id for notice in world.snapshot.notices] == ids[:1]


def test_a_model_that_gets_worse_is_named_in_one_notice_and_loses_its_traffic():
    world = lively((0.85, 0.85), floor=0.9, per_update=100, holdout_rate=0.2)
    assert share_after(world, 1500) > 0.6
    world.change({"intent-0": {"large": 0.85, "small": 0.2}})
    assert share_after(world, 400) < 0.25
    assert [each.model for each in world.snapshot.notices if each.kind == "model_worse"] == ["small"]


def matched_semantically(qualities):
    """These requests are read with low confidence, so the match is the second cheapest that qualifies."""
    strengths = {"small": 7, "medium": 8, "large": 9}
    models = {
        name: {"reasoning_strength": each, "knowledge_breadth": each} for name, each in strengths.items()
    }
    world, changes = lively(qualities, floor=0.95, models=models, per_update=50, holdout_rate=0.1), []
    first = world.run(49)
    for _ in range(20):
        world.run(50)
        changes += world.snapshot.changes
    return first, world.run(100), " ".join(changes)


def test_a_match_that_is_too_weak_is_left_as_underkill():
    first, last, changes = matched_semantically((0.9, 0.2, 0.2))
    assert first.share("medium") > 0.7 > 0.1 > last.share("medium")
    assert "as medium was underkill" in changes


def test_a_match_that_is_stronger_than_needed_is_left_as_overkill():
    first, last, changes = matched_semantically((0.8, 0.8, 0.95))
    assert first.share("medium") > 0.7 > 0.1 > last.share("medium")
    assert last.share("small") > 0.7
    assert "as medium was overkill" in changes


def test_a_task_that_the_baseline_fails_too_is_not_underkill():
    _, last, changes = matched_semantically((0.4, 0.45, 0.05))
    assert last.share("medium") > 0.7
    assert "underkill" not in changes
