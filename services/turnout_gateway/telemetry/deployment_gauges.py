"""Feeds the metrics of the whole deployment. They are read from the shared log, so replicas agree on them."""

from collections.abc import Callable
from typing import get_args

from prometheus_client import Gauge

from turnout.domain.account_rows import Join
from turnout.domain.tally import grouped
from turnout.domain.times import DAY_MS
from turnout.pipeline.transport import Transport
from turnout.policy.snapshot import Interval
from turnout.reports.saving import savings
from turnout.state.commands import Mode
from turnout.state.critic_runs import critic_status
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.runtime.config import ConfigInForce
from turnout_gateway.telemetry.metrics import Metrics

JOIN_RESULTS = ("rated", "unrated", "no_response", "no_request", "feedback_only", "dropped")


class DeploymentGauges:
    def __init__(
        self,
        metrics: Metrics,
        config: ConfigInForce,
        clock: GatewayClock,
        transport: Transport,
        reload_problem: Callable[[], str | None],
    ) -> None:
        self._metrics = metrics
        self._config = config
        self._clock = clock
        self._transport = transport
        self._shared = transport.shared
        self._reload_problem = reload_problem
        self._started_ms = clock.now_ms()
        self._books_read: tuple[int, int] | None = None

    def refresh(self) -> None:
        metrics, shared, now_ms = self._metrics, self._shared, self._clock.now_ms()
        settings, status = self._config.current.settings, self._transport.status()
        metrics.end_offset.clear()
        metrics.committed_offset.clear()
        for lag in status.lag if status.mode == "kafka" else ():
            metrics.end_offset.labels(lag.group, lag.topic, lag.partition).set(lag.end_offset)
            metrics.committed_offset.labels(lag.group, lag.topic, lag.partition).set(
                lag.end_offset - lag.messages
            )
        metrics.event_age.set(status.event_age_sec)
        metrics.dead_letters.set(status.dead_letters)
        metrics.policy_age.set(max(0, now_ms - (shared.update.time_ms or self._started_ms)) / 1000)
        metrics.policy_interval.set(settings.rule_engine.rule_update_interval_sec)
        for mode in get_args(Mode):
            metrics.policy_mode.labels(mode).set(mode == shared.control.mode)
        metrics.reload_failed.set(self._reload_problem() is not None)

        run = shared.control.critic
        critic = critic_status(run, settings, now_ms)
        metrics.critic_failed.set(critic["state"] == "failed")
        metrics.critic_last_run.set(run.started_ms / 1000 if run and critic["last_run"] else 0)
        metrics.critic_last_success.set(run.verdict.time_ms / 1000 if run and run.verdict else 0)

        self._set_evidence()
        if self._books_read != (state := (now_ms // DAY_MS, shared.update.time_ms)):
            self._books_read = state
            self._set_books(now_ms // DAY_MS)

    def _set_evidence(self) -> None:
        metrics, config, learned = self._metrics, self._config.current, self._shared.learned
        estimates = learned.estimates
        metrics.quality_floor.set(config.settings.routing.quality_floor)
        metrics.feedback_fit.set(learned.feedback_fit)
        metrics.retreats.set(len(learned.notices))
        for gauge in (
            metrics.saving,
            metrics.quality,
            metrics.model_quality,
            metrics.model_cost,
            metrics.model_share,
        ):
            gauge.clear()
        _set_interval(metrics.saving, estimates.saving)
        _set_interval(metrics.quality, estimates.quality)
        for model in estimates.models:
            if model.model in config.models:
                _set_interval(metrics.model_quality, model.quality, model.model)
                metrics.model_share.labels(model.model).set(model.share)
                if model.cost_usd is not None:
                    metrics.model_cost.labels(model.model).set(model.cost_usd)

    def _set_books(self, day: int) -> None:
        metrics, shared = self._metrics, self._shared
        yesterday, today = (totals.accounts if (totals := shared.day(n)) else {} for n in (day - 1, day))
        books = savings(today)
        for chooser in books.__struct_fields__:
            metrics.today_cost.labels(chooser).set(getattr(books, chooser).cost_usd)
            metrics.today_baseline_cost.labels(chooser).set(getattr(books, chooser).baseline_cost_usd)
        both = savings(yesterday).routed, books.routed
        baseline_usd = sum(money.baseline_cost_usd for money in both)
        metrics.saving_ratio.set(
            sum(money.saving_usd for money in both) / baseline_usd if baseline_usd else 0
        )
        joins = grouped(today, Join, lambda result: result)
        for result in JOIN_RESULTS:
            metrics.today_joins.labels(result).set(joins.get(result, Join()).traces)


def _set_interval(gauge: Gauge, interval: Interval | None, *labels: str) -> None:
    """With not enough evidence there is no series, since any number would pass for a finding."""
    for bound in interval.__struct_fields__ if interval else ():
        gauge.labels(*labels, bound).set(getattr(interval, bound))
