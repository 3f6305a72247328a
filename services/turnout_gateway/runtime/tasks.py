"""Work that runs off any client's path, and how it is brought to an end."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import structlog

log = structlog.get_logger()

GRACE_SEC = 5


class BackgroundTasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()
        self._standing: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None], *, standing: bool = False) -> asyncio.Task[None]:
        """A failure is logged. At the stop `work` gets a few seconds, or none if `standing`."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._done)
        if standing:
            self._standing.add(task)
        return task

    async def stop(self) -> None:
        await cancel(self._standing)
        await finish(self._running, GRACE_SEC)
        await cancel(self._running)

    def _done(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and task.exception():
            log.error("task_failed", exc_info=task.exception())


async def finish(tasks: set[asyncio.Task[Any]], timeout_sec: float) -> None:
    if tasks:
        await asyncio.wait(tasks, timeout=timeout_sec)


async def cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await finish(tasks, timeout_sec=1)
