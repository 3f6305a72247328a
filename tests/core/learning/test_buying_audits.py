"""Simulated applications with no feedback, at the default floor. Every claim is over several seeds."""

from statistics import fmean

import pytest

from benchmarks.audits import EQUAL, HOPELESS, Audited, audited_world, requests_until_noticed
from benchmarks.batches import Run
from benchmarks.promises import is_wrong
from benchmarks.world import raters
from benchmarks.worlds import WORLDS
from turnout_lab.replay.loop import with_settings

pytestmark = pytest.mark.usefixtures("without_other_floors")


def runs_in(tasks, seeds=3, audit=None, **more):
    traffic, config = audited_world(tasks, **more)
    return [Run(traffic, with_settings(config, audit=audit or {}), seed, raters(0)) for seed in range(seeds)]


def test_audits_alone_save_money_and_hold_the_floor_and_the_quality_is_marked_as_judged():
    runs = [Audited.of(run, 45_000) for run in runs_in(WORLDS["plain"]["tasks"], seeds=10)]
    assert fmean(each.end.saving for each in runs) > 0.1
    assert fmean(each.last_third for each in runs) > 0.25
    assert fmean(each.end.expected_retention for each in runs) >= 0.994
    assert {each.end.estimates.quality_basis for each in runs} == {"judge"}
    assert sum(is_wrong(each.end.estimates.quality, each.end.retention) for each in runs) <= 1


def test_they_never_cost_much_more_than_half_of_the_baselines_bill_and_no_alarm_is_raised_for_it():
    for run in runs_in(EQUAL):
        assert 0.3 < Audited.of(run, 2000).audit_cost < 0.6
        assert run.snapshot.notices == ()


def test_they_stop_where_no_model_is_good_enough():
    runs = [Audited.of(run, 24_000) for run in runs_in(HOPELESS)]
    assert min(each.last_third for each in runs) > -0.015
    assert max(each.audit_cost for each in runs) < 0.03


def test_they_all_but_stop_where_a_model_is_plainly_good():
    for run in runs_in({"a": {"large": 0.6, "small": 0.9}}):
        first, end = (run.until(stop) for stop in (10_000, 20_000))
        later_usd = end.estimates.audits.cost_usd - first.estimates.audits.cost_usd
        assert 0 < later_usd * 1e9 < 0.02 * (end.baseline_nano - first.baseline_nano)


def test_few_are_bought_for_a_model_that_saves_less_than_they_cost():
    nearly_as_dear = {"small": {"cost_per_1k_input": 0.0099, "cost_per_1k_output": 0.039}}
    dear, cheap = (
        fmean(run.until(10_000).estimates.audits.audits for run in runs_in(EQUAL, models=models))
        for models in (nearly_as_dear, {})
    )
    assert dear < cheap / 4


def test_a_part_of_the_daily_cap_is_kept_for_noticing_a_fall():
    for run in runs_in(EQUAL, audit={"daily_budget_usd": 2.0}):
        assert 0.7 * 2 <= run.until(10_000).estimates.audits.cost_usd < 2


def test_a_fall_of_a_fifth_is_noticed_with_no_ratings():
    assert max(requests_until_noticed(seed, 20_000) for seed in range(3)) <= 10_000


def test_an_application_with_ten_requests_an_hour_is_audited_too():
    traffic, config = audited_world(EQUAL)
    runs = (Run(traffic, config, seed, raters(0), request_ms=360_000) for seed in range(3))
    assert min(run.until(400).estimates.audits.audits for run in runs) > 20
