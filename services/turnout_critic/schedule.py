"""Starts the critic's runs, each in a process of its own and one at a time, from the stored record."""

import asyncio
import os
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Literal

import structlog

from turnout.config.settings import Settings
from turnout.domain.errors import TurnoutError
from turnout.state.control import Control
from turnout.state.critic_runs import NO_TORCH, CriticRun, due_ms, is_under_way

log = structlog.get_logger()

CHECK_SEC = 0.25
RETRY_SEC = 30
READ_BACK_SEC = 10
"""How long a record may take to reach this process."""
STOP_SEC = 0.5
BUSY_EXIT_CODE = 75
"""Of a run that found another under way."""


def has_torch() -> bool:
    return find_spec("torch") is not None


def now_ms() -> int:
    return int(time.time() * 1000)


def record_of(
    state: Literal["off", "waiting", "running", "done", "failed"],
    started_ms: int,
    problem: str | None = None,
) -> CriticRun:
    return CriticRun(
        id=uuid.uuid4().hex,
        time_ms=now_ms(),
        state=state,
        started_ms=started_ms,
        problem=problem,
    )


class Schedule:
    def __init__(
        self,
        command: Sequence[str],
        settings: Callable[[], Settings],
        control: Callable[[], Control | None],
        store: Callable[[CriticRun], None],
    ) -> None:
        """`control` gives None while it is another process's turn to schedule. `store` may block."""
        self._command = command
        self._settings = settings
        self._control = control
        self._store = store
        self._has_torch = has_torch()
        self._started_ms = 0

    async def run(self) -> None:
        """Until it is cancelled, which also ends a run that it has started."""
        while True:
            try:
                await self._step()
            except (TurnoutError, OSError) as error:
                log.error("critic_not_scheduled", cause=str(error))
                await asyncio.sleep(RETRY_SEC)
            await asyncio.sleep(CHECK_SEC)

    async def _step(self) -> None:
        settings, control = self._settings(), self._control()
        if control is None or not settings.critic.scheduled:
            return
        run, now = control.critic, now_ms()
        if not self._has_torch:
            if run is None or (run.state != "off" and self._is_due(run, settings)):
                await self._record(record_of("off", now, NO_TORCH))
        elif run is None or run.state == "off":
            await self._record(record_of("waiting", run.started_ms if run else now))
        elif self._is_due(run, settings):
            self._started_ms = now
            await self._train(settings)

    def _is_due(self, run: CriticRun, settings: Settings) -> bool:
        now, interval_ms = now_ms(), due_ms(run, settings) - run.started_ms
        is_time = now - max(run.started_ms, self._started_ms) >= interval_ms
        return is_time and not is_under_way(run, settings, now)

    async def _train(self, settings: Settings) -> None:
        started_ms, limit_sec = self._started_ms, settings.critic.timeout_sec
        process = await asyncio.create_subprocess_exec(
            *self._command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.DEVNULL,
            env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        with suppress(AttributeError, OSError):  # Windows, or it has ended already
            os.setpriority(os.PRIO_PROCESS, process.pid, 10)
        try:
            code = await asyncio.wait_for(process.wait(), limit_sec)
        except TimeoutError:
            code = None
        finally:
            await _end(process)
        if code == BUSY_EXIT_CODE:
            return

        def has_ended(run: CriticRun) -> bool:
            return run.started_ms >= started_ms and run.state != "running"

        run = await self._read_back(has_ended, READ_BACK_SEC if code in (0, 1) else 0)
        if code is None or (code != 0 and not (run and has_ended(run))):
            problem = (
                f"the run took longer than critic.timeout_sec ({limit_sec:g} s)"
                if code is None
                else f"the run's process ended with code {code}; run `turnout critic` to see why"
            )
            await self._record(run := record_of("failed", started_ms, problem))
        if run:
            (log.error if run.state == "failed" else log.info)(
                "critic_run", state=run.state, note=run.problem
            )

    async def _record(self, run: CriticRun) -> None:
        await asyncio.to_thread(self._store, run)
        await self._read_back(lambda known: known.id == run.id, READ_BACK_SEC)

    async def _read_back(self, is_awaited: Callable[[CriticRun], bool], wait_sec: float) -> CriticRun | None:
        give_up_at = time.monotonic() + wait_sec
        while True:
            run = control.critic if (control := self._control()) else None
            if (run and is_awaited(run)) or time.monotonic() >= give_up_at:
                return run
            await asyncio.sleep(CHECK_SEC / 5)


async def _end(process: asyncio.subprocess.Process) -> None:
    """SIGTERM lets the run record that it was interrupted."""
    for stop in (process.terminate, process.kill):
        if process.returncode is None:
            with suppress(ProcessLookupError, TimeoutError):
                stop()
                await asyncio.wait_for(process.wait(), STOP_SEC)
