"""Plays graded rows through the loop, and measures the result against always using the baseline."""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from turnout.config.application import Application
from turnout.config.load import Config
from turnout.config.settings import AuditSettings, ShadowSettings
from turnout.domain.errors import Refused, TurnoutError
from turnout.domain.events import RequestEvent
from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout.domain.saving import saving
from turnout.learning.graded import Grade, GradedRow, source_of
from turnout.learning.warm_start import reduce_rows
from turnout.policy.snapshot import Estimates
from turnout.routing.audits import audited_model
from turnout.routing.case import Content
from turnout.semantics.reader import Reader
from turnout.state.commands import WarmStart
from turnout_lab.replay.audits import RecordedJudge
from turnout_lab.replay.loop import START_MS, Loop, with_application, with_settings

LEAST_INTERVAL_SEC = 10
"""At one request a second, more frequent updates would only make the run slow."""
SLOWING, MOST_INTERVAL_MS = 0.01, 300_000
"""For the same reason, a long run waits this share of its age between updates, up to this long."""


class Served(NamedTuple):
    row: GradedRow
    model: str
    audited: str | None = None
    """The model that was compared with the baseline."""
    audit_usd: float = 0.0


class Score(msgspec.Struct, frozen=True, kw_only=True):
    """`saving` and `retention` are None if the baseline cost nothing, or had no quality, to compare with."""

    requests: int
    saving: float | None
    retention: float | None
    shares: dict[str, float]
    audits: int
    audit_cost: float | None
    """As a share of the baseline's bill. `saving` is net of it."""


class Result(Score, frozen=True, kw_only=True):
    last_third: Score
    application: str
    baseline: str
    quality_floor: float
    feedback_rate: float
    judge_error: float | None
    """None without audits."""
    seed: int
    estimates: Estimates
    """What Turnout itself concluded, knowing only the feedback and the verdicts."""


class Player:
    """Plays the models, the users and the judge of one application. Every row must grade its baseline."""

    def __init__(
        self,
        loop: Loop,
        name: str,
        seed: int,
        feedback_rate: float,
        judge: RecordedJudge | None = None,
        *,
        with_intent: bool = True,
    ) -> None:
        self.loop, self.application = loop, loop.router.config.applications[name]
        self._feedback_rate, self._judge, self._with_intent = feedback_rate, judge, with_intent
        self._random = random.Random(f"users {seed}")
        self._contents: dict[tuple[str, str, str | None], Content | None] = {}

    def warm_start(self, rows: Sequence[GradedRow]) -> None:
        loop, name = self.loop, self.application.name
        loop.find_sites(name, [self._ask(row) for row in rows])
        evidence = reduce_rows(
            rows, [self.request(row, dry_run=True).situation for row in rows], self.application
        )
        loop.warm_start(
            WarmStart(
                id="warm", application=name, time_ms=loop.now_ms, source=source_of(rows), evidence=evidence
            )
        )

    def serve(self, row: GradedRow) -> Served:
        loop, request = self.loop, self.request(row, dry_run=False)
        policy, grade = loop.router.policy(self.application), row.outcomes[request.model]
        audited = audited_model(policy, request)
        audit = self._judge.audit(policy, request, audited, row.outcomes) if self._judge and audited else None
        loop.answer(request, grade.usage, audit)
        if self._random.random() < self._feedback_rate:
            loop.signal(request.id, "quality_score", 2 * grade.quality - 1)
        loop.wait(1000, min(round(SLOWING * (loop.now_ms - START_MS)), MOST_INTERVAL_MS))
        return Served(row, request.model, audited, audit.cost_usd if audit else 0.0)

    def request(self, row: GradedRow, *, dry_run: bool) -> RequestEvent:
        """A model that the row does not grade cannot take it."""
        loop, application, ask = self.loop, self.application, self._ask(row)
        caller = Caller(application=application.name, intent=row.intent if self._with_intent else None)
        ungraded = {
            name: "the row has no outcome for it" for name in application.models if name not in row.outcomes
        }
        read_as = row.prompt, row.system, caller.intent
        try:
            decision = loop.router.decide(
                ask,
                caller,
                loop.now_ms,
                loop.nonce(),
                untranslatable=ungraded,
                content=self._contents.get(read_as),
                dry_run=dry_run,
            )
        except Refused as error:
            raise TurnoutError(f"row {row.id!r}: {error}") from None
        self._contents[read_as] = decision.content
        return decision.event

    def _ask(self, row: GradedRow) -> Ask:
        input_tokens = row.outcomes[self.application.baseline].input_tokens
        return Ask(user_turns=(row.prompt,), system=row.system, input_tokens=input_tokens)


