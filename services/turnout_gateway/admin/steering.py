"""Intent overrides, the policy's mode and history, and the record of operators' changes."""

import asyncio
from datetime import datetime
from typing import Annotated

import msgspec
from fastapi import Query
from pydantic import Field

from turnout.config.document import Document
from turnout.config.section import Name, Section
from turnout.domain.errors import Refused
from turnout.domain.names import label_key, likely_mend
from turnout.domain.times import HOUR_MS, moment
from turnout.policy.snapshot import Snapshot
from turnout.state.commands import Mode, SetMode, SetOverride
from turnout.state.control import MAX_OVERRIDES
from turnout.state.shared import SharedState
from turnout_gateway.admin.bodies import document, validated
from turnout_gateway.admin.commands import Commands, TheCommands
from turnout_gateway.admin.history import History, Version
from turnout_gateway.web.credentials import ADMIN
from turnout_gateway.web.parts import TheClock, TheConfig, TheShared, part
from turnout_gateway.web.typed import typed_router

router = typed_router(ADMIN)


class OverrideRequest(Section):
    intent: Name
    model: Name
    expires_in_hours: Annotated[float, Field(gt=0, le=366 * 24)] | None = None


class RollbackRequest(Section):
    version: Annotated[int, Field(ge=0)]


class ModeRequest(Section):
    mode: Mode


class Override(msgspec.Struct, frozen=True):
    intent: str
    model: str
    expires_at: datetime | None


class PolicyState(msgspec.Struct, frozen=True):
    mode: Mode
    policy_version: int


class RecordedChange(msgspec.Struct, frozen=True):
    id: str
    time: datetime | None
    summary: str


@router.get("/api/v1/intent/override")
async def get_overrides(shared: TheShared, clock: TheClock) -> list[Override]:
    return list(_overrides(shared, clock.now_ms()).values())


@router.post("/api/v1/intent/override")
async def set_override(
    body: Annotated[Document, document(OverrideRequest)],
    config: TheConfig,
    shared: TheShared,
    clock: TheClock,
    commands: TheCommands,
) -> Override:
    """Sends every request of an intent to one model, until it expires or is deleted."""
    wanted, models, known = body.validate(OverrideRequest), config.models, _overrides(shared, clock.now_ms())
    if wanted.model not in models:
        raise body.error(
            ("model",), f"no chat model is named {wanted.model!r}; {likely_mend(wanted.model, models)}"
        )
    if len(known) >= MAX_OVERRIDES and label_key(wanted.intent) not in known:
        raise Refused(
            f"there may be at most {MAX_OVERRIDES} overrides", code="too_many_overrides", status=409
        )
    stamp, hours = commands.stamp(), wanted.expires_in_hours
    expires_ms = stamp["time_ms"] + round(hours * HOUR_MS) if hours else None
    await commands.send(SetOverride(**stamp, intent=wanted.intent, model=wanted.model, expires_ms=expires_ms))
    return Override(wanted.intent, wanted.model, moment(expires_ms))


@router.delete("/api/v1/intent/override/{intent:path}", status_code=204)
async def delete_override(intent: str, shared: TheShared, clock: TheClock, commands: TheCommands) -> None:
    override = _overrides(shared, clock.now_ms()).get(label_key(intent))
    if override is None:
        raise Refused("that intent has no override", code="override_not_found", status=404)
    await commands.send(SetOverride(**commands.stamp(), intent=override.intent, model=None))


@router.get("/api/v1/policy/versions")
async def get_versions(
    history: Annotated[History, part(History)],
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    before: Annotated[int | None, Query(description="Only versions with a lower number.")] = None,
    changed: Annotated[bool, Query(description="Only each change and the version before it.")] = False,
) -> list[Version]:
    """The versions that can be restored, newest first, with what moved and on what evidence."""
    return await asyncio.to_thread(history.page, limit, before, changed_only=changed)


@router.post("/api/v1/policy/rollback")
async def roll_back(
    wanted: Annotated[RollbackRequest, validated(RollbackRequest)], shared: TheShared, commands: TheCommands
) -> PolicyState:
    """Restores a kept version, and freezes learning."""
    version = wanted.version
    snapshot = shared.snapshot if version == shared.snapshot.version else shared.version(version)
    if snapshot is None:
        message = f"version: {version} is not kept; see /api/v1/policy/versions"
        raise Refused(message, code="version_not_found", status=404, field="version")
    return await _set_mode(shared, commands, "frozen", snapshot)


@router.post("/api/v1/policy/mode")
async def set_mode(
    wanted: Annotated[ModeRequest, validated(ModeRequest)], shared: TheShared, commands: TheCommands
) -> PolicyState:
    """`learning`, `frozen` at the version in force, or `baseline`, the kill switch."""
    mode = wanted.mode
    # The kill switch keeps a restored version, so that freezing after it does not bring back the newest.
    holds = mode == "frozen" or (mode == "baseline" and shared.control.held is not None)
    return await _set_mode(shared, commands, mode, shared.snapshot if holds else None)


@router.get("/api/v1/changes")
async def get_changes(shared: TheShared) -> list[RecordedChange]:
    """The latest changes that operators made, newest first."""
    history = reversed(shared.control.history)
    return [RecordedChange(c.id, moment(c.time_ms), c.summary) for c in history]


async def _set_mode(
    shared: SharedState, commands: Commands, mode: Mode, held: Snapshot | None
) -> PolicyState:
    written = msgspec.json.decode(msgspec.json.encode(held))
    await commands.send(SetMode(**commands.stamp(), mode=mode, held=written))
    return PolicyState(shared.control.mode, shared.snapshot.version)


def _overrides(shared: SharedState, now_ms: int) -> dict[str, Override]:
    return {
        key: Override(override.intent, override.model, moment(override.expires_ms))
        for key, override in shared.control.overrides.items()
        if override.model and (override.expires_ms is None or override.expires_ms > now_ms)
    }
