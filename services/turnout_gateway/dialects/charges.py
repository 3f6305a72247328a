"""What any API may say of a call's price, besides its tokens."""

import re
from collections.abc import Mapping

from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.fields import as_object

MAX_REPORTED_USD = 10_000
TICKS_A_DOLLAR = 10**10
_STANDARD = ("auto", "default", "standard", "standard_only", "on_demand")
_TIER_NAME = re.compile(r"[a-z_]{1,24}")


def service_tier_in(fields: Mapping[str, object]) -> str:
    """Of a request, a model's `params` or an answer. Messages calls its dearest tier a `speed`."""
    for name in (fields.get("speed"), fields.get("service_tier")):
        if isinstance(name, str) and name not in _STANDARD and _TIER_NAME.fullmatch(name):
            return name
    return ""


def reported_cost_usd(usage: Json) -> float | None:
    """OpenRouter's `cost`, Perplexity's `cost.total_cost` or xAI's `cost_in_usd_ticks`."""
    cost = usage.get("cost")
    if cost is None:
        return _dollars(usage.get("cost_in_usd_ticks"), TICKS_A_DOLLAR)
    usd = _dollars(cost.get("total_cost") if isinstance(cost, dict) else cost)
    if usd is None or not usage.get("is_byok"):
        return usd
    # With the customer's own key, `cost` is only OpenRouter's fee, and the model's maker bills the rest.
    rest_usd = _dollars(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
    return None if rest_usd is None else usd + rest_usd


def _dollars(amount: object, units_a_dollar: int = 1) -> float | None:
    if isinstance(amount, bool) or not isinstance(amount, int | float):
        return None
    return amount / units_a_dollar if 0 <= amount <= MAX_REPORTED_USD * units_a_dollar else None
