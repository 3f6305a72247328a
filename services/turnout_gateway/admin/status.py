"""How learning is getting on, what it has achieved, and the config in force."""

import asyncio
from datetime import datetime
from typing import Annotated, Any, Literal, TypedDict, cast

import msgspec

from turnout.config.load import Config
from turnout.domain.times import moment
from turnout.policy.snapshot import Estimates, Part
from turnout.reports.period import Period
from turnout.reports.saving import Savings, savings
from turnout.state.commands import Mode
from turnout.state.critic_runs import critic_status
from turnout_gateway.admin.reloads import TheReloads
from turnout_gateway.providers.calls import Providers
from turnout_gateway.web.credentials import ADMIN
from turnout_gateway.web.parts import TheClock, TheConfig, TheShared, TheTransport, part
from turnout_gateway.web.typed import typed_router

router = typed_router(ADMIN)


class PartitionLag(Part, frozen=True, kw_only=True):
    group: str
    topic: str
    partition: int
    messages: int


class SilentPeriod(Part, frozen=True, kw_only=True):
    active: bool
    until: datetime | None
    """Unknown until the first request."""


class FeedbackFitness(Part, frozen=True, kw_only=True):
    fit: bool
    note: str


class Retreat(Part, frozen=True, kw_only=True):
    id: str
    time: datetime | None
    kind: str
    model: str | None
    message: str


class Status(Part, frozen=True, kw_only=True):
    policy_version: int
    mode: Mode
    kafka_lag: int | None
    """Messages, summed. Null in an outage, when it cannot be measured."""
    lag: list[PartitionLag]
    transport: Literal["embedded", "kafka"]
    degraded: str | None
    backlog_events: int
    dropped_events: int
    dead_letters: int
    silent_period: SilentPeriod
    last_update: datetime | None
    update_count: int
    critic: dict[str, Any]
    feedback: FeedbackFitness
    notices: list[Retreat]
    unhealthy_models: list[str]
    models: dict[str, dict[str, Any]]
    """Each model's health, as this replica sees it."""
    config_problem: str | None


class Evidence(Estimates, frozen=True, kw_only=True):
    """Against always using `baseline`. An interval is 95%, and null is "not enough evidence yet"."""

    quality_floor: float
    policy_version: int
    feedback: FeedbackFitness
    today: Savings


class ShownConfig(TypedDict):
    """With every other section of the config file."""

    baseline: str
    models: list[dict[str, Any]]
    routing: dict[str, Any]
    cost: dict[str, Any]


@router.get("/api/v1/evolution/status")
async def get_status(
    config: TheConfig,
    clock: TheClock,
    event_log: TheTransport,
    providers: Annotated[Providers, part(Providers)],
    reloads: TheReloads,
) -> Status:
    shared, transport, now_ms = event_log.shared, event_log.status(), clock.now_ms()
    learned, settings = shared.learned, config.settings
    until_ms = learned.silent_until_ms
    is_silent = settings.evolution_agent.silent_period_sec > 0 if until_ms is None else now_ms < until_ms
    is_blind = transport.degraded is not None and not transport.lag
    health = {name: providers.health.of(name, now_ms) for name in config.catalog}
    return Status(
        policy_version=shared.snapshot.version,
        mode=shared.control.mode,
        kafka_lag=None if is_blind else sum(lag.messages for lag in transport.lag),
        lag=msgspec.convert([lag._asdict() for lag in transport.lag], list[PartitionLag]),
        transport=transport.mode,
        degraded=transport.degraded,
        backlog_events=transport.backlog_events,
        dropped_events=transport.dropped_events,
        dead_letters=transport.dead_letters,
        silent_period=SilentPeriod(active=is_silent, until=moment(until_ms)),
        last_update=moment(shared.update.time_ms),
        update_count=shared.update.count,
        critic=critic_status(shared.control.critic, settings, now_ms),
        feedback=FeedbackFitness(fit=learned.feedback_fit, note=learned.feedback_note),
        notices=[
            Retreat(id=n.id, time=moment(n.time_ms), kind=n.kind, model=n.model, message=n.message)
            for n in learned.notices
        ],
        unhealthy_models=[name for name, state in health.items() if not state.healthy],
        models={name: state._asdict() for name, state in health.items()},
        config_problem=await reloads.config_problem(),
    )


@router.get("/api/v1/evidence")
async def get_evidence(shared: TheShared, config: TheConfig, clock: TheClock) -> Evidence:
    """What was saved and what that cost in quality, with intervals, and today's books."""
    learned, today = shared.learned, clock.today()
    estimates = msgspec.structs.asdict(learned.estimates)
    estimates["baseline"] = learned.estimates.baseline or config.baseline
    return Evidence(
        **estimates,
        quality_floor=config.settings.routing.quality_floor,
        policy_version=shared.snapshot.version,
        feedback=FeedbackFitness(fit=learned.feedback_fit, note=learned.feedback_note),
        today=await asyncio.to_thread(lambda: savings(Period.of(shared, today, today).accounts)),
    )


@router.get("/api/v1/config")
async def get_config(config: TheConfig) -> ShownConfig:
    """The settings, models and cost rates in force. Secrets are masked."""
    shown = {"baseline": config.baseline, "models": _models(config), "cost": config.cost.model_dump()}
    return cast(ShownConfig, config.settings.model_dump(mode="json") | shown)


def _models(config: Config) -> list[dict[str, Any]]:
    """Endpoints are shown as written, since a variable in one may hold a secret."""
    models = [model.model_dump(mode="json", by_alias=True) for model in config.catalog.values()]
    if config.files:
        for model, written in zip(models, config.files.models.under("models").plain()["models"], strict=True):
            model["endpoint"] = written.get("endpoint")
    return models
