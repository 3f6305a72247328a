"""Stops sending a deployment `stream_options` once it has refused them, since Turnout adds those itself."""

from dataclasses import replace

from cachetools import LRUCache

from turnout.config.catalog import MAX_DEPLOYMENTS, MAX_MODELS
from turnout.config.model import Deployment
from turnout_gateway.providers.upstream import ModelCall

_FIELD = "stream_options"


def mended_for(call: ModelCall) -> Deployment | None:
    """The deployment as it is worth calling again, if the refusal names what Turnout added."""
    deployment, error = call.deployment, call.error
    if not (error and call.fault == "caller" and call.wire.stream and deployment.api == "chat"):
        return None
    said = f"{error} {error.field}"
    is_named = _FIELD in said or "include_usage" in said
    return _mended(deployment) if is_named and _FIELD not in deployment.quirks.drop else None


def _mended(deployment: Deployment) -> Deployment:
    quirks = deployment.quirks
    return replace(deployment, quirks=quirks.model_copy(update={"drop": (*quirks.drop, _FIELD)}))


class Mends:
    """The deployments that have answered once they were mended."""

    def __init__(self) -> None:
        self._known: LRUCache[tuple[str, str | None], bool] = LRUCache(MAX_MODELS * MAX_DEPLOYMENTS)

    def keep(self, call: ModelCall) -> None:
        """Unless the field may have been refused for what the client put in it."""
        if call.status == "ok" and call.request.body.get(_FIELD) in (None, {"include_usage": True}):
            self._known[call.deployment.id, call.deployment.endpoint] = True

    def applied_to(self, deployment: Deployment) -> Deployment:
        return _mended(deployment) if (deployment.id, deployment.endpoint) in self._known else deployment
