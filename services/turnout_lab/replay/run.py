"""Plays graded rows through the loop, and measures the result against always using the baseline."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from turnout.config.application import Application
from turnout.config.load import Config
from turnout.config.settings import ShadowSettings
from turnout.domain.errors import Refused, TurnoutError
from turnout.domain.events import RequestEvent, Usage
from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout.domain.saving import saving
from turnout.learning.graded import GradedRow, reduce_rows, source_of
from turnout.policy.snapshot import Estimates
from turnout.semantics.reader import Reader
from turnout.state.commands import WarmStart
from turnout_lab.replay.loop import Loop, with_application, with_settings

LEAST_INTERVAL_SEC = 10
"""At one request a second, more frequent updates would only make the run slow."""


class Served(NamedTuple):
    row: GradedRow
    model: str


class Score(msgspec.Struct, frozen=True, kw_only=True):
    """`saving` and `retention` are None if the baseline cost nothing, or had no quality, to compare with."""

    requests: int
    saving: float | None
    retention: float | None
    shares: dict[str, float]


class Result(Score, frozen=True, kw_only=True):
    last_third: Score
    application: str
    baseline: str
    quality_floor: float
    feedback_rate: float
    seed: int
    estimates: Estimates
    """What Turnout itself concluded, knowing only the feedback."""


def play(
    rows: Sequence[GradedRow],
    config: Config,
    name: str = DEFAULT_APPLICATION,
    *,
    seed: int,
    feedback_rate: float,
    with_intent: bool = True,
    warm_rows: Sequence[GradedRow] = (),
    reader: Reader | None = None,
    on_request: Callable[[], None] = lambda: None,
) -> tuple[Result, list[Served]]:
    """Every row must grade the baseline. A model that a row does not grade cannot take it."""
    interval_sec = max(config.settings.rule_engine.rule_update_interval_sec, LEAST_INTERVAL_SEC)
    config = with_settings(
        config,
        evolution_agent={"silent_period_sec": 0},
        rule_engine={"rule_update_interval_sec": interval_sec},
        shadow_mode={"enabled": False},
    )
    if name != DEFAULT_APPLICATION:
        config = with_application(config, name, shadow_mode=ShadowSettings())
    application = config.applications[name]
    loop, chance = Loop(config, seed), random.Random(seed)
    loop.router.reader = reader or loop.router.reader
    if warm_rows:
        loop.find_sites(name, [Ask(user_turns=(row.prompt,), system=row.system) for row in warm_rows])
        situations = [
            request_for(loop, application, row, with_intent, dry_run=True).situation for row in warm_rows
        ]
        evidence = reduce_rows(warm_rows, situations, application)
        loop.warm_start(
            WarmStart(
                id="warm",
                application=name,
                time_ms=loop.now_ms,
                source=source_of(warm_rows),
                evidence=evidence,
            )
        )

    served = []
    for row in chance.sample(rows, len(rows)):
        request = request_for(loop, application, row, with_intent, dry_run=False)
        loop.answer(request, usage_of(row, request.model))
        if chance.random() < feedback_rate:
            loop.signal(request.id, "quality_score", 2 * row.outcomes[request.model].quality - 1)
        served.append(Served(row, request.model))
        loop.wait(1000)
        on_request()
    loop.update()
    result = Result(
        **msgspec.structs.asdict(score(served, application)),
        last_third=score(served[len(served) * 2 // 3 :], application),
        application=name,
        baseline=application.baseline,
        quality_floor=application.quality_floor,
        feedback_rate=feedback_rate,
        seed=seed,
        estimates=loop.shared.snapshot(name).estimates,
    )
    return result, served


def score(served: Sequence[Served], application: Application) -> Score:
    def totals(choices: Sequence[Served]) -> tuple[float, float]:
        spent_usd = sum(
            application.models[model].prices.cost_usd(usage_of(row, model)) for row, model in choices
        )
        return spent_usd, sum(row.outcomes[model].quality for row, model in choices)

    spent_usd, quality = totals(served)
    baseline_usd, baseline_quality = totals([Served(row, application.baseline) for row, _ in served])
    counts = Counter(model for _, model in served)
    return Score(
        requests=len(served),
        saving=saving(spent_usd, baseline_usd),
        retention=quality / baseline_quality if baseline_quality else None,
        shares={name: counts[name] / len(served) for name in application.models},
    )


def request_for(
    loop: Loop, application: Application, row: GradedRow, with_intent: bool, *, dry_run: bool
) -> RequestEvent:
    ask = Ask(
        user_turns=(row.prompt,),
        system=row.system,
        input_tokens=row.outcomes[application.baseline].input_tokens,
    )
    caller = Caller(application=application.name, intent=row.intent if with_intent else None)
    ungraded = {
        name: "the row has no outcome for it" for name in application.models if name not in row.outcomes
    }
    try:
        return loop.router.decide(
            ask, caller, loop.now_ms, loop.nonce(), untranslatable=ungraded, dry_run=dry_run
        ).event
    except Refused as error:
        raise TurnoutError(f"row {row.id!r}: {error}") from None


def usage_of(row: GradedRow, model: str) -> Usage:
    grade = row.outcomes[model]
    return Usage(input_tokens=grade.input_tokens, output_tokens=grade.output_tokens)
