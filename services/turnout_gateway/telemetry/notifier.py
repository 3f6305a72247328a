"""Tells operators of a failing model or a retreat: in the log, and at `observability.webhook_url`."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import aiohttp
import msgspec
import structlog
from cachetools import LRUCache

from turnout.domain.events import Event
from turnout.domain.ids import scoped
from turnout.policy.snapshot import Notice
from turnout.state.shared import SharedState
from turnout_gateway.runtime.config import ConfigInForce
from turnout_gateway.runtime.tasks import BackgroundTasks
from turnout_gateway.telemetry.metrics import Metrics

log = structlog.get_logger()

PAUSES_SEC = (0, 1, 5, 30)
TIMEOUT_SEC = 10
NOTICES_SEC = 0.5
MAX_NOTICES = 10_000

Post = Callable[[str, bytes, Mapping[str, str]], Awaitable[aiohttp.ClientResponse]]


class Notification(Event, frozen=True, kw_only=True):
    id: str
    """For a retreat it is the same on every replica."""
    event: str
    application: str | None = None
    """None for a model's health, which concerns them all."""
    model: str | None
    text: str
    """Named as chat tools' incoming webhooks expect it."""
    time_ms: int


class Notifier:
    def __init__(self, config: ConfigInForce, post: Post, tasks: BackgroundTasks, metrics: Metrics) -> None:
        self._config = config
        self._post = post
        self._tasks = tasks
        self._metrics = metrics

    def notify(self, notification: Notification) -> None:
        """Never waits: the webhook is tried in the background."""
        log.warning(
            notification.event,
            application=notification.application,
            model=notification.model,
            text=notification.text,
        )
        if url := self._config.current.settings.observability.webhook_url:
            self._tasks.spawn(
                self._deliver(url.get_secret_value().strip(), msgspec.json.encode(notification))
            )

    async def pass_on_notices(self, shared: SharedState) -> None:
        """Notices older than the policy that a gateway starts with were sent before it started."""
        sent: LRUCache[tuple[str, str], bool] = LRUCache(MAX_NOTICES)
        for name, policies in shared.logs().items():
            first = policies.learned
            sent.update(
                {(name, notice.id): True for notice in first.notices if notice.time_ms < first.time_ms}
            )
        while True:
            for name in self._config.current.applications:
                for notice in shared.log(name).learned.notices:
                    if not sent.get((name, notice.id)):
                        sent[name, notice.id] = True
                        self.notify(self._of_retreat(name, notice))
            await asyncio.sleep(NOTICES_SEC)

    def _of_retreat(self, application: str, notice: Notice) -> Notification:
        is_alone = len(self._config.current.applications) == 1
        return Notification(
            id=scoped(notice.id, application),
            event=notice.kind,
            application=application,
            model=notice.model,
            text=notice.message if is_alone else f"{application}: {notice.message}",
            time_ms=notice.time_ms,
        )

    async def _deliver(self, url: str, body: bytes) -> None:
        for pause_sec in PAUSES_SEC:
            await asyncio.sleep(pause_sec)
            with suppress(aiohttp.ClientError, OSError, ValueError):
                async with asyncio.timeout(TIMEOUT_SEC):
                    response = await self._post(url, body, {"content-type": "application/json"})
                response.release()
                if response.status < 300:
                    self._metrics.notifications.labels("sent").inc()
                    return
        self._metrics.notifications.labels("failed").inc()
        log.error("webhook_failed", tries=len(PAUSES_SEC))  # the URL is a secret
