"""`config.yaml`, with its defaults."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from turnout.config.auth import AuthSettings, Secret
from turnout.config.gateway import (
    CacheSettings,
    CascadeSettings,
    HealthSettings,
    ServerSettings,
    StoredResponsesSettings,
    TimeoutSettings,
    TracingSettings,
)
from turnout.config.kafka import KafkaSettings
from turnout.config.section import (
    ApplicationName,
    BudgetPeriod,
    BudgetUsd,
    Name,
    RelativePath,
    Seconds,
    Section,
    Share,
    SomeNames,
    not_a_percentage,
)
from turnout.config.semantics import SemanticSettings

MAX_APPLICATIONS = 100

Floor = Annotated[float, Field(gt=0, le=1), BeforeValidator(not_a_percentage)]


class RoutingSettings(Section):
    """The `default` application, and the floor and the holdout of those that set none."""

    baseline_model: Name | None = None
    models: SomeNames | None = None
    quality_floor: Floor = 0.995
    holdout_rate: Share = 0.02
    aliases: dict[Name, Name] = Field(default_factory=dict)
    """Model names, or patterns with `*`, each mapped to `auto`, `auto:NAME` or a model."""


class RuleEngineSettings(Section):
    cold_start_mode: Literal["intent-based", "baseline"] = "intent-based"
    rule_update_interval_sec: Seconds = 30


class EvolutionSettings(Section):
    feedback_source: Literal["http-webhook", "kafka"] = "http-webhook"
    training_interval_sec: Seconds = 14400
    silent_period_sec: Annotated[float, Field(ge=0)] = 7200


class CriticSettings(Section):
    scheduled: bool = True
    """Whether the embedded gateway, or a worker, starts the runs. False where a CronJob does."""
    max_outcomes: Annotated[int, Field(ge=1000, le=1_000_000)] = 50_000
    timeout_sec: Seconds = 1800


class FeedbackSettings(Section):
    join_window_sec: Annotated[float, Field(gt=0, le=7 * 86400)] = 86400
    max_ratings_per_user_hour: Annotated[int, Field(ge=1, le=100)] = 5
    """How many of one user's rated answers an hour count as evidence. The rest still get a reward."""


class AuditSettings(Section):
    enabled: bool = False
    judge_model: Name | None = None
    """Unset, the application's baseline."""
    daily_budget_usd: Annotated[float, Field(ge=0)] = 10
    """For one application's audits on all gateways, in a UTC day."""


class ShadowSettings(Section):
    enabled: bool = False
    sample_rate: Share = 0.1
    compare_metrics: tuple[Literal["latency_ms", "output_length", "quality_score"], ...] = (
        "latency_ms",
        "output_length",
        "quality_score",
    )
    judge_model: Name | None = None
    daily_budget_usd: Annotated[float, Field(ge=0)] = 10
    """For one application's shadow and judge calls on all gateways, in a UTC day."""
    max_in_flight: Annotated[int, Field(ge=1, le=1000)] = 16
    """One application's audits at once on one gateway, whether or not shadow mode is on."""


class ApplicationSettings(Section):
    name: ApplicationName
    baseline_model: Name
    models: SomeNames | None = None
    """What `auto` may choose. Unset, every chat model."""
    quality_floor: Floor | None = None
    holdout_rate: Share | None = None
    audit: AuditSettings = Field(default_factory=AuditSettings)
    shadow_mode: ShadowSettings = Field(default_factory=ShadowSettings)
    """In these two, a key that is left out has the top level's value."""
    budget_usd: BudgetUsd | None = None
    budget_period: BudgetPeriod = "month"


class ObservabilitySettings(Section):
    prometheus_port: Annotated[int, Field(ge=0, le=65535)] = 9090
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())
    ] = "info"
    webhook_url: Secret | None = None


class Settings(Section):
    models_config_path: RelativePath = Field(Path("models.yaml"), validate_default=True)
    rules_config_path: RelativePath | None = None
    cost_config_path: RelativePath | None = None
    data_dir: RelativePath = Field(Path("data"), validate_default=True)
    reports_dir: RelativePath = Field(Path("reports"), validate_default=True)
    secret: Secret | None = None
    trace_signing_keys: Annotated[tuple[Secret, ...], Field(max_length=4)] = ()
    """The first signs new trace ids and all of them verify. Unset, `secret` does both."""
    config_revision: Name | None = None
    """Set by a deployment tool. A process follows only reloads of its own revision."""
    routing: RoutingSettings = Field(default_factory=RoutingSettings)
    applications: Annotated[tuple[ApplicationSettings, ...], Field(max_length=MAX_APPLICATIONS)] = ()
    rule_engine: RuleEngineSettings = Field(default_factory=RuleEngineSettings)
    evolution_agent: EvolutionSettings = Field(default_factory=EvolutionSettings)
    critic: CriticSettings = Field(default_factory=CriticSettings)
    feedback: FeedbackSettings = Field(default_factory=FeedbackSettings)
    semantics: SemanticSettings = Field(default_factory=SemanticSettings)
    session_stickiness: bool = True
    audit: AuditSettings = Field(default_factory=AuditSettings)
    shadow_mode: ShadowSettings = Field(default_factory=ShadowSettings)
    observability: ObservabilitySettings = Field(default_factory=ObservabilitySettings)
    kafka: KafkaSettings = Field(default_factory=KafkaSettings)
    auth: AuthSettings = Field(default_factory=AuthSettings)
    server: ServerSettings = Field(default_factory=ServerSettings)
    timeouts: TimeoutSettings = Field(default_factory=TimeoutSettings)
    health: HealthSettings = Field(default_factory=HealthSettings)
    cascade: CascadeSettings = Field(default_factory=CascadeSettings)
    cache: CacheSettings = Field(default_factory=CacheSettings)
    stored_responses: StoredResponsesSettings = Field(default_factory=StoredResponsesSettings)
    tracing: TracingSettings = Field(default_factory=TracingSettings)
