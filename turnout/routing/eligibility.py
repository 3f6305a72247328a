"""Which models can take a request."""

from collections.abc import Collection, Iterable, Mapping

from turnout.config.model import LEAST_ROOM_TOKENS, Model
from turnout.domain.facts import Ask, Caller

LEAST_TOKEN_SHARE = 0.75
"""The token estimate errs high. With no other model to turn to, the provider judges a prompt this close."""
LEFT_TO_THE_PROVIDER = frozenset({"reasoning", "builtin_tools"})
"""Likewise it judges these options, which lose none of the prompt where a model does not know them."""
NOT_ALLOWED = "the API key may not use it"


def ineligible(
    models: Iterable[Model],
    baselines: Collection[str],
    ask: Ask,
    caller: Caller,
    untranslatable: Mapping[str, str],
    *,
    lenient: bool = False,
) -> dict[str, str]:
    """Each of the models that cannot take the request, and why. A baseline supports what it does not list."""
    input_tokens = int(ask.input_tokens * LEAST_TOKEN_SHARE) if lenient else ask.input_tokens
    requires = ask.requires - LEFT_TO_THE_PROVIDER if lenient else ask.requires
    output_tokens = ask.max_output_tokens or 1
    if lenient:
        output_tokens = min(output_tokens, LEAST_ROOM_TOKENS)
    reasons = {}
    for model in models:
        name = model.name
        if caller.allowed_models is not None and name not in caller.allowed_models:
            reasons[name] = NOT_ALLOWED
        elif name not in baselines and (missing := requires - model.support_keys):
            reasons[name] = f"it does not list {', '.join(sorted(missing))} under supports"
        elif reason := untranslatable.get(name) or _too_small(model, input_tokens, output_tokens):
            reasons[name] = reason
    return reasons


def _too_small(model: Model, input_tokens: int, output_tokens: int) -> str | None:
    needed = input_tokens + model.output_tokens(output_tokens)
    if model.window_tokens and needed > model.window_tokens:
        return f"the request needs about {needed} tokens, and its context holds {model.window_tokens}"
    return None
