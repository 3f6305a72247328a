"""Reads a snapshot of format version 1, whose plan was a formula. The shares it showed become its table."""

from typing import Any

import msgspec

from turnout.domain.cells import TOOLS


def current(raw: bytes, *within: str) -> bytes:
    """A record with the snapshot that it holds under the keys `within`, if any, in today's format."""
    if b'"type":"snapshot"' not in raw:
        return raw
    snapshot = record = msgspec.json.decode(raw)
    for key in within:
        snapshot = snapshot.get(key)
    if isinstance(snapshot, dict) and snapshot.get("type") == "snapshot":
        plan = snapshot.setdefault("plan", {})
        plan["kinds"] = [_kind(group, plan["models"][0]) for group in plan.pop("groups", ())]
        snapshot["type"] = "policy"
    return msgspec.json.encode(record)


def _kind(group: dict[str, Any], baseline: str) -> dict[str, Any]:
    shares = {model: share for model, share in group["shares"].items() if model != baseline}
    moved = max(1.0, sum(shares.values()))  # they were rounded
    shares = {model: share / moved for model, share in shares.items()}
    return group | {"kind": group["group"][:3], "shares": {"": shares, TOOLS: shares}}
