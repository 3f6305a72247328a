"""A model's `params`, set in the body of a call."""

from collections.abc import Mapping

import msgspec

from turnout.config.model import Api, Model
from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.fields import as_count, as_object

_EFFORT = "reasoning_effort"
_REASONING_BY_API: dict[Api, tuple[str, ...]] = {
    "chat": (_EFFORT,),
    "messages": ("thinking", "output_config"),
    "responses": ("reasoning",),
}
_TOKEN_LIMITS = frozenset({"max_tokens", "max_completion_tokens"})
_LIMITS_BY_API: dict[Api, frozenset[str]] = {
    "chat": _TOKEN_LIMITS,
    "messages": frozenset({"max_tokens"}),
    "responses": frozenset({"max_output_tokens"}),
    "embeddings": frozenset(),
}


def with_reasoning(body: Json, params: Mapping[str, object], api: Api) -> Json:
    """Sets the params about reasoning before a body is fitted, since the rest of it must go with them.

    `reasoning_effort` is put in the terms of `api`.
    """
    if not params:
        return body
    effort = params.get(_EFFORT)
    if effort is not None and api == "responses":
        body = _with_fields(body, {"reasoning": {"effort": effort}})
    elif effort == "none" and api == "messages":
        body = body | {"thinking": {"type": "disabled"}}
    elif effort is not None and api == "messages":
        shown = {key: value for key, value in as_object(body.get("thinking")).items() if key == "display"}
        config = {"effort": "low" if effort == "minimal" else effort}
        body = _with_fields(body, {"thinking": {"type": "adaptive"} | shown, "output_config": config})
    return _with_fields(body, {name: params[name] for name in _REASONING_BY_API[api] if name in params})


def with_params(body: Json, params: Mapping[str, object], api: Api) -> Json:
    """They win over the request's own values, and a token limit wins over its other spelling too."""
    if not params:
        return body
    if api in ("messages", "responses"):
        params = {name: value for name, value in params.items() if name != _EFFORT}
    if not _TOKEN_LIMITS.isdisjoint(params):
        body = {name: value for name, value in body.items() if name not in _TOKEN_LIMITS}
    return _with_fields(body, params)


def _with_fields(body: Json, fields: Mapping[str, object]) -> Json:
    return body | {name: _laid_over(body.get(name), value) for name, value in fields.items()}


def output_limit_tokens(asked: int | None, model: Model, api: Api) -> int | None:
    """The limit that a call carries: the one in the model's `params`, else the request's up to its own."""
    written = [model.params[name] for name in _LIMITS_BY_API[api] if name in model.params]
    if not written:
        return asked and model.output_tokens(asked)
    return max((each for each in written if isinstance(each, int) and each > 0), default=None)


def answer_count(asked: int, model: Model) -> int:
    """How many answers a call is billed for: the `n` in the model's `params`, else the request's."""
    return as_count(model.params.get("n")) or asked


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
    return _with_fields(asked, param)
