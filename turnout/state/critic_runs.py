"""What the critic's runs leave behind: their record, when the next is due, and what the status says."""

from typing import Any, Literal

import msgspec

from turnout.config.settings import Settings
from turnout.domain.events import Event, Record
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout.domain.times import timestamp
from turnout.policy.findings import Findings

NO_TORCH = "torch is not installed: install Turnout with its critic extra"


class Gate(Record, frozen=True, kw_only=True):
    """The test on held-out ratings. Errors are mean squares, and scores are in standard errors."""

    ratings: int
    bandit_error: float
    critic_error: float
    score: float
    """How surely the critic predicts ratings better than the bandit does."""
    contrast_score: float
    """How surely it also tells the models apart, which is what a route depends on."""


class RequestKind(Record, frozen=True, kw_only=True):
    """Requests within an intent on which a model fares unlike it does on the rest, in held-out ratings."""

    intent: str
    model: str
    share: float
    """Of the intent's requests."""
    difference: float
    """The model's mean quality less the baseline's."""
    difference_elsewhere: float
    typical_chars: int
    trace_ids: tuple[str, ...]
    """The clearest cases. Turnout keeps no text, so look them up in the application's own logs."""


class Verdict(Event, frozen=True, kw_only=True, tag="critic_verdict"):
    """A command of the control log: what a run made of one application. Only the latest need be kept."""

    application: str = DEFAULT_APPLICATION
    time_ms: int
    result: Literal["adopted", "rejected", "too_few_ratings"]
    note: str
    ratings: int = 0
    parameters: int = 0
    gate: Gate | None = None
    findings: Findings | None = None
    """Those in force after the run, which may be an earlier run's."""
    kinds: tuple[RequestKind, ...] = ()


class CriticRun(Event, frozen=True, kw_only=True, tag="critic_run"):
    """A command of the control log: how the latest run, over all applications, has got on."""

    id: str
    time_ms: int
    state: Literal["off", "waiting", "running", "done", "failed"]
    """`off` and `waiting` come before the first run, and start the schedule's clock."""
    started_ms: int
    problem: str | None = None


def is_under_way(run: CriticRun | None, settings: Settings, now_ms: int) -> bool:
    limit_ms = settings.critic.timeout_sec * 1000
    return run is not None and run.state == "running" and now_ms - run.started_ms <= limit_ms


def due_ms(run: CriticRun, settings: Settings) -> int:
    return run.started_ms + round(settings.evolution_agent.training_interval_sec * 1000)


def critic_status(
    run: CriticRun | None, verdict: Verdict | None, settings: Settings, now_ms: int
) -> dict[str, Any]:
    """`state` is off, waiting, running, done or failed. A run that vanished counts as failed."""
    state, problem = (run.state, run.problem) if run else ("waiting", None)
    if state == "running" and not is_under_way(run, settings, now_ms):
        state, problem = "failed", "the run was interrupted"
    ran = run is not None and state not in ("off", "waiting")
    scheduled = run is not None and state != "off" and settings.critic.scheduled
    return {
        "state": state,
        "note": problem or (verdict.note if verdict else "no run has finished yet"),
        "last_run": timestamp(run.started_ms) if run and ran else None,
        "last_success": timestamp(verdict.time_ms) if verdict else None,
        "next_run": timestamp(due_ms(run, settings)) if run and scheduled else None,
        "result": verdict and verdict.result,
        "in_effect": verdict is not None and verdict.findings is not None,
        "ratings": verdict.ratings if verdict else 0,
        "parameters": verdict.parameters if verdict else 0,
        "gate": msgspec.to_builtins(verdict and verdict.gate),
        "kinds": msgspec.to_builtins(verdict.kinds if verdict else ()),
    }
