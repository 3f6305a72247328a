"""The test that findings must pass on later traffic, which neither training nor tuning has seen."""

import numpy as np

from turnout.state.critic_runs import Gate
from turnout_critic.examples import Examples, Floats, Indices

PASSING_SCORE = 2.33
"""In standard errors: a critic that is no better passes each test once in a hundred runs."""
LEAST_CONVERSATIONS = 100


def gate(held_out: Examples, corrections: Floats) -> Gate:
    """A correction that is the same for every model predicts ratings better, yet changes no route. So the
    critic must beat both the bandit and its own corrections averaged over the models that answered.
    """
    shares = np.bincount(held_out.model, minlength=corrections.shape[1]) / len(held_out)
    bandit, critic = held_out.errors(), held_out.errors(corrections)
    alike = held_out.errors((corrections @ shares)[:, None])
    return Gate(
        ratings=len(held_out),
        bandit_error=round(float(bandit.mean()), 5),
        critic_error=round(float(critic.mean()), 5),
        score=round(score(bandit - critic, held_out.conversation), 2),
        contrast_score=round(score(alike - critic, held_out.conversation), 2),
    )


def passes(result: Gate) -> bool:
    return min(result.score, result.contrast_score) >= PASSING_SCORE


def score(gains: Floats, conversation: Indices) -> float:
    """The mean gain in standard errors. A conversation counts as one observation, however long it is."""
    _, cluster = np.unique(conversation, return_inverse=True)
    sizes, sums = np.bincount(cluster), np.bincount(cluster, gains)
    if len(sizes) < LEAST_CONVERSATIONS:
        return 0.0
    spread = float(np.sqrt(((sums - sizes * gains.mean()) ** 2).sum()))
    return float(sums.sum()) / spread if spread > 1e-4 else 0.0
