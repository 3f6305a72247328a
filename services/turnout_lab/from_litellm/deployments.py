"""From one entry of `model_list` to a deployment, and what it says of its model."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from turnout.config import price_table
from turnout.config.catalog import FEATURES, ModelEntry
from turnout.config.document import Document
from turnout.domain.errors import ConfigError
from turnout_lab.from_litellm.providers import PROVIDERS, Served, address, served_by
from turnout_lab.from_litellm.source import Block, NotCarried
from turnout_lab.from_litellm.variables import Variables, as_written, may_hold_secret, variable_in

_PRICES = {
    "input_cost_per_token": "cost_per_1k_input",
    "output_cost_per_token": "cost_per_1k_output",
    "cache_read_input_token_cost": "cost_per_1k_cached_input",
    "cache_creation_input_token_cost": "cost_per_1k_cache_write",
    "cache_creation_input_token_cost_above_1hr": "cost_per_1k_long_cache_write",
    "input_cost_per_audio_token": "cost_per_1k_audio_input",
    "output_cost_per_audio_token": "cost_per_1k_audio_output",
}
_FEATURES = {
    "tools": "supports_function_calling",
    "json_schema": "supports_response_schema",
    "vision": "supports_vision",
    "audio": "supports_audio_input",
    "documents": "supports_pdf_input",
    "reasoning": "supports_reasoning",
}
_IN_EVERY_API = ("temperature", "top_p", "reasoning_effort", "service_tier")
_CHAT_PARAMS = ("max_tokens", "max_completion_tokens", "seed", "stop", "top_k", "verbosity")
_PARAMS = {
    "chat": {name: name for name in (*_IN_EVERY_API, *_CHAT_PARAMS, "frequency_penalty", "presence_penalty")},
    "messages": {name: name for name in (*_IN_EVERY_API, "max_tokens", "top_k", "thinking")}
    | {"max_completion_tokens": "max_tokens", "stop": "stop_sequences"},
    "responses": {name: name for name in (*_IN_EVERY_API, "reasoning")}
    | dict.fromkeys(("max_tokens", "max_completion_tokens"), "max_output_tokens"),
    "embedding": {"dimensions": "dimensions"},
}
"""By API, each of LiteLLM's parameters that it takes, and its name there."""
_NO_KEY = re.compile(r"none|empty|dummy|n/?a|not[-_ ]needed|no[-_ ]key", re.IGNORECASE)
_PLAIN_HEADERS = {"anthropic-beta", "openai-organization", "openai-project"}


class Entry(NamedTuple):
    """One of `model_list`."""

    whole: Block
    params: Block
    info: Block


class Carried(NamedTuple):
    entry: Entry
    served: Served
    keys: dict[str, Any]
    """As `models.yaml` writes a deployment."""
    params: dict[str, Any]
    supports: list[str]
    context_tokens: float | None
    max_output_tokens: float | None
    is_priced: bool


def carry(entry: Entry, name: str, model: str, variables: Variables, *, signs_in_to_azure: bool) -> Carried:
    """`model` is as `litellm_params.model` names it. Raises `NotCarried`."""
    _, params, info = entry
    served, key = served_by(model, params, info), params.text("api_key")
    keys = address(served, params, has_key=key is not None, signs_in_to_azure=signs_in_to_azure)
    usual = PROVIDERS[served.provider].key_variable
    if key and not _NO_KEY.fullmatch(key) and "auth" not in keys:
        suggested = f"{name}_API_KEY"
        keys["api_key_env"] = variables.holding(key, params.place("api_key"), suggested)
    elif usual and not key and "auth" not in keys:
        keys["api_key_env"] = usual
    timeouts = {"answer_sec": params.number("timeout"), "first_token_sec": params.number("stream_timeout")}
    keys["headers"] = _headers(params, variables)
    keys["timeouts"] = {name: seconds for name, seconds in timeouts.items() if seconds}
    prices = _prices(served, params, info)
    is_priced = "price_as" in prices or "cost_per_1k_input" in prices
    if "price_as" not in prices:
        prices = {"cost_per_1k_input": 0, "cost_per_1k_output": 0} | prices
    keys = {name: value for name, value in (keys | prices).items() if value != {}}
    is_messages = keys["endpoint"].endswith(("/messages", "/invoke", ":rawPredict"))
    body = _params(params, "messages" if is_messages else served.mode)
    _require_valid(keys | {"name": name, "params": body})
    input_tokens, output_tokens = info.number("max_input_tokens"), info.number("max_output_tokens")
    return Carried(
        entry,
        served,
        keys,
        body,
        [name for name in FEATURES if str(info.take(_FEATURES.get(name, ""))).lower() not in ("false", "no")],
        # Turnout's context holds the answer too.
        input_tokens and input_tokens + (output_tokens or 0),
        output_tokens,
        is_priced,
    )


