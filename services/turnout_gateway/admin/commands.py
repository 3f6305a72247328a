"""Sends an operator's changes to the log that every replica and worker follows."""

import asyncio
import uuid
from typing import Annotated, TypedDict

import msgspec
import structlog

from turnout.domain.errors import Refused
from turnout.pipeline.transport import Transport
from turnout.state.commands import MAX_COMMAND_BYTES, EndSecret, FoundSites, OperatorCommand, Remember
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.web.parts import part

log = structlog.get_logger()


class Stamp(TypedDict):
    id: str
    time_ms: int


class Commands:
    def __init__(self, transport: Transport, clock: GatewayClock) -> None:
        self._transport = transport
        self._clock = clock
        self.changing = asyncio.Lock()
        """Held from checking a change to the rules or the config until it is in force here."""

    def stamp(self) -> Stamp:
        return {"id": uuid.uuid4().hex, "time_ms": self._clock.now_ms()}

    async def send(self, command: OperatorCommand | Remember | FoundSites | EndSecret) -> bool:
        """Stores a command. False if another replica's change came first, so that this had no effect."""
        if len(msgspec.json.encode(command)) > MAX_COMMAND_BYTES:
            raise Refused(f"a change is limited to {MAX_COMMAND_BYTES} bytes", code="too_large", status=413)
        await self._transport.command(command)
        change = next((c for c in self._transport.shared.control.history if c.id == command.id), None)
        if change:
            log.info(
                "operator_change", change_id=change.id, application=change.application, summary=change.summary
            )
        return change is not None


TheCommands = Annotated[Commands, part(Commands)]
