"""Searches for call sites off every request's path, and tells all replicas of those that it finds."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

import structlog

from turnout.domain.errors import Unavailable
from turnout.domain.facts import Ask
from turnout.routing.call_sites import spread
from turnout.routing.router import Router
from turnout.semantics.site_search import Sample
from turnout.state.shared import SharedState
from turnout_gateway.admin.commands import Commands
from turnout_gateway.runtime.clock import GatewayClock

log = structlog.get_logger()

POLL_SEC = 0.25
REST_TIMES = 20
"""After a search it rests this many times as long, which bounds its share of the processor."""
MAX_TRIES = 3


@dataclass(frozen=True)
class SiteFinder:
    router: Router
    shared: SharedState
    commands: Commands
    clock: GatewayClock

    async def run(self) -> None:
        while True:
            await asyncio.sleep(POLL_SEC)
            for application in self.router.sites.due() if self.shared.is_current else ():
                began = time.monotonic()
                try:
                    await self._find(application)
                except Unavailable as error:
                    log.warning("call_sites_not_stored", application=application, cause=str(error))
                except Exception:
                    log.exception("call_site_search_failed", application=application)
                await asyncio.sleep(min(REST_TIMES * (time.monotonic() - began), 60))

    async def find_in(self, application: str, asks: Sequence[Ask]) -> None:
        """In a warm start's rows. The sites are in force when it returns."""
        samples = []
        for ask in await asyncio.to_thread(spread, asks):
            samples.append(
                self.router.sites.sample(ask, self.router.reader.read(ask, None, self.clock.now_ms()))
            )
            await asyncio.sleep(0)
        await self._find(application, samples)

    async def _find(self, application: str, given: Sequence[Sample] = ()) -> None:
        """It starts again if another search's sites came first."""
        for _ in range(MAX_TRIES):
            stamp = self.commands.stamp()
            search = self.router.sites.search(application, stamp["time_ms"], given)
            command = await asyncio.to_thread(search.run, stamp["id"])
            if command is None:
                return
            await self.commands.send(command)
            if all(site.id in self.shared.control.of(application).sites.by_id for site in command.sites):
                log.info(
                    "call_sites_found", application=application, sites=[site.id for site in command.sites]
                )
                return
