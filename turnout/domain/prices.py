"""What a call costs."""

import msgspec
from msgspec.structs import replace

from turnout.domain.events import RequestEvent, Usage

TYPICAL_OUTPUT_TOKENS = 300
JUDGE_READS_TOKENS, JUDGE_WRITES_TOKENS = 150, 60
"""Typical of one verdict: the judge's instructions, beside the request and both answers, and its reply."""
LEAST_CACHED_TOKENS = 1024
"""Providers cache a prefix of about this size or more."""
NANO = 1_000_000_000
"""Tallies count money in billionths of a dollar."""


class Prices(msgspec.Struct, frozen=True, kw_only=True):
    """Dollars for 1,000 tokens."""

    input: float
    output: float
    cached_input: float
    cache_write: float

    def cost_usd(self, usage: Usage) -> float:
        """Cached tokens are a part of the input and reasoning of the output, so each is charged once."""
        fresh_tokens = max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens)
        return (
            fresh_tokens * self.input
            + usage.cached_tokens * self.cached_input
            + usage.cache_write_tokens * self.cache_write
            + usage.output_tokens * self.output
        ) / 1000

    def output_cost_usd(self, usage: Usage) -> float:
        return usage.output_tokens * self.output / 1000

    def uncached_cost_usd(self, usage: Usage) -> float:
        """What a full hit in the provider's prompt cache would have taken off the price."""
        tokens = usage.input_tokens
        warm = Usage(input_tokens=tokens, cached_tokens=tokens, output_tokens=usage.output_tokens)
        return max(0.0, self.cost_usd(usage) - self.cost_usd(warm))


def nano_usd(usd: float) -> int:
    return round(usd * NANO)


def as_on_the_baseline(request: RequestEvent, model: str, usage: Usage) -> Usage:
    """An answer's tokens, with the baseline's cache as warm as it would have been without routing."""
    forecast = request.forecast
    if model == forecast.baseline and forecast.warm_share <= forecast.sent_share:
        return usage
    cached = max(usage.cached_tokens, round(forecast.warm_share * usage.input_tokens))
    if (stored_tokens := usage.input_tokens - request.situation.input_tokens) >= LEAST_CACHED_TOKENS:
        cached = max(cached, round(forecast.stored_warm_share * stored_tokens))
    written = min(usage.cache_write_tokens, max(usage.input_tokens - cached, 0))
    return replace(usage, cached_tokens=cached, cache_write_tokens=written)
