"""Publishes this gateway's files to the deployment, and follows the reloads that any replica publishes."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Annotated

import msgspec
import structlog

from turnout.config.load import Config, require_callable
from turnout.domain.errors import TurnoutError
from turnout.domain.ids import Keyring
from turnout.rules.editing import idle_rules, require_changes_survive
from turnout.semantics.reader import trained
from turnout.state.reload import LiveConfig
from turnout.state.shared import SharedState
from turnout_gateway.admin.commands import Commands
from turnout_gateway.runtime.config import ConfigInForce
from turnout_gateway.web.parts import part

log = structlog.get_logger()

FOLLOW_SEC = 0.2


class Reloaded(msgspec.Struct, frozen=True, kw_only=True):
    models: int
    rules: int
    """In the files."""
    restart_needed: list[str]
    """Settings that differ in the files, and keep their old values until each process is restarted."""
    overlaid_rules: list[str]
    """Rules in the files that a change made through the API replaces or deletes."""


class Reloads:
    def __init__(
        self,
        config: ConfigInForce,
        env: Mapping[str, str],
        keyring: Keyring,
        shared: SharedState,
        commands: Commands,
        put_in_force: Callable[[Config], None],
    ) -> None:
        """`put_in_force` may refuse a config with a `TurnoutError`."""
        self._config = config
        self._env = env
        self._shared = shared
        self._commands = commands
        self._put_in_force = put_in_force
        self._live = LiveConfig(config.current, env, keyring, self._require_usable)
        self._following = asyncio.Lock()

    def problem(self) -> str | None:
        """Why the last reload is not, or not wholly, in force here."""
        return self._live.problem

    async def config_problem(self) -> str | None:
        """What an operator has asked for that is not in force here."""
        problems = [self._live.problem]
        if idle := await asyncio.to_thread(idle_rules, self._config.current, self._shared.control.rules):
            problems.append(
                f"rules that lack their model or parent do not fire: {', '.join(sorted(idle)[:10])}"
            )
        return "; ".join(filter(None, problems)) or None

    async def reload(self) -> Reloaded:
        async with self._commands.changing:
            stamp, wall_clock_ms = self._commands.stamp(), int(time.time() * 1000)
            command, config, restart_needed = await asyncio.to_thread(
                self._live.read_files, stamp["id"], stamp["time_ms"], wall_clock_ms
            )
            control = self._shared.control
            await asyncio.to_thread(require_changes_survive, self._config.current, config, control.rules)
            await self._commands.send(command)
            await self.catch_up()
        return Reloaded(
            models=len(config.catalog),
            rules=len(config.rules),
            restart_needed=restart_needed,
            overlaid_rules=[rule.id for rule in config.rules if rule.id in control.rules],
        )

    async def keep_following(self) -> None:
        while True:
            await asyncio.sleep(FOLLOW_SEC)
            await self.catch_up()

    async def catch_up(self) -> None:
        """Puts the last reload in force, if it is not yet."""
        async with self._following:
            control = self._shared.control
            if not self._live.is_behind(control):
                return
            try:
                if await asyncio.to_thread(self._live.follow, control):
                    self._put_in_force(self._live.config)
                    log.info("reloaded", baseline=self._config.current.baseline)
            except TurnoutError as error:
                self._live.problem = f"the last reload is not in force here: {error}"
            if self._live.problem:
                log.error("reload_not_followed", problem=self._live.problem)

    def _require_usable(self, config: Config) -> None:
        require_callable(config, self._env)
        trained(config.settings.semantics)  # on this thread, so that the swap on the event loop is quick


TheReloads = Annotated[Reloads, part(Reloads)]
