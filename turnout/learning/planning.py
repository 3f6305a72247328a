"""From the evidence to a plan: what is believed, how much quality may be given up, and on which requests."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from turnout.config.application import Application
from turnout.learning.allowance import NOTHING, allow, baseline_everywhere, baseline_overall
from turnout.learning.frontier import Frontier
from turnout.learning.parity import with_parity
from turnout.learning.posterior import Posterior, posterior_of
from turnout.learning.tables import Tables
from turnout.learning.trust import trust_in_suggestions
from turnout.policy import mix
from turnout.policy.arrays import Floats
from turnout.policy.groups import BAND_TOKENS
from turnout.policy.snapshot import GAP_UNITS, FloorOption, GroupPlan, Plan, Stage

OTHER_FLOORS = (0.995, 0.99, 0.98, 0.95, 0.9)
_FIRM_RATINGS = 20
_SHRINK_ANSWERS = 10


class Planned(NamedTuple):
    plan: Plan
    shares: dict[str, float]
    """Of all requests, by model."""
    other_floors: tuple[FloorOption, ...]


def make_plan(
    tables: Tables, application: Application, stage: Stage, *, fit: bool, penalties: Floats, under_floor: bool
) -> Planned:
    """`penalties` lower each model's quality. Feedback that is not `fit` may count against a model only."""
    learning = stage == "learning"
    posterior = posterior_of(tables, application)
    if learning and not fit and tables.live.ratings.any():
        posterior = replace(
            posterior, gap=np.minimum(posterior.gap, posterior_of(tables, application, live=False).gap)
        )
    posterior = replace(posterior, gap=posterior.gap - penalties)
    sd, requests = posterior.sd, tables.traffic.sum(1)
    level = max(float(requests @ posterior.level / requests.sum()), 0.05)
    by_floor = (1 - application.quality_floor) * level

    models = [application.models[name] for name in tables.models]
    prices = np.array([model.price_per_1k for model in models])
    trust = trust_in_suggestions(
        tables, posterior.gap, sd, prices, by_floor, learning=learning, strict=under_floor
    )
    posterior = with_parity(posterior, tables, by_floor)
    posterior = replace(posterior, gap=np.rint(posterior.gap * GAP_UNITS) / GAP_UNITS)

    output_tokens = np.rint(_output_tokens(tables))
    input_usd = np.array([model.prices.input for model in models]) / 1000
    output_usd = np.array([model.prices.output for model in models]) / 1000 * output_tokens
    open_traffic = tables.traffic * (1 - trust[:, None]).clip(1e-9)
    allowance = NOTHING if under_floor else allow(tables, posterior, 1 - trust, by_floor)
    least_baseline = max(baseline_everywhere(tables) - application.holdout_rate, 0.0)
    dearer = np.array([np.inf if name in application.dearer else 0.0 for name in tables.models])
    frontier = Frontier(
        posterior,
        sd,
        open_traffic,
        tables.mean_band,
        input_usd,
        output_usd,
        dearer,
        least_baseline,
        allowance,
    )
    point = frontier.cheapest(allowance.loss)

    shares = point.shares
    lacking = (
        baseline_overall(tables) - application.holdout_rate - float(requests @ shares[:, 0] / requests.sum())
    )
    if lacking > 0:
        least_baseline += lacking
        shares = mix.with_baseline(shares, least_baseline)
    if not learning:
        shares = mix.cold(stage, posterior.gap, sd, prices, application.quality_floor)
    for row in np.flatnonzero(trust):
        suggested = tables.models.index(tables.groups[row].suggested_model)
        shares[row] = mix.with_suggestion(shares[row], suggested, trust[row], prices, stage)

    bands = np.flatnonzero(tables.traffic.sum(0))
    plan = Plan(
        stage=stage,
        models=tables.models,
        editions=application.editions,
        groups=tuple(_group_plans(tables, posterior, sd, output_tokens, trust, shares)),
        quality_per_usd=point.quality_per_usd,
        reach=point.reach,
        least_baseline=least_baseline,
        mean_band=tables.mean_band,
        bands=(int(bands[0]), int(bands[-1])),
        level_slope=posterior.level_slope,
        gap_slope=posterior.gap_slope,
    )
    # What follows a suggestion is the same at every floor.
    usd = tables.traffic @ np.array(BAND_TOKENS)[:, None] * input_usd + requests[:, None] * output_usd
    baseline_usd = usd[:, 0].sum() or 1.0
    settled = trust @ (usd[:, 0] - (shares * usd).sum(1)) / baseline_usd
    open_share = (1 - trust) @ usd[:, 0] / baseline_usd
    savings = {
        floor: (1 - application.holdout_rate)
        * (settled + open_share * frontier.saving_at((1 - floor) * level))
        for floor in sorted({application.quality_floor, *OTHER_FLOORS}, reverse=True)
    }
    options = (FloorOption(floor=floor, saving=round(float(saving), 3)) for floor, saving in savings.items())
    overall = (requests @ shares / requests.sum()).tolist()
    return Planned(plan, dict(zip(tables.models, overall, strict=True)), tuple(options))


def _group_plans(
    tables: Tables, posterior: Posterior, sd: Floats, output_tokens: Floats, trust: Floats, shares: Floats
) -> Iterator[GroupPlan]:
    whole = np.rint([posterior.gap * GAP_UNITS, sd * GAP_UNITS, output_tokens]).astype(int)
    gaps, sds, tokens = whole.tolist()
    firm, rounded = (tables.live.ratings >= _FIRM_RATINGS).tolist(), shares.round(2).tolist()
    for row, group in enumerate(tables.groups):
        named_shares = zip(tables.models, rounded[row], strict=True)
        yield GroupPlan(
            group=group,
            level=round(float(posterior.level[row]), 3),
            gaps=gaps[row],
            sds=sds[row],
            output_tokens=tokens[row],
            firm=[index for index, is_firm in enumerate(firm[row]) if is_firm],
            trust=round(float(trust[row]), 3),
            shares={name: share for name, share in named_shares if share >= 0.02},
        )


def _output_tokens(tables: Tables) -> Floats:
    """The mean for each group and model, drawn toward the group's habit times the model's."""
    answers = tables.live.answers + tables.judged.answers
    tokens = tables.live.output_tokens + tables.judged.output_tokens
    overall = (tokens.sum() + 1e-9 * mix.TYPICAL_OUTPUT_TOKENS) / (answers.sum() + 1e-9) + 1e-9
    of_group = (tokens.sum(1) + _SHRINK_ANSWERS * overall) / (answers.sum(1) + _SHRINK_ANSWERS)
    of_model = (tokens.sum(0) + overall) / (of_group @ answers + overall)
    habit = of_group[:, None] * of_model
    return np.asarray((tokens + _SHRINK_ANSWERS * habit) / (answers + _SHRINK_ANSWERS))
