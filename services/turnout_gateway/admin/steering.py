"""Intent overrides, the policy's mode and history, and the record of operators' changes."""

import asyncio
from datetime import datetime
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from turnout.config.section import Name, Section
from turnout.domain.errors import Refused
from turnout.domain.names import label_key, likely_mend
from turnout.domain.times import HOUR_MS, moment
from turnout.policy.snapshot import Snapshot
from turnout.state.commands import Mode, SetMode, SetOverride
from turnout.state.control import MAX_OVERRIDES
from turnout_gateway.admin.bodies import read_document
from turnout_gateway.gateway import Gateway
from turnout_gateway.web.dependencies import ADMIN, TheGateway, json_response

router = APIRouter(dependencies=[ADMIN])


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
async def get_overrides(gateway: TheGateway) -> Response:
    return json_response(list(_overrides(gateway).values()))


@router.post("/api/v1/intent/override")
async def set_override(request: Request, gateway: TheGateway) -> Response:
    """Sends every request of an intent to one model, until it expires or is deleted."""
    body = await read_document(request)
    wanted, models, known = body.validate(OverrideRequest), gateway.config.models, _overrides(gateway)
    if wanted.model not in models:
        raise body.error(
            ("model",), f"no chat model is named {wanted.model!r}; {likely_mend(wanted.model, models)}"
        )
    if len(known) >= MAX_OVERRIDES and label_key(wanted.intent) not in known:
        raise Refused(
            f"there may be at most {MAX_OVERRIDES} overrides", code="too_many_overrides", status=409
        )
    stamp, hours = gateway.operations.stamp(), wanted.expires_in_hours
    expires_ms = stamp["time_ms"] + round(hours * HOUR_MS) if hours else None
    await gateway.operations.send(
        SetOverride(**stamp, intent=wanted.intent, model=wanted.model, expires_ms=expires_ms)
    )
    return json_response(Override(wanted.intent, wanted.model, moment(expires_ms)))


@router.delete("/api/v1/intent/override/{intent:path}", status_code=204)
async def delete_override(intent: str, gateway: TheGateway) -> Response:
    override = _overrides(gateway).get(label_key(intent))
    if override is None:
        raise Refused("that intent has no override", code="override_not_found", status=404)
    await gateway.operations.send(
        SetOverride(**gateway.operations.stamp(), intent=override.intent, model=None)
    )
    return Response(status_code=204)


@router.get("/api/v1/policy/versions")
async def get_versions(
    gateway: TheGateway,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    before: Annotated[int | None, Query(description="Only versions with a lower number.")] = None,
    changed: Annotated[bool, Query(description="Only each change and the version before it.")] = False,
) -> Response:
    """The versions that can be restored, newest first, with what moved and on what evidence."""
    return json_response(
        await asyncio.to_thread(gateway.operations.history.page, limit, before, changed_only=changed)
    )


@router.post("/api/v1/policy/rollback")
async def roll_back(request: Request, gateway: TheGateway) -> Response:
    """Restores a kept version, and freezes learning."""
    version, shared = (await read_document(request)).validate(RollbackRequest).version, gateway.shared
    snapshot = shared.snapshot if version == shared.snapshot.version else shared.version(version)
    if snapshot is None:
        message = f"version: {version} is not kept; see /api/v1/policy/versions"
        raise Refused(message, code="version_not_found", status=404, field="version")
    return await _set_mode(gateway, "frozen", snapshot)


@router.post("/api/v1/policy/mode")
async def set_mode(request: Request, gateway: TheGateway) -> Response:
    """`learning`, `frozen` at the version in force, or `baseline`, the kill switch."""
    mode, shared = (await read_document(request)).validate(ModeRequest).mode, gateway.shared
    # The kill switch keeps a restored version, so that freezing after it does not bring back the newest.
    holds = mode == "frozen" or (mode == "baseline" and shared.control.held is not None)
    return await _set_mode(gateway, mode, shared.snapshot if holds else None)


@router.get("/api/v1/changes")
async def get_changes(gateway: TheGateway) -> Response:
    """The latest changes that operators made, newest first."""
    history = reversed(gateway.shared.control.history)
    return json_response([RecordedChange(c.id, moment(c.time_ms), c.summary) for c in history])


async def _set_mode(gateway: Gateway, mode: Mode, held: Snapshot | None) -> Response:
    operations, shared = gateway.operations, gateway.shared
    written = msgspec.json.decode(msgspec.json.encode(held))
    await operations.send(SetMode(**operations.stamp(), mode=mode, held=written))
    return json_response(PolicyState(shared.control.mode, shared.snapshot.version))


def _overrides(gateway: Gateway) -> dict[str, Override]:
    now_ms = gateway.now_ms()
    return {
        key: Override(override.intent, override.model, moment(override.expires_ms))
        for key, override in gateway.shared.control.overrides.items()
        if override.model and (override.expires_ms is None or override.expires_ms > now_ms)
    }
