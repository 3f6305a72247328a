"""Probes unhealthy models, since they get too little traffic to show that they have recovered."""

import asyncio
from dataclasses import dataclass

from turnout.config.catalog import Model
from turnout.domain.events import ResponseEvent
from turnout.domain.facts import Caller
from turnout.pipeline.transport import Transport
from turnout_gateway.providers.calls import Providers
from turnout_gateway.providers.probes import PROBE_TIMEOUT_SEC, probe_request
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
        """Runs until it is cancelled, with at most one probe open for a model."""
        health = self.providers.health
        probing: dict[str, asyncio.Task[None]] = {}
        while True:
            await asyncio.sleep(self.config.current.settings.health.probe_interval_sec)
            probing = {name: task for name, task in probing.items() if not task.done()}
            for name in health.unhealthy.keys() - probing.keys():
                model = self.config.current.catalog.get(name)
                if model and not health.is_resting(name, self.clock.now_ms()):
                    probing[name] = self.tasks.spawn(self._probe(model))

    async def _probe(self, model: Model) -> None:
        call = self.providers.upstream.prepare(probe_request(model), model, "probe")
        attempt = await self.providers.call(call, None, timeout_sec=PROBE_TIMEOUT_SEC)
        if attempt.cost_usd:  # the provider will invoice it, so it belongs in the accounts
            event = self.lone_traces.request_event(call.request.ask, Caller(), model.name, "probe")
            self.transport.emit(event)
            self.transport.emit(
                ResponseEvent(
                    id=event.id, status="ok", model=model.name, attempts=(attempt,), cost_usd=attempt.cost_usd
                )
            )
