import numpy as np
import pytest

from turnout.learning.allocation import Margins, Problem, margins_at


def problem(weight, gap, cost, sd=0.0, allowed=None, **more):
    """The classes' errors are independent, and model 0 is everyone's home."""
    gap = np.array(gap, float)
    sd = np.broadcast_to(sd, gap.shape) * (np.arange(gap.shape[1]) > 0)
    return Problem(
        weight=np.array(weight, float),
        gap=gap,
        sd=sd,
        cost=np.array(cost, float),
        home=np.zeros(len(gap), int),
        allowed=np.ones(gap.shape, bool) if allowed is None else np.array(allowed),
        sd_of=lambda weights: np.sqrt(((weights * sd) ** 2).sum((-2, -1))),
        **more,
    )


def random_problem(seed, models=4, sd=0.15):
    chance, other = np.random.default_rng(seed), np.arange(models) > 0
    cost = chance.uniform(0.3, 2, (12, 1)) * np.where(other, chance.uniform(0.02, 1.3, (12, models)), 1)
    gap, sds = chance.normal(-0.12, 0.1, (12, models)) * other, chance.uniform(0, sd, (12, models))
    return problem(chance.dirichlet(np.ones(12)), gap, cost, sds, chance.random((12, models)) < 0.8)


@pytest.mark.parametrize("exploring", [False, True])
def test_one_class_moves_as_far_as_the_loss_and_its_margin_allow(exploring):
    shares = problem([1], [[0, -0.08]], [[1, 0.1]], sd=0.04, exploring=exploring).solve(0.04, Margins())
    assert shares[0] == pytest.approx([0.6, 0.04 / (0.08 + 0.5 * 0.04)])


def test_quality_is_spent_where_it_buys_the_most():
    shares = problem([0.5, 0.5], [[0, -0.1], [0, -0.1]], [[0.2, 0.02], [1.8, 0.18]]).solve(0.02, Margins())
    assert shares[:, 1] == pytest.approx([0, 0.4])


def test_a_gain_pays_for_a_loss_only_beyond_its_own_margin():
    sd = [[0, 0.04], [0, 0]]
    shares = problem([0.5, 0.5], [[0, 0.02], [0, -0.2]], [[1, 0.1]] * 2, sd).solve(0, Margins(loss=0))
    assert shares[1, 1] == 0


@pytest.mark.parametrize("seed", range(40))
def test_every_plan_keeps_the_constraint_and_uses_only_cheaper_models_that_are_allowed(seed):
    posed, allowance = random_problem(seed, models=2 + seed % 7), (0.002, 0.01, 0.04)[seed % 3]
    shares = posed.solve(allowance, Margins())
    weights = shares * posed.weight[:, None]
    assert 0.5 * posed.sd_of(weights) - (weights * posed.gap).sum() <= allowance + 1e-9
    assert shares.min() >= -1e-12
    assert shares.sum(1) == pytest.approx(1)
    assert not shares[:, 1:][(~posed.allowed | (posed.cost >= posed.cost[:, :1]))[:, 1:]].any()


def test_with_no_doubt_the_saving_is_near_that_of_the_exact_knapsack():
    shortfalls = []
    for seed in range(20):
        posed, allowance = random_problem(seed, models=2, sd=0), 0.03
        saves, loses = posed.weight * (posed.cost[:, 0] - posed.cost[:, 1]), -posed.weight * posed.gap[:, 1]
        best, left = 0.0, allowance
        for index in sorted(
            np.flatnonzero(posed.allowed[:, 1] & (saves > 0)), key=lambda at: loses[at] / saves[at]
        ):
            part = 1 if loses[index] <= left else left / loses[index]
            best, left = best + part * saves[index], left - part * loses[index]
        shortfalls.append(1 - posed.solve(allowance, Margins())[:, 1] @ saves / best)
    assert min(shortfalls) >= -1e-9
    assert np.mean(shortfalls) < 0.02


def test_an_untried_model_is_explored_beside_a_cheaper_one_that_is_known_to_be_worse():
    posed = problem([1], [[0, -0.18, -0.2]], [[1, 0.05, 0.2]], sd=[[0, 0.02, 0.2]])
    assert posed.solve(0.04, Margins())[0, 2] == pytest.approx(0.2 * 0.04 / (0.2 + 0.5 * 0.2))


@pytest.mark.parametrize(("ratings", "margin"), [(0, 0.5), (1500, 0.5), (1500 * 20**0.5, 1.5), (10**7, 2.5)])
def test_the_margin_widens_with_the_ratings(ratings, margin):
    assert margins_at(0.95, ratings).loss == pytest.approx(margin)


def test_a_tight_floor_needs_less_of_the_wide_margin():
    assert [margins_at(floor, 10**7).loss for floor in (0.99, 0.995, 1)] == pytest.approx([2.5, 1.25, 0.5])


def test_the_margin_is_a_whole_standard_error_while_a_calibration_is_the_evidence():
    assert margins_at(0.95, 0, calibrated=999).loss == pytest.approx(0.999)
    assert margins_at(0.95, 1000, calibrated=500).loss == 0.5


def test_a_gain_that_audits_found_needs_less_of_a_margin():
    assert margins_at(0.995, 0, audits=9999) == pytest.approx((0.5, 0.35), abs=1e-4)
    assert margins_at(0.995, 499, audits=500) == pytest.approx((0.5, 0.425))
