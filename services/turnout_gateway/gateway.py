"""All that one gateway holds. It is used only on its event loop, and knows nothing of HTTP or gRPC."""

import asyncio
import os
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import structlog

from turnout.config.auth import ApiKey
from turnout.config.load import Config, require_callable
from turnout.domain.errors import ConfigError, Refused
from turnout.domain.events import Attempt
from turnout.domain.facts import Caller
from turnout.domain.ids import NO_SESSION, NONCE_BYTES, Keyring
from turnout.feedback.intake import Accepted, accept_feedback
from turnout.pipeline.transport import Clock, Transport
from turnout.routing.decision import Decision
from turnout.routing.health import Health, Result
from turnout.routing.router import Router
from turnout_gateway.access import Access, Headers
from turnout_gateway.admin.operations import Operations
from turnout_gateway.cache import AnswerCache
from turnout_gateway.classifier import LightClassifier
from turnout_gateway.dialects import Request
from turnout_gateway.meter import count_call, mirror_state
from turnout_gateway.metrics import Metrics
from turnout_gateway.raw_log import RawLog
from turnout_gateway.shadow.sampler import Shadow
from turnout_gateway.spending import Spending
from turnout_gateway.unrouted import embeddings_decision
from turnout_gateway.upstream import ModelCall, Upstream, Write
from turnout_gateway.watch import pass_on_notices, probe_unhealthy
from turnout_gateway.webhook import Notification, notify

if TYPE_CHECKING:
    from turnout_gateway.tracing import Tracing

log = structlog.get_logger()

CHORES_GRACE_SEC = 5

Phase = Literal["starting", "ready", "draining", "closing", "closed"]
"""While `draining` new requests are still taken, while `closing` they are not, and `closed` ends the rest."""


