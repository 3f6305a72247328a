"""The two passes over the tree, against conditioning one joint normal distribution on what was seen."""

import numpy as np
import pytest

from turnout.learning.posterior import Prior, Tree, posterior_of

KIND_OF = np.array([0, 0, 0, 1, 2, 2, 3])
SITE_OF = np.array([0, 0, 0, 1, 1, 1, 2])
TREE = Tree(np.array([0, 3, 4, 6]), np.array([0, 1, 3]), np.array([False, True, True]))
MULTIPLES = 2.0 ** np.arange(-1.5, 2.01, 0.5)


def case(seed):
    chance = np.random.default_rng(seed)
    precision = chance.exponential(200, (7, 2)) * (chance.random((7, 2)) < 0.8)
    prior = Prior(
        mean=chance.normal(-0.1, 0.1, (7, 2)),
        model_sd=0.2,
        kind_sd=0.06,
        part_sd=chance.uniform(0.01, 0.08, (7, 2)),
        apart=chance.random((4, 2)) < 0.25,
        apart_sd=0.1,
        trend=chance.normal(0, 0.05, (7, 2)) if seed % 2 else None,
    )
    return chance.normal(-0.1, 0.2, (7, 2)), precision, prior


def covariance(prior, model, kind_variance):
    shares = ~prior.apart[KIND_OF, model]
    of_kind = np.where(shares, kind_variance, prior.apart_sd**2) * (KIND_OF[:, None] == KIND_OF)
    of_site = kind_variance * (SITE_OF[:, None] == SITE_OF) * TREE.is_site[SITE_OF]
    return (
        (prior.model_sd**2 + of_site) * np.outer(shares, shares)
        + of_kind
        + np.diag(prior.part_sd[:, model] ** 2)
    )


def conditioned(observed, precision, prior, model):
    seen = precision[:, model] > 0
    surprise, noise = (observed - prior.mean)[seen, model], np.diag(1 / precision[seen, model])
    weights = []
    for multiple in MULTIPLES:
        joint = covariance(prior, model, (prior.kind_sd * multiple) ** 2)[np.ix_(seen, seen)] + noise
        density = np.exp(-surprise @ np.linalg.solve(joint, surprise) / 2) / np.sqrt(np.linalg.det(joint))
        weights.append(density * np.exp(-(np.log2(multiple) ** 2) / 2))
    before = covariance(prior, model, np.average((prior.kind_sd * MULTIPLES) ** 2, weights=weights))
    if prior.trend is not None:
        before += np.outer(prior.trend[:, model], prior.trend[:, model])
    gain = before[:, seen] @ np.linalg.inv(before[np.ix_(seen, seen)] + noise)
    return prior.mean[:, model] + gain @ surprise, before - gain @ before[seen]


@pytest.mark.parametrize("seed", range(20))
def test_the_posterior_is_that_of_the_joint_normal_distribution(seed):
    observed, precision, prior = case(seed)
    posterior = posterior_of(observed, precision, TREE, prior)
    weights, variance = np.random.default_rng(seed).random((7, 2)), 0
    for model in range(2):
        mean, after = conditioned(observed, precision, prior, model)
        assert posterior.mean[:, model] == pytest.approx(mean)
        assert posterior.sd[:, model] == pytest.approx(np.sqrt(np.diag(after)))
        variance += weights[:, model] @ after @ weights[:, model]
    assert posterior.sd_of(weights) == pytest.approx(np.sqrt(variance))


def test_the_baseline_has_no_gap_and_no_doubt():
    observed, precision, prior = case(1)
    posterior = posterior_of(observed, precision, TREE, prior).beside_the_baseline()
    assert not posterior.mean[:, 0].any()
    assert posterior.sd_of(np.array([[1.0, 0.0]] * 7)) == 0
