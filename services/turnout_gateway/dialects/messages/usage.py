"""The `usage` of a message."""

import re

from turnout.domain.events import Iteration, Usage
from turnout_gateway.dialects.charges import reported_cost_usd, service_tier_in
from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.fields import MAX_COUNT, as_count, as_object, as_objects, as_text

FIELDS = (
    *("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "cache_creation"),
    *("output_tokens", "output_tokens_details", "iterations", "server_tool_use", "service_tier", "speed"),
    *("inference_geo", "cost", "cost_details", "is_byok", "cost_in_usd_ticks"),
)
"""Those that are read."""
MAX_ITERATIONS = 64
"""More than these are priced as one prompt, and marked as estimated."""
_MODEL_NAME = re.compile(r"([\w.:@/-]{1,80}?)(?:-\d{8})?")


def read(counts: Json) -> Usage | None:
    """The counts at the top leave out compactions and advisors, so `iterations` has the last word."""
    tokens, passes = _tokens(counts), as_objects(counts.get("iterations"))
    if len(passes) == 1 and passes[0].get("type") == "message":
        passes = []
    if passes:
        parts = [_tokens(each) for each in passes]
        tokens = {name: min(sum(part[name] for part in parts), MAX_COUNT) for name in tokens}
    if not (tokens["input_tokens"] or tokens["output_tokens"]):
        return None
    return Usage(
        **tokens,
        reasoning_tokens=as_count(as_object(counts.get("output_tokens_details")).get("thinking_tokens")),
        iterations=_iterations(passes) if 0 < len(passes) <= MAX_ITERATIONS else (),
        web_searches=as_count(as_object(counts.get("server_tool_use")).get("web_search_requests")),
        service_tier=service_tier_in(counts),
        us_only=counts.get("inference_geo") == "us",
        reported_cost_usd=reported_cost_usd(counts),
        estimated=len(passes) > MAX_ITERATIONS,
    )


def _iterations(passes: list[Json]) -> tuple[Iteration, ...]:
    """A plain `message` is the called model's, unless it names the fallback that went on to answer."""
    fallbacks = [each.get("model") for each in passes if each.get("type") == "fallback_message"]

    def other_model(counts: Json) -> str:
        is_other = counts.get("type") != "message" or counts.get("model") in fallbacks
        undated = _MODEL_NAME.fullmatch(as_text(counts.get("model")))
        return undated[1] if is_other and undated else ""

    return tuple(Iteration(**_tokens(each), model=other_model(each)) for each in passes)


def _tokens(counts: Json) -> Json:
    """This API's `input_tokens` leaves out what was read from the cache or written to it."""
    cached = as_count(counts.get("cache_read_input_tokens"))
    written = as_count(counts.get("cache_creation_input_tokens"))
    for_an_hour = as_count(as_object(counts.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return {
        "input_tokens": as_count(counts.get("input_tokens")) + cached + written,
        "cached_tokens": cached,
        "cache_write_tokens": written,
        "long_cache_write_tokens": min(for_an_hour, written),
        "output_tokens": as_count(counts.get("output_tokens")),
    }


def write(usage: Usage | None) -> Json:
    usage = usage or Usage()
    return {
        "input_tokens": max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens),
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    } | ({"estimated": True} if usage.estimated else {})
