"""A few hundred simulated requests, nearly all rated, with frequent updates."""

import pytest

from benchmarks.simulations import THREE, TWO, table_of
from benchmarks.world import World, complainers, copiers, raters
from turnout.state.commands import ChangeRules
from turnout.state.control import fold

RULE = {"rules": [{"id": "r", "condition": {"intent": ["intent-0"]}, "action": {"model": "small"}}]}
CAPABILITY = {"capabilities": {"small": ["intent-0"]}}


def lively(qualities, seed=0, **settings):
    return World(qualities, seed, **({"users": raters(1), "per_update": 20} | settings))


def share_after(world, requests, model="small"):
    world.run(requests)
    return world.run(100).share(model)


def test_traffic_moves_to_a_cheap_model_that_rates_as_well():
    # Its ratings are a matter of luck, and at the default floor a run of bad luck rightly holds it back.
    shares = [share_after(lively(table_of(TWO, (0.85, 0.85)), seed), 300) for seed in range(8)]
    assert sum(share > 0.5 for share in shares) >= 5


def test_each_intent_gets_its_own_model_and_the_change_is_explained():
    world, changes = lively(table_of(TWO, (0.8, 0.95), (0.9, 0.2))), []
    for _ in range(25):
        world.run(20)
        changes += world.snapshot.changes
    late = world.run(200)
    assert late.share("small", "intent-0") > 0.75
    assert late.share("small", "intent-1") < 0.2
    assert any(line.startswith("intent intent-0: small went from") and "ratings" in line for line in changes)


@pytest.mark.parametrize("belief", [{}, RULE, CAPABILITY])
@pytest.mark.parametrize("qualities", [(0.9, 0.3), (1, 0)])
def test_traffic_leaves_a_model_that_rates_clearly_worse(belief, qualities):
    assert share_after(lively(table_of(TWO, qualities), **belief), 150) < 0.1


def test_a_rule_is_followed_while_its_model_does_as_well():
    assert lively(table_of(TWO, (0.9, 0.9)), **RULE).run(600).share("small") > 0.8


def test_a_capability_gives_way_to_something_cheaper_that_is_as_good():
    world = lively(table_of(THREE, (0.8, 0.8, 0.95)), floor=0.95, capabilities={"medium": ["intent-0"]})
    assert world.run(20).share("medium") >= 0.85
    assert share_after(world, 1000) > 0.7


@pytest.mark.parametrize("users", [copiers(1), complainers(1)])
def test_one_sided_feedback_downgrades_nothing_and_says_so(users):
    world = lively(table_of(TWO, (0.8, 0.8)), floor=0.8, users=users)
    assert world.run(800).share("small") < 0.16
    assert not world.snapshot.feedback_fit
    assert "one-sided" in world.snapshot.feedback_note
    assert world.snapshot.estimates.quality is None


@pytest.mark.parametrize("users", [copiers(1), complainers(1)])
def test_one_sided_feedback_still_takes_a_rule_off_a_worse_model(users):
    world = lively(table_of(TWO, (0.9, 0.3)), users=users, **RULE)
    assert share_after(world, 900) < 0.1
    assert [(notice.kind, notice.model) for notice in world.snapshot.notices][:1] == [
        ("signal_rates", "small")
    ]


def test_weak_signals_alone_are_no_ratings():
    world = lively(
        table_of(TWO, (0.8, 0.3)), floor=0.8, users=lambda _, good: ("dwell", 1.0 if good else -1.0)
    )
    world.run(200)
    assert (world.snapshot.estimates.requests, world.snapshot.estimates.ratings) == (200, 0)


def test_the_silent_period_collects_and_changes_nothing():
    world = lively(table_of(TWO, (0.7, 1)), floor=0.95, silent_sec=900)
    assert world.run(600).share("small") < 0.16
    assert world.snapshot.changes == ()
    assert world.loop.now_ms < world.snapshot.silent_until_ms
    assert share_after(world, 40) > 0.7


def test_too_little_evidence_gives_no_figure():
    world = lively(table_of(TWO, (0.8, 0.8)))
    world.run(20)
    found = world.snapshot.estimates
    assert (found.baseline, found.saving, found.quality, found.smallest_visible_loss) == (
        "large",
        None,
        None,
        None,
    )


def test_a_lower_floor_is_forecast_to_save_more():
    world = lively(table_of(TWO, (0.8, 0.6)), floor=0.9, per_update=100)
    world.run(3000)
    savings = {option.floor: option.saving for option in world.snapshot.estimates.other_floors}
    # A share of 0.4 loses a tenth of the quality, and each such answer costs 2.4% of the baseline's.
    assert savings[0.9] == pytest.approx(0.39, abs=0.1)
    assert savings[0.995] < savings[0.98] < savings[0.95] < savings[0.9]


def test_a_rule_that_was_left_is_followed_again_once_it_is_rewritten():
    world = lively(table_of(TWO, (0.9, 0.2)), **RULE)
    assert share_after(world, 150) < 0.1
    narrower = RULE["rules"][0] | {"condition": {"intent": ["intent-0"], "contains_keywords": ["request"]}}
    command = ChangeRules(id="c", time_ms=world.loop.now_ms, rules={"r": narrower})
    world.loop.shared.control = fold(world.loop.shared.control, command)
    assert world.run(10).share("small") > 0.7


def test_ratings_from_the_pleased_alone_do_not_let_a_worse_model_win_once_a_few_complain():
    world = World(
        table_of(TWO, (0.8, 0.4)), 0, floor=0.95, users=raters(0.8, unhappy_rate=0.05), per_update=50
    )
    assert share_after(world, 1500) < 0.3
    assert world.snapshot.feedback_fit
    assert [notice.kind for notice in world.snapshot.notices] == ["signal_rates"]
