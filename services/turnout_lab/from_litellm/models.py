"""From the entries that share a `model_name` to one model with its deployments."""

from collections.abc import Sequence
from typing import Any

from turnout.config.catalog import FEATURES
from turnout_lab.from_litellm.deployments import Carried


def model_of(name: str, group: Sequence[Carried]) -> dict[str, Any]:
    """As `models.yaml` writes it."""
    first = group[0]
    params = {
        key: value for key, value in first.params.items() if all(c.params.get(key) == value for c in group)
    }
    for each in group:
        for key in each.params.keys() - params.keys():
            reason = "a model's deployments share their params, and these differ; make them two models"
            each.entry.params.leave(key, reason)
    weights = _weights(group)
    if len(group) == 1:
        first.entry.info.take("id")
        where = first.keys
    else:
        deployments = [
            {"name": named, **each.keys, "weight": weight}
            for each, named, weight in zip(group, _names(group), weights, strict=True)
        ]
        where = {"upstream_model": first.keys["upstream_model"], "deployments": deployments}
    supports = [feature for feature in FEATURES if all(feature in each.supports for each in group)]
    rest = {
        "params": params,
        "context_tokens": int(min(filter(None, (each.context_tokens for each in group)), default=0)),
        "max_output_tokens": int(min(filter(None, (each.max_output_tokens for each in group)), default=0)),
        "supports": [] if first.served.mode == "embedding" else supports,
    }
    return {"name": name, **where, **{key: value for key, value in rest.items() if value}}


def _names(group: Sequence[Carried]) -> list[str]:
    ids = [each.entry.info.text("id") for each in group]
    return [
        given if given and ids.count(given) == 1 else f"{each.served.provider}-{number}"
        for number, (each, given) in enumerate(zip(group, ids, strict=True), 1)
    ]


def _weights(group: Sequence[Carried]) -> list[float]:
    """LiteLLM goes by the first of these that any deployment has. One without it is only a standby."""
    orders = [each.entry.params.number("order") for each in group]
    lowest = min((order for order in orders if order is not None), default=None)
    for measure in ("weight", "rpm", "tpm"):
        found = [
            _measure(each, measure) * (order == lowest) for each, order in zip(group, orders, strict=True)
        ]
        if any(found):
            return found
    return [int(order == lowest) for order in orders]


def _measure(carried: Carried, name: str) -> float:
    """`rpm` and `tpm` are limits too, and as limits they are not carried."""
    whole, params, _ = carried.entry
    return params.number(name, take=name == "weight") or whole.number(name, take=name == "weight") or 0
