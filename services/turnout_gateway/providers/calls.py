"""A gateway calls models only through here, so that no call escapes budgets, health or metrics."""

from collections.abc import Callable
from dataclasses import dataclass

from turnout.config.application import Application
from turnout.config.auth import ApiKey
from turnout.domain.events import Attempt
from turnout.routing.budgets import budgets_of
from turnout.routing.health import Result
from turnout_gateway.providers.spending import Spending
from turnout_gateway.providers.upstream import ModelCall, Upstream, Write
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.runtime.config import ConfigInForce
from turnout_gateway.runtime.health import ModelHealth
from turnout_gateway.telemetry.metrics import Metrics
from turnout_gateway.telemetry.notifier import Notification, Notifier


@dataclass(frozen=True)
class Providers:
    config: ConfigInForce
    clock: GatewayClock
    upstream: Upstream
    spending: Spending
    health: ModelHealth
    metrics: Metrics
    notifier: Notifier

    async def call(
        self,
        call: ModelCall,
        application: Application,
        key: ApiKey | None,
        write: Write | None = None,
        *,
        timeout_sec: float | None = None,
        attempts: list[Attempt] | None = None,
        begin: Callable[[], None] | None = None,
    ) -> Attempt:
        """Makes a call within both payers' budgets, or raises `TryLater`. It counts in health and metrics.

        `begin` is called once the budgets have let the call through.
        The attempt is added to `attempts` even if the task is cancelled, since it may have cost money.
        """
        budgets = budgets_of(key, application)
        replicas = self.config.current.settings.auth.replicas
        reserved_usd = await self.spending.reserve(budgets, call, replicas) if budgets else 0
        try:
            if begin:
                begin()
            await self.upstream.send(call, write, timeout_sec)
        finally:
            attempt = call.attempt
            if budgets:
                self.spending.settle(budgets, reserved_usd, attempt.cost_usd)
            if attempts is not None:
                attempts.append(attempt)
            self._count(attempt, application.name)
            self._record_health(call)
        return attempt

    async def call_aside(
        self, call: ModelCall, application: Application, attempts: list[Attempt], timeout_sec: float | None
    ) -> None:
        """For an audit, which has reserved its money already. It leaves the model's health as it is."""
        try:
            await self.upstream.send(call, None, timeout_sec)
        finally:
            attempts.append(call.attempt)
            self._count(attempts[-1], application.name)

    def _count(self, attempt: Attempt, application: str) -> None:
        metrics, model, usage = self.metrics, attempt.model, attempt.usage
        metrics.calls.labels(model, attempt.purpose, attempt.error or attempt.status).inc()
        metrics.cost.labels(application, model, attempt.purpose).inc(attempt.cost_usd)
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

    def _record_health(self, call: ModelCall) -> None:
        model, health, now_ms = call.model, self.health.deployments, self.clock.now_ms()
        is_its_own_work = (call.request.dialect == "embeddings") == model.embeds
        if call.status == "cancelled" or not is_its_own_work:
            return
        results: dict[str | None, Result] = {"provider": "error", "rate_limit": "rate_limited"}
        result = results.get(call.fault, "ok")
        if call.retry_after_ms and result != "ok":
            health.rest(call.deployment.id, call.retry_after_ms, now_ms)
        change = health.record(call.deployment.id, result, now_ms)
        if change and change.healthy == self.health.of(model).healthy:
            state = "healthy" if change.healthy else "unhealthy"
            text = f"Turnout: the model {model.name} is {state}: {change.cause}."
            event = f"model_{state}"
            self.notifier.notify(
                Notification(
                    id=f"{event}/{model.name}/{now_ms}",
                    event=event,
                    model=model.name,
                    text=text,
                    time_ms=now_ms,
                )
            )
