"""Feeds the metrics that describe this one gateway."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass

from prometheus_client import Counter

from turnout.pipeline.transport import Transport
from turnout.routing.budgets import Budgets
from turnout.routing.health import Health
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.runtime.config import ConfigInForce
from turnout_gateway.telemetry.logs import LineWriter, log_writer
from turnout_gateway.telemetry.metrics import Metrics


@dataclass(frozen=True)
class ReplicaGauges:
    metrics: Metrics
    config: ConfigInForce
    clock: GatewayClock
    transport: Transport
    health: Health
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
            metrics.lag,
        ):
            labelled.clear()
        for name in config.catalog:
            health = self.health.of(name, now_ms)
            metrics.routes.labels(name)  # so that the first request shows as a rise from 0
            metrics.success_rate.labels(name).set(
                1 - (health.errors + health.rate_limits) / max(health.calls, 1)
            )
            metrics.healthy.labels(name).set(health.healthy)
            metrics.confidence.labels(name).set(health.confidence)
        for key in config.settings.auth.api_keys:
            if key.budget_usd is not None:
                metrics.budget_left.labels(key.name).set(key.budget_usd - self.budgets.spent_usd(key, now_ms))
        for lag in status.lag:
            metrics.lag.labels(lag.group, lag.topic, lag.partition).set(lag.messages)
        metrics.in_flight.set(len(self.in_flight))
        metrics.policy_version.set(self.transport.shared.snapshot.version)
        metrics.evolution_steps.set(self.transport.shared.update.count)
        metrics.backlog.set(status.backlog_events)
        metrics.degraded.set(status.degraded is not None)
        _set_total(metrics.dropped_events, status.dropped_events)
        writers = [log_writer(), *self.other_logs]
        _set_total(metrics.dropped_log_lines, sum(writer.dropped_lines for writer in writers))


def _set_total(counter: Counter, total: int) -> None:
    counter.reset()
    counter.inc(total)
