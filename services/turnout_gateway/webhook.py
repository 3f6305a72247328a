"""Tells operators of a failing model or a retreat: in the log, and at `observability.webhook_url`."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

import aiohttp
import msgspec
import structlog

from turnout.domain.events import Event

if TYPE_CHECKING:
    from turnout_gateway.gateway import Gateway

log = structlog.get_logger()

PAUSES_SEC = (0, 1, 5, 30)
TIMEOUT_SEC = 10


class Notification(Event, frozen=True, kw_only=True):
    id: str
    """For a retreat it is the same on every replica."""
    event: str
    model: str | None
    text: str
    """Named as chat tools' incoming webhooks expect it."""
    time_ms: int


def notify(gateway: "Gateway", notification: Notification) -> None:
    log.warning(notification.event, model=notification.model, text=notification.text)
    if url := gateway.config.settings.observability.webhook_url:
        gateway.spawn(_post(gateway, url.get_secret_value().strip(), msgspec.json.encode(notification)))


async def _post(gateway: "Gateway", url: str, body: bytes) -> None:
    for pause_sec in PAUSES_SEC:
        await asyncio.sleep(pause_sec)
        with suppress(aiohttp.ClientError, OSError, ValueError):
            async with asyncio.timeout(TIMEOUT_SEC):
                response = await gateway.upstream.post(url, body, {"content-type": "application/json"})
            response.release()
            if response.status < 300:
                gateway.metrics.notifications.labels("sent").inc()
                return
    gateway.metrics.notifications.labels("failed").inc()
    log.error("webhook_failed", tries=len(PAUSES_SEC))  # the URL is a secret
