"""Feeds the metrics of the whole deployment. They are read from the shared log, so replicas agree on them."""

from collections.abc import Callable

from turnout.pipeline.transport import Transport
from turnout.state.critic_runs import critic_status
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.runtime.config import ConfigInForce
from turnout_gateway.telemetry.metrics import Metrics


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
        metrics.reload_failed.set(self._reload_problem() is not None)

        run = shared.control.critic
        critic = critic_status(run, None, settings, now_ms)
        metrics.critic_failed.set(critic["state"] == "failed")
        metrics.critic_last_run.set(run.started_ms / 1000 if run and critic["last_run"] else 0)
        verdicts = (each.verdict for each in shared.control.steerings.values())
        metrics.critic_last_success.set(max((each.time_ms for each in verdicts if each), default=0) / 1000)
