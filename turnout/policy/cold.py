"""What is expected before there is any evidence, and where an episode goes while no plan knows its kind."""

from turnout.config.application import Application
from turnout.domain.events import Situation

PRIOR_LEVEL = 0.6
"""The baseline's quality. It errs low, since the floor's allowance is a share of it."""
PRIOR_GAP, PRIOR_GAP_SD = -0.2, 0.2
"""An untried model's quality less the baseline's."""
MARGIN = 0.5
"""The standard errors by which the expected loss must stay inside the allowance."""
LEAST_BASELINE = 0.05
"""With the holdout. Every comparison rests on the baseline, so it keeps this share of each class."""
MOST_UNPROVEN = 0.1
"""The most episodes that explore until there are grounds to learn from, however low the floor."""
FIRST_AUDITS = 0.1
"""The share of requests that is audited until an update has worked out what a verdict is worth."""
MOST_RIVALS = 4
"""How many models have a chance at one episode, besides the baseline and a suggested one."""


def cold_shares(application: Application, situation: Situation, *, exploring: bool) -> dict[str, float]:
    """The chances of the models other than `situation.baseline`: the suggestion's, and what explores."""
    home = situation.suggested_model or situation.baseline
    shares = {}
    if exploring and (rivals := _cheaper(application, situation, home)[:MOST_RIVALS]):
        allowance = (1 - application.quality_floor) * PRIOR_LEVEL
        share = min(allowance / (MARGIN * PRIOR_GAP_SD - PRIOR_GAP), MOST_UNPROVEN)
        shares = dict.fromkeys(rivals, share / len(rivals))
    if home != situation.baseline:
        shares[home] = 1 - least_baseline(application) * exploring - sum(shares.values())
    return shares


def least_baseline(application: Application) -> float:
    """Outside the holdout."""
    held_out = application.holdout_rate
    return (LEAST_BASELINE - held_out) / (1 - held_out) if held_out < LEAST_BASELINE else 0.0


def _cheaper(application: Application, situation: Situation, home: str) -> list[str]:
    """The cheapest first. A tool loop mostly rereads its prompt, so its cached price counts too."""
    limits = [application.models[name] for name in (home, situation.baseline)]
    models = [
        model
        for model in map(application.models.__getitem__, situation.eligible)
        if all(model.price_per_1k < limit.price_per_1k for limit in limits)
        and not (situation.tools and model.prices.cached_input > limits[0].prices.cached_input)
    ]
    return [model.name for model in sorted(models, key=lambda model: model.price_per_1k)]
