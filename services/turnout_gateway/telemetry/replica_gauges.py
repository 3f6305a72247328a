"""Feeds the metrics that describe this one gateway."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass

from prometheus_client import Counter

from turnout.pipeline.transport import Transport
from turnout.routing.budgets import Budgets, budgets_of
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.runtime.config import ConfigInForce
from turnout_gateway.runtime.health import ModelHealth
from turnout_gateway.telemetry.logs import LineWriter, log_writer
from turnout_gateway.telemetry.metrics import Metrics


@dataclass(frozen=True)
class ReplicaGauges:
    metrics: Metrics
    config: ConfigInForce
    clock: GatewayClock
    transport: Transport
    health: ModelHealth
    budgets: Budgets
    in_flight: Sized
    other_logs: Sequence[LineWriter]

    def refresh(self) -> None:
        metrics, config = self.metrics, self.config.current
        now_ms, status = self.clock.now_ms(), self.transport.status()
        for labelled in (
            metrics.success_rate,
            metrics.healthy,
            metrics.confidence,
            metrics.budget_left,
            metrics.application_budget_left,
            metrics.policy_version,
            metrics.lag,
        ):
            labelled.clear()
        for name, model in config.catalog.items():
            health = self.health.of(model)
            metrics.routes.labels(name)  # so that the first request shows as a rise from 0
            metrics.success_rate.labels(name).set(
                1 - (health.errors + health.rate_limits) / max(health.calls, 1)
            )
            metrics.healthy.labels(name).set(health.healthy)
            metrics.confidence.labels(name).set(health.confidence)
        for key in config.settings.auth.api_keys:
            for budget in budgets_of(key, None):
                metrics.budget_left.labels(key.name).set(
                    budget.limit_usd - self.budgets.spent_usd(budget, now_ms)
                )
        for name, application in config.applications.items():
            metrics.policy_version.labels(name).set(self.transport.shared.snapshot(name).version)
            metrics.baseline_cost.labels(name)
            for budget in budgets_of(None, application):
                left_usd = budget.limit_usd - self.budgets.spent_usd(budget, now_ms)
                metrics.application_budget_left.labels(name).set(left_usd)
        for lag in status.lag:
            metrics.lag.labels(lag.group, lag.topic, lag.partition).set(lag.messages)
        metrics.in_flight.set(len(self.in_flight))
        metrics.evolution_steps.set(self.transport.shared.update.count)
        metrics.backlog.set(status.backlog_events)
        metrics.degraded.set(status.degraded is not None)
        _set_total(metrics.dropped_events, status.dropped_events)
        writers = [log_writer(), *self.other_logs]
        _set_total(metrics.dropped_log_lines, sum(writer.dropped_lines for writer in writers))


def _set_total(counter: Counter, total: int) -> None:
    counter.reset()
    counter.inc(total)
