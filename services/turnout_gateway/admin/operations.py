"""A gateway's part in operating the deployment: it sends commands, follows reloads and writes the report."""

import asyncio
import time
import uuid
from typing import TYPE_CHECKING, TypedDict

import msgspec
import structlog

from turnout.config.load import Config, require_callable
from turnout.domain.errors import Refused, TurnoutError
from turnout.rules.editing import idle_rules, require_changes_survive
from turnout.semantics.reader import trained
from turnout.state.commands import MAX_COMMAND_BYTES, Command
from turnout.state.reload import LiveConfig
from turnout_gateway.admin.daily_report import write_daily_reports
from turnout_gateway.admin.deployment_metrics import DeploymentMetrics
from turnout_gateway.admin.history import History

if TYPE_CHECKING:
    from turnout_gateway.gateway import Gateway

log = structlog.get_logger()

FOLLOW_SEC = 0.2


class Stamp(TypedDict):
    id: str
    time_ms: int


class Reloaded(msgspec.Struct, frozen=True, kw_only=True):
    models: int
    rules: int
    """In the files."""
    restart_needed: list[str]
    """Settings that differ in the files, and keep their old values until each process is restarted."""
    overlaid_rules: list[str]
    """Rules in the files that a change made through the API replaces or deletes."""


class Operations:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self.live = LiveConfig(gateway.config, gateway.env, gateway.keyring, self._require_usable)
        self.history = History(gateway.shared)
        self.changing = asyncio.Lock()
        """Held from checking a change to the rules or the config until it is in force here."""
        self._following = asyncio.Lock()
        gateway.metrics.refreshers.append(DeploymentMetrics(gateway).refresh)

    async def start(self) -> None:
        """Call once the shared state has caught up, and before the first request."""
        await self._follow_reload()
        self._gateway.spawn(self._follow_reloads(), standing=True)
        self._gateway.spawn(write_daily_reports(self._gateway), standing=True)

    async def config_problem(self) -> str | None:
        """What an operator has asked for that is not in force here."""
        problems = [self.live.problem]
        if idle := await asyncio.to_thread(
            idle_rules, self._gateway.config, self._gateway.shared.control.rules
        ):
            problems.append(
                f"rules that lack their model or parent do not fire: {', '.join(sorted(idle)[:10])}"
            )
        return "; ".join(filter(None, problems)) or None

    def stamp(self) -> Stamp:
        return {"id": uuid.uuid4().hex, "time_ms": self._gateway.now_ms()}

    async def send(self, command: Command) -> bool:
        """Stores a command. False if another replica's change came first, so that this had no effect."""
        if len(msgspec.json.encode(command)) > MAX_COMMAND_BYTES:
            raise Refused(f"a change is limited to {MAX_COMMAND_BYTES} bytes", code="too_large", status=413)
        await self._gateway.transport.command(command)
        change = next((c for c in self._gateway.shared.control.history if c.id == command.id), None)
        if change:
            log.info("operator_change", change_id=change.id, summary=change.summary)
        return change is not None

    async def reload(self) -> Reloaded:
        gateway = self._gateway
        async with self.changing:
            stamp, wall_clock_ms = self.stamp(), int(time.time() * 1000)
            command, config, restart_needed = await asyncio.to_thread(
                self.live.read_files, stamp["id"], stamp["time_ms"], wall_clock_ms
            )
            control = gateway.shared.control
            await asyncio.to_thread(require_changes_survive, gateway.config, config, control.rules)
            await self.send(command)
            await self._follow_reload()
        return Reloaded(
            models=len(config.catalog),
            rules=len(config.rules),
            restart_needed=restart_needed,
            overlaid_rules=[rule.id for rule in config.rules if rule.id in control.rules],
        )

    async def _follow_reloads(self) -> None:
        while True:
            await asyncio.sleep(FOLLOW_SEC)
            await self._follow_reload()

    async def _follow_reload(self) -> None:
        gateway = self._gateway
        async with self._following:
            control = gateway.shared.control
            if not self.live.is_behind(control):
                return
            try:
                if await asyncio.to_thread(self.live.follow, control):
                    gateway.reconfigure(self.live.config)
                    log.info("reloaded", baseline=gateway.config.baseline)
            except TurnoutError as error:
                self.live.problem = f"the last reload is not in force here: {error}"
            if self.live.problem:
                log.error("reload_not_followed", problem=self.live.problem)

    def _require_usable(self, config: Config) -> None:
        require_callable(config, self._gateway.env)
        trained(config.settings.semantics)  # on this thread, so that the swap on the event loop is quick
