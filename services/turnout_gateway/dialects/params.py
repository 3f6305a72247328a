"""A model's `params`, set in the body of a call."""

from collections.abc import Mapping

import msgspec

from turnout_gateway.dialects.errors import Json

_TOKEN_LIMITS = frozenset({"max_tokens", "max_completion_tokens"})


def with_params(body: Json, params: Mapping[str, object]) -> Json:
    """They win over the request's own values, and a token limit wins over its other spelling too."""
    if not params:
        return body
    if not _TOKEN_LIMITS.isdisjoint(params):
        body = {name: value for name, value in body.items() if name not in _TOKEN_LIMITS}
    return body | {name: _laid_over(body.get(name), value) for name, value in params.items()}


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