class Gateway:
    def __init__(
        self,
        config: Config,
        keyring: Keyring,
        transport: Transport,
        *,
        clock: Clock = time.time,
        env: Mapping[str, str] = os.environ,
        config_path: Path | None = None,
        host: str = "127.0.0.1",
        raw_log: RawLog | None = None,
    ) -> None:
        """`env` holds the providers' keys, and `config_path` is what a reload reads."""
        self.config = config
        self.keyring = keyring
        self.transport = transport
        self.shared = transport.shared
        self.clock = clock
        self.env = env
        self.config_path = config_path
        self.host = host
        self.raw_log = raw_log
        self.access = require_servable(config, env, host)
        self.router = Router(config, keyring, self.shared)
        self.upstream = Upstream(config.settings.timeouts, env)
        self.health = Health()
        self.spending = Spending(self.shared, self.now_ms)
        self.classifier = LightClassifier(self)
        self.shadow = Shadow(self)
        self.cache = self._new_cache(config)
        self.tracing = _tracing(config)
        self.metrics = Metrics()
        self.metrics.refreshers.append(lambda: mirror_state(self))
        self.banner = ""
        """Shown at the top of the console."""
        self.operations = Operations(self)
        self.phase: Phase = "starting"
        self.hurry = asyncio.Event()
        """Set it to cut a drain short."""
        self.in_flight: set[asyncio.Task[Any]] = set()
        self.buffered_bytes = 0
        self._chores: set[asyncio.Task[None]] = set()
        self._standing: list[asyncio.Task[None]] = []

    def now_ms(self) -> int:
        return int(self.clock() * 1000)

    def lone_trace_id(self) -> str:
        return self.keyring.new_trace_id(self.now_ms(), NO_SESSION, os.urandom(NONCE_BYTES))

    def reconfigure(self, config: Config) -> None:
        """Puts `config` in force, or raises `ConfigError` and changes nothing."""
        access = require_servable(config, self.env, self.host, self.access)
        self.router.reconfigure(config)
        old, self.config, self.access = self.config, config, access
        changed = [name for name, model in old.catalog.items() if config.catalog.get(name) != model]
        for name in changed:
            self.health.forget(name)
        if changed or config.settings.cache != old.settings.cache:
            self.cache = self._new_cache(config)
        self.upstream.timeouts = config.settings.timeouts
        self.transport.reconfigure(config)

    async def start(self) -> None:
        await self.transport.start()
        await self.operations.start()
        self.spawn(probe_unhealthy(self), standing=True)
        self.spawn(pass_on_notices(self), standing=True)
        self.phase = "ready"

    async def drain(self) -> None:
        """Stops being ready, and lets open requests finish. Those that outlast the grace get an error."""
        settings = self.config.settings.server
        self.phase = "draining"
        hurried = asyncio.create_task(self.hurry.wait())
        await asyncio.wait([hurried], timeout=settings.shutdown_delay_sec)
        self.phase = "closing"
        finished = asyncio.create_task(_finish(self.in_flight, settings.shutdown_grace_sec))
        await asyncio.wait([hurried, finished], return_when=asyncio.FIRST_COMPLETED)
        self.phase = "closed"
        await _cancel({hurried, finished, *self.in_flight})

    async def stop(self) -> None:
        """Flushes the events. Nothing may call the gateway after this."""
        await _cancel(set(self._standing))
        await _finish(self._chores, CHORES_GRACE_SEC)
        await _cancel(self._chores)
        await self.upstream.close()
        await self.transport.stop()
        if self.raw_log:
            self.raw_log.writer.close()
        if self.tracing:
            await asyncio.to_thread(self.tracing.close)

    def spawn(self, work: Coroutine[Any, Any, None], *, standing: bool = False) -> asyncio.Task[None]:
        """Runs `work` off any client's path. At the stop it gets a few seconds, or none if `standing`."""
        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._chore_done)
        if standing:
            self._standing.append(task)
        return task

    def decide(self, request: Request, caller: Caller, *, dry_run: bool = False) -> Decision:
        if request.dialect == "embeddings":
            return embeddings_decision(self, request.ask, caller)
        now_ms = self.now_ms()
        return self.router.decide(
            request.ask,
            caller,
            now_ms,
            os.urandom(NONCE_BYTES),
            unhealthy=self.health.last_in_line(now_ms),
            untranslatable=request.obstacles(self.config.models.values()),
            dry_run=dry_run,
        )

    async def call(
        self,
        call: ModelCall,
        key: ApiKey | None,
        write: Write | None = None,
        *,
        timeout_sec: float | None = None,
        attempts: list[Attempt] | None = None,
        begin: Callable[[], None] | None = None,
    ) -> Attempt:
        """Makes a call within `key`'s budget, or raises `TryLater`, and counts it in health and metrics.

        `begin` is called once the budget has let the call through.
        The attempt is added to `attempts` even if the task is cancelled, since it may have cost money.
        """
        payer = key if key and key.budget_usd is not None else None
        replicas = self.config.settings.auth.replicas
        reserved_usd = await self.spending.reserve(payer, call.request, call.model, replicas) if payer else 0
        try:
            if begin:
                begin()
            await self.upstream.send(call, write, timeout_sec)
        finally:
            attempt = call.attempt
            if payer:
                self.spending.settle(payer, reserved_usd, attempt.cost_usd)
            if attempts is not None:
                attempts.append(attempt)
            count_call(self.metrics, attempt)
            self._record_health(call)
        return attempt

    async def take_feedback(self, raw: bytes, headers: Headers) -> int:
        """Reads and stores one JSON event or a list, and returns how many there were. Raises `Refused`."""
        window_sec = self.config.settings.feedback.join_window_sec
        try:
            feedback = accept_feedback(raw, self.keyring, int(self.clock() * 1e6), window_sec)
            await self.store_feedback(feedback, headers)
        except Refused as error:
            self.metrics.feedback_rejected.labels(error.code).inc()
            raise
        return len(feedback)

    async def store_feedback(self, feedback: Sequence[Accepted], headers: Headers) -> None:
        if any(accepted.from_a_server for accepted in feedback):
            self.access.require_server(headers)
        if self.cache:
            for accepted in feedback:
                self.cache.heed(accepted.event)
        await self.transport.submit_feedback(feedback)
        self.metrics.feedback.inc(len(feedback))

    def _record_health(self, call: ModelCall) -> None:
        model, now_ms = call.model, self.now_ms()
        is_its_own_work = (call.request.dialect == "embeddings") == (model.api == "embeddings")
        if call.status == "cancelled" or not is_its_own_work:
            return
        results: dict[str | None, Result] = {"provider": "error", "rate_limit": "rate_limited"}
        result = results.get(call.fault, "ok")
        if call.retry_after_ms and result != "ok":
            self.health.rest(model.name, call.retry_after_ms, now_ms)
        if change := self.health.record(model.name, result, now_ms):
            state = "healthy" if change.healthy else "unhealthy"
            text = f"Turnout: the model {model.name} is {state}: {change.cause}."
            event = f"model_{state}"
            notify(
                self,
                Notification(
                    id=f"{event}/{model.name}/{now_ms}",
                    event=event,
                    model=model.name,
                    text=text,
                    time_ms=now_ms,
                ),
            )

    def _new_cache(self, config: Config) -> AnswerCache | None:
        return AnswerCache(config.settings.cache, self.clock) if config.settings.cache.enabled else None

    def _chore_done(self, task: asyncio.Task[None]) -> None:
        self._chores.discard(task)
        if not task.cancelled() and task.exception():
            log.error("task_failed", exc_info=task.exception())


def require_servable(
    config: Config, env: Mapping[str, str], host: str, earlier: Access | None = None
) -> Access:
    require_callable(config, env)
    access = Access(config.settings, earlier)
    access.require_safe_on(host)
    return access


def _tracing(config: Config) -> "Tracing | None":
    if not config.settings.tracing.enabled:
        return None
    try:
        from turnout_gateway.tracing import Tracing
    except ModuleNotFoundError:
        raise ConfigError("tracing.enabled needs an extra: in a clone, pip install '.[otel]'") from None
    return Tracing(config.settings.tracing)


async def _finish(tasks: set[asyncio.Task[Any]], timeout_sec: float) -> None:
    if tasks:
        await asyncio.wait(tasks, timeout=timeout_sec)


async def _cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await _finish(tasks, timeout_sec=1)
