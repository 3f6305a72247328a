"""A model's `params`, set in the body of a call."""

from collections.abc import Mapping

import msgspec

from turnout.config.model import Api, Model
from turnout_gateway.dialects.errors import Json

_TOKEN_LIMITS = frozenset({"max_tokens", "max_completion_tokens"})
_LIMITS_BY_API: dict[Api, frozenset[str]] = {
    "chat": _TOKEN_LIMITS,
    "messages": frozenset({"max_tokens"}),
    "responses": frozenset({"max_output_tokens"}),
    "embeddings": frozenset(),
}


def with_params(body: Json, params: Mapping[str, object]) -> Json:
    """They win over the request's own values, and a token limit wins over its other spelling too."""
    if not params:
        return body
    if not _TOKEN_LIMITS.isdisjoint(params):
        body = {name: value for name, value in body.items() if name not in _TOKEN_LIMITS}
    return body | {name: _laid_over(body.get(name), value) for name, value in params.items()}


def output_limit_tokens(asked: int | None, model: Model, api: Api) -> int | None:
    """The limit that a call carries: the one in the model's `params`, else the request's up to its own."""
    written = [model.params[name] for name in _LIMITS_BY_API[api] if name in model.params]
    if not written:
        return asked and model.output_tokens(asked)
    return max((each for each in written if isinstance(each, int) and each > 0), default=None)


def _laid_over(asked: object, param: object) -> object:
    """Objects are merged, or setting an effort would drop the JSON schema beside it.

    One with a `type` is taken whole, since the fields of another type do not go with it.
    """
    if not isinstance(param, dict) or "type" in param:
        return param
    if isinstance(asked, msgspec.Raw):
        asked = msgspec.json.decode(asked)
    if not isinstance(asked, dict):
        return param
    return asked | {name: _laid_over(asked.get(name), value) for name, value in param.items()}
