import random

import pytest

from turnout.domain.learning_rows import POINTS, Surprise
from turnout.domain.tally import total
from turnout.learning import guard
from turnout.policy.snapshot import Estimates, Interval


def surprises(count, own, baseline=0.0):
    """So many ratings on each side, whose means lie this far above their forecasts."""
    return Surprise(count, count, round(count * own * POINTS), count, count, round(count * baseline * POINTS))


def test_a_fall_is_clear_at_3_7_standard_errors_of_the_widest_kind():
    # 3.7 × 0.5 × √(1/200 + 1/200) = 0.185
    assert guard.fall("small", [surprises(200, -0.18)]) is None
    assert guard.fall("small", [surprises(200, -0.19)])[:2] == ("model_worse", "small")


def test_a_fall_that_the_baseline_shares_blames_nobody():
    assert guard.fall("small", [surprises(5000, -0.3, -0.3)]) is None


def test_a_drop_is_suspect_until_the_baseline_shows_one_too():
    dropped = Surprise(100, 100, -20 * POINTS)  # 0.2, at a standard error of 0.05
    assert guard.is_suspect([dropped])
    assert guard.is_suspect(
        [dropped._replace(baseline_weight=5, baseline_squares=5, baseline_surprise=-POINTS)]
    )
    assert not guard.is_suspect([surprises(100, -0.2, -0.2)])
    assert not guard.is_suspect([surprises(100_000, -0.05)])


def test_a_long_good_record_does_not_hide_a_fall():
    stretches = ()
    for news in [surprises(50, 0.0)] * 2000 + [surprises(50, -0.25)] * 4:
        stretches = guard.watched(stretches, news)
    assert len(stretches) <= guard.MAX_STRETCHES
    assert guard.fall("small", stretches)


def test_merging_stretches_loses_no_recent_rating():
    stretches, chance = (), random.Random(0)
    news = [surprises(chance.randint(1, 20), chance.uniform(-0.5, 0.5)) for _ in range(50)]
    for each in news:
        stretches = guard.watched(stretches, each)
    assert total(Surprise, stretches) == total(Surprise, news)


def test_false_alarms_are_rare_though_the_test_is_made_at_every_update():
    chance, alarms = random.Random(0), 0
    for _ in range(20):
        stretches = ()
        for _ in range(300):
            own, baseline = (sum(chance.random() < 0.8 for _ in range(10)) / 10 - 0.8 for _ in range(2))
            stretches = guard.watched(stretches, surprises(10, own, baseline))
            alarms += guard.fall("small", stretches) is not None
    assert alarms == 0


def around(value, sd):
    return Interval(value=value, low=value - 2.2 * sd, high=value + 2.2 * sd)


@pytest.mark.parametrize(
    ("quality", "saving", "kinds"),
    [
        (around(0.914, 0.01), around(-0.086, 0.01), []),
        (around(0.912, 0.01), None, ["under_floor"]),
        (None, around(-0.088, 0.01), ["bill_higher"]),
    ],
)
def test_a_shortfall_is_clear_at_3_7_standard_errors(quality, saving, kinds):
    estimates = Estimates(baseline="large", quality=quality, saving=saving)
    assert [alarm.kind for alarm in guard.shortfalls(estimates, 0.95)] == kinds