def play(
    rows: Sequence[GradedRow],
    config: Config,
    name: str = DEFAULT_APPLICATION,
    *,
    seed: int,
    feedback_rate: float,
    requests: int | None = None,
    judge_error: float | None = None,
    with_intent: bool = True,
    warm_rows: Sequence[GradedRow] = (),
    reader: Reader | None = None,
    on_request: Callable[[], None] = lambda: None,
) -> tuple[Result, list[Served]]:
    """Each row once, or else `requests` drawn with replacement. With a `judge_error`, audits are bought."""
    loop, chance = Loop(for_replay(config, name, audits=judge_error is not None), seed), random.Random(seed)
    loop.router.reader = reader or loop.router.reader
    application = loop.router.config.applications[name]
    grades = [row.outcomes[application.baseline].quality for row in rows]
    judge = None if judge_error is None else RecordedJudge(grades, judge_error, seed)
    player = Player(loop, name, seed, feedback_rate, judge, with_intent=with_intent)
    if warm_rows:
        player.warm_start(warm_rows)
    served = []
    for row in chance.choices(rows, k=requests) if requests else chance.sample(rows, len(rows)):
        served.append(player.serve(row))
        on_request()
    loop.update()
    result = Result(
        **msgspec.structs.asdict(score(served, application)),
        last_third=score(served[len(served) * 2 // 3 :], application),
        application=name,
        baseline=application.baseline,
        quality_floor=application.quality_floor,
        feedback_rate=feedback_rate,
        judge_error=judge_error,
        seed=seed,
        estimates=loop.shared.snapshot(name).estimates,
    )
    return result, served


def for_replay(config: Config, name: str, *, audits: bool) -> Config:
    """With no silent period, no shadow mode, and no cap on audits, which the baseline judges."""
    interval_sec = max(config.settings.rule_engine.rule_update_interval_sec, LEAST_INTERVAL_SEC)
    config = with_settings(
        config,
        evolution_agent={"silent_period_sec": 0},
        rule_engine={"rule_update_interval_sec": interval_sec},
        shadow_mode={"enabled": False},
        audit={"enabled": audits, "judge_model": None, "daily_budget_usd": math.inf},
    )
    if name == DEFAULT_APPLICATION:
        return config
    return with_application(config, name, shadow_mode=ShadowSettings(), audit=AuditSettings())


def score(served: Sequence[Served], application: Application) -> Score:
    def totals(grades: Sequence[tuple[str, Grade]]) -> tuple[float, float]:
        spent_usd = sum(application.models[model].prices.cost_usd(grade.usage) for model, grade in grades)
        return spent_usd, sum(grade.quality for _, grade in grades)

    baseline, audit_usd = application.baseline, sum(each.audit_usd for each in served)
    spent_usd, quality = totals([(each.model, each.row.outcomes[each.model]) for each in served])
    baseline_usd, baseline_quality = totals([(baseline, each.row.outcomes[baseline]) for each in served])
    counts = Counter(each.model for each in served)
    return Score(
        requests=len(served),
        saving=saving(spent_usd + audit_usd, baseline_usd),
        retention=quality / baseline_quality if baseline_quality else None,
        shares={name: counts[name] / len(served) for name in application.models},
        audits=sum(each.audited is not None for each in served),
        audit_cost=audit_usd / baseline_usd if baseline_usd else None,
    )
