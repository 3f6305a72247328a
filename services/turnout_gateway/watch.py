"""A gateway's standing tasks: probing unhealthy models, and passing the learner's notices on."""

import asyncio
from typing import TYPE_CHECKING

from cachetools import LRUCache

from turnout.config.model import Model
from turnout.domain.events import ResponseEvent
from turnout.domain.facts import Caller
from turnout_gateway.probes import PROBE_TIMEOUT_SEC, probe_request
from turnout_gateway.unrouted import unrouted
from turnout_gateway.webhook import Notification, notify

if TYPE_CHECKING:
    from turnout_gateway.gateway import Gateway

NOTICES_SEC = 0.5
MAX_NOTICES = 10_000


async def probe_unhealthy(gateway: "Gateway") -> None:
    probing: dict[str, asyncio.Task[None]] = {}
    while True:
        await asyncio.sleep(gateway.config.settings.health.probe_interval_sec)
        probing = {name: task for name, task in probing.items() if not task.done()}
        for name in gateway.health.unhealthy.keys() - probing.keys():
            model = gateway.config.catalog.get(name)
            if model and not gateway.health.is_resting(name, gateway.now_ms()):
                probing[name] = gateway.spawn(_probe(gateway, model))


async def _probe(gateway: "Gateway", model: Model) -> None:
    call = gateway.upstream.prepare(probe_request(model), model, "probe")
    attempt = await gateway.call(call, None, timeout_sec=PROBE_TIMEOUT_SEC)
    if attempt.cost_usd:  # the provider will invoice it, so it belongs in the accounts
        event = unrouted(gateway, call.request.ask, Caller(), model.name, "probe").event
        gateway.transport.emit(event)
        gateway.transport.emit(
            ResponseEvent(
                id=event.id, status="ok", model=model.name, attempts=(attempt,), cost_usd=attempt.cost_usd
            )
        )


async def pass_on_notices(gateway: "Gateway") -> None:
    """Notices older than the policy that a gateway starts with were sent before it started."""
    first = gateway.shared.learned
    sent: LRUCache[str, bool] = LRUCache(MAX_NOTICES)
    sent.update({notice.id: True for notice in first.notices if notice.time_ms < first.time_ms})
    while True:
        for notice in gateway.shared.learned.notices:
            if not sent.get(notice.id):
                sent[notice.id] = True
                notification = Notification(
                    id=notice.id,
                    event=notice.kind,
                    model=notice.model,
                    text=notice.message,
                    time_ms=notice.time_ms,
                )
                notify(gateway, notification)
        await asyncio.sleep(NOTICES_SEC)
