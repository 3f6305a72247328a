"""Feeds the metrics that describe this one gateway."""

from typing import TYPE_CHECKING

from prometheus_client import Counter

from turnout.domain.events import Attempt, ResponseEvent
from turnout_gateway.logs import log_writer
from turnout_gateway.metrics import Metrics

if TYPE_CHECKING:
    from turnout_gateway.gateway import Gateway


def count_call(metrics: Metrics, attempt: Attempt) -> None:
    model, usage = attempt.model, attempt.usage
    metrics.calls.labels(model, attempt.purpose, attempt.error or attempt.status).inc()
    metrics.cost.labels(model, attempt.purpose).inc(attempt.cost_usd)
    for kind, tokens in (
        ("input", usage.input_tokens),
        ("output", usage.output_tokens),
        ("cached", usage.cached_tokens),
        ("reasoning", usage.reasoning_tokens),
    ):
        if tokens:
            metrics.tokens.labels(model, kind).inc(tokens)
    if usage.estimated:
        metrics.estimated.labels(model).inc()


def count_request(metrics: Metrics, api: str, reason: str, response: ResponseEvent) -> None:
    metrics.requests.labels(api, response.status).inc()
    metrics.routes.labels(response.model).inc()
    metrics.reasons.labels(reason).inc()
    metrics.baseline_cost.inc(response.baseline_cost_usd)
    if response.status == "ok":
        metrics.request_time.labels(response.model).observe(response.latency_ms / 1000)
    if response.first_token_ms is not None:
        metrics.first_token_time.labels(response.model).observe(response.first_token_ms / 1000)


def mirror_state(gateway: "Gateway") -> None:
    metrics, now_ms, status = gateway.metrics, gateway.now_ms(), gateway.transport.status()
    for labelled in (
        metrics.success_rate,
        metrics.healthy,
        metrics.confidence,
        metrics.budget_left,
        metrics.lag,
    ):
        labelled.clear()
    for name in gateway.config.catalog:
        health = gateway.health.of(name, now_ms)
        metrics.routes.labels(name)  # so that the first request shows as a rise from 0
        metrics.success_rate.labels(name).set(1 - (health.errors + health.rate_limits) / max(health.calls, 1))
        metrics.healthy.labels(name).set(health.healthy)
        metrics.confidence.labels(name).set(health.confidence)
    for key in gateway.config.settings.auth.api_keys:
        if key.budget_usd is not None:
            metrics.budget_left.labels(key.name).set(
                key.budget_usd - gateway.spending.budgets.spent_usd(key, now_ms)
            )
    for lag in status.lag:
        metrics.lag.labels(lag.group, lag.topic, lag.partition).set(lag.messages)
    metrics.in_flight.set(len(gateway.in_flight))
    metrics.policy_version.set(gateway.shared.snapshot.version)
    metrics.evolution_steps.set(gateway.shared.update.count)
    metrics.backlog.set(status.backlog_events)
    metrics.degraded.set(status.degraded is not None)
    _set_total(metrics.dropped_events, status.dropped_events)
    writers = [log_writer(), *([gateway.raw_log.writer] if gateway.raw_log else [])]
    _set_total(metrics.dropped_log_lines, sum(writer.dropped_lines for writer in writers))


def _set_total(counter: Counter, total: int) -> None:
    counter.reset()
    counter.inc(total)
