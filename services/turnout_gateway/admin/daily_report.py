"""Keeps the daily cost report up to date, since late feedback still changes yesterday's."""

import asyncio
import time
from datetime import date
from typing import TYPE_CHECKING

import structlog

from turnout.domain.times import DAY_MS, date_of
from turnout.reports.daily_file import save_daily_report

if TYPE_CHECKING:
    from turnout_gateway.gateway import Gateway

log = structlog.get_logger()

LOOK_SEC = 0.5
REST_FACTOR = 200
"""After writing, rest this many times the CPU that it took, however large a day's accounts are."""


async def write_daily_reports(gateway: "Gateway") -> None:
    def save(today: date) -> float:
        start_sec = time.thread_time()
        save_daily_report(gateway.shared, gateway.config, today)
        return time.thread_time() - start_sec

    written, problem = None, None
    while True:
        today, cpu_sec = date_of(gateway.now_ms() // DAY_MS), 0.0
        if written != (state := (today, gateway.shared.update.count)):
            written = state
            try:
                cpu_sec, problem = await asyncio.to_thread(save, today), None
            except OSError as error:
                if problem != error.strerror:
                    folder = str(gateway.config.settings.reports_dir)
                    log.error("report_not_written", reports_dir=folder, cause=error.strerror)
                problem = error.strerror
        await asyncio.sleep(max(LOOK_SEC, REST_FACTOR * cpu_sec))
