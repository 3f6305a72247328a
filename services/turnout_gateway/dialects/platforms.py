"""How a Messages body differs when Claude is called on Bedrock or Vertex."""

import re
from typing import NamedTuple

from turnout.config.model import Platform
from turnout_gateway.dialects.address import ANTHROPIC_HEADERS, ANTHROPIC_VERSION
from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.target import Target

_VERSION_HEADER, _BETA_HEADER = ANTHROPIC_HEADERS


class _Ways(NamedTuple):
    version: str
    """Its name for `ANTHROPIC_VERSION`. Later versions have one name everywhere."""
    in_the_path: tuple[str, ...]
    betas: frozenset[str]
    """Without their dates. A flag that the platform does not know would fail the whole request."""


_COMMON_BETAS = frozenset(
    {
        *("compact", "computer-use", "context-1m", "context-management", "fine-grained-tool-streaming"),
        *("interleaved-thinking", "output-128k", "structured-outputs", "tool-search-tool"),
    }
)
_WAYS: dict[Platform, _Ways] = {
    "bedrock": _Ways("bedrock-2023-05-31", ("model", "stream"), _COMMON_BETAS | {"effort", "tool-examples"}),
    "vertex": _Ways("vertex-2023-10-16", ("model",), _COMMON_BETAS | {"web-search"}),
}
_DATE = re.compile(r"-\d{4}-\d\d-\d\d\Z")


def for_platform(body: Json, headers: dict[str, str], target: Target) -> tuple[Json, dict[str, str]]:
    """The body and the client's headers as the deployment's platform takes them, if it has one."""
    deployment = target.deployment
    if deployment.platform is None:
        return body, headers
    ways, asked = _WAYS[deployment.platform], _flags(headers.get(_BETA_HEADER, ""))
    known = [flag for flag in asked if _DATE.sub("", flag) in ways.betas]
    if known != asked:
        target.changes[_BETA_HEADER] = "fitted"
    betas = [*dict.fromkeys(known + _flags(deployment.headers.get(_BETA_HEADER, "")))]
    body = {key: value for key, value in body.items() if key not in ways.in_the_path}
    version = {**deployment.headers, **headers}.get(_VERSION_HEADER, ANTHROPIC_VERSION)
    body["anthropic_version"] = ways.version if version == ANTHROPIC_VERSION else version
    body = target.without(body, ["service_tier"])
    if not betas:
        return body, {}
    if deployment.platform == "bedrock":
        return {"anthropic_beta": betas} | body, {}
    return body, {_BETA_HEADER: ",".join(betas)}


def _flags(header: str) -> list[str]:
    return [flag for each in header.split(",") if (flag := each.strip())]
