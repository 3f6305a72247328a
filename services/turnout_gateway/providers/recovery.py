"""Probes the deployments whose health their traffic cannot show.

An unhealthy one gets too little to show that it has recovered. One that keeps refusing may be refusing all.
"""

import asyncio
from dataclasses import dataclass

from turnout.config.model import Deployment, Model
from turnout.domain.events import ResponseEvent
from turnout.domain.facts import Caller
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout.pipeline.transport import Transport
from turnout_gateway.providers.calls import Providers
from turnout_gateway.providers.probes import PROBE_TIMEOUT_SEC, PROBE_TOKENS, probe_request
from turnout_gateway.providers.upstream import ModelCall
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.runtime.config import ConfigInForce
from turnout_gateway.runtime.tasks import BackgroundTasks
from turnout_gateway.telemetry.lone_traces import LoneTraces


@dataclass(frozen=True)
class Recovery:
    config: ConfigInForce
    clock: GatewayClock
    providers: Providers
    transport: Transport
    lone_traces: LoneTraces
    tasks: BackgroundTasks

    async def run(self) -> None:
        """Runs until it is cancelled, with at most one probe open for a deployment."""
        health = self.providers.health.deployments
        probing: dict[str, asyncio.Task[None]] = {}
        while True:
            await asyncio.sleep(self.config.current.settings.health.probe_interval_sec)
            probing = {name: task for name, task in probing.items() if not task.done()}
            due = health.to_probe() - probing.keys()
            for model in self.config.current.catalog.values():
                for each in model.deployments:
                    if each.id in due and not health.is_resting(each.id, self.clock.now_ms()):
                        probing[each.id] = self.tasks.spawn(self._probe(model, each))

    async def _probe(self, model: Model, deployment: Deployment) -> None:
        for tokens in (PROBE_TOKENS, None):  # the limit is the one thing that it could be refused for
            call = await self._ask(model, deployment, tokens)
            if call.fault != "caller":
                return
        call.unusable = f"it refuses even the plainest request, with {call.error_code}"
        self.providers.record_health(call)

    async def _ask(self, model: Model, deployment: Deployment, tokens: int | None) -> ModelCall:
        """No application asked for it, so it is `default`'s."""
        default = self.config.current.applications[DEFAULT_APPLICATION]
        request = probe_request(model, tokens=tokens)
        call = self.providers.upstream.prepare(request, model, "probe", deployment=deployment)
        attempt = await self.providers.call(call, default, None, timeout_sec=PROBE_TIMEOUT_SEC)
        if attempt.cost_usd:  # the provider will invoice it, so it belongs in the accounts
            event = self.lone_traces.request_event(
                default.name, call.request.ask, Caller(), model.name, "probe"
            )
            self.transport.emit(event)
            self.transport.emit(
                ResponseEvent(
                    id=event.id, status="ok", model=model.name, attempts=(attempt,), cost_usd=attempt.cost_usd
                )
            )
        return call