def _headers(params: Block, variables: Variables) -> dict[str, str]:
    headers = {}
    for block in (params.block("headers"), params.block("extra_headers")):
        for name in block:
            value = block.text(name) or ""
            if name.lower() not in _PLAIN_HEADERS and may_hold_secret(name, value):
                value = f"${{{variables.holding(value, block.place(name), f'{name}_HEADER')}}}"
            headers[name] = as_written(value)
    if organization := params.text("organization"):
        headers["OpenAI-Organization"] = as_written(organization)
    return headers


def _prices(served: Served, params: Block, info: Block) -> dict[str, Any]:
    prices: dict[str, Any] = {}
    base_model = info.text("base_model") or params.text("base_model") or ""
    names = filter(None, (base_model.removeprefix(f"{served.provider}/"), served.model))
    listed_as = PROVIDERS[served.provider].listed_as
    for name in names if listed_as else ():
        with suppress(price_table.Unlisted):
            price_table.named(f"{listed_as}/{name}")
            prices.setdefault("price_as", f"{listed_as}/{name}")
    for block in (info, params):
        for theirs, ours in _PRICES.items():
            if (usd := block.number(theirs)) is not None:
                prices[ours] = float(f"{usd * 1000:.12g}")
    return prices


def _params(params: Block, api: str) -> dict[str, Any]:
    found = {}
    for theirs, ours in _PARAMS[api].items():
        if (value := params.take(theirs)) is None:
            continue
        if variable_in(value):
            params.leave(theirs, "it is read from the environment; write it under params by hand")
        elif theirs == "stop":
            found[ours] = value if isinstance(value, list) else [value]
        else:
            found[ours] = _with_numbers(value)
    extra = params.block("extra_body")
    for name in extra:
        if may_hold_secret(name, extra.peek(name)):
            extra.leave(name, "it may hold a secret; write it under params by hand")
        else:
            found[name] = _with_numbers(extra.take(name))
    return found


def _with_numbers(value: Any) -> Any:
    """The reader keeps the spelling of a number such as 0.20, by making it text."""
    if isinstance(value, dict):
        return {name: _with_numbers(inner) for name, inner in value.items()}
    if isinstance(value, str) and re.fullmatch(r"[-+]?[\d_]*\d(\.\d*)?|\.\d+", value):
        return float(value) if "." in value else int(value.replace("_", ""))
    return value


def _require_valid(keys: dict[str, Any]) -> None:
    """The variables need not be set where the import runs, so stand-ins take their places."""
    env = dict.fromkeys(re.findall(r"\$\{(\w+)\}", str(keys)), "us-east-1")
    env |= dict.fromkeys(re.findall(r"^\$\{(\w+)\}", keys["endpoint"]), "https://host.invalid")
    try:
        Document("", keys).validate(ModelEntry, env)
    except ConfigError as error:
        raise NotCarried(f"Turnout would refuse it: {error}") from None
