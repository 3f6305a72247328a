"""The event that says how a request ended."""

from time import monotonic
from typing import TYPE_CHECKING

from turnout.domain.events import ResponseEvent, Status, Usage

if TYPE_CHECKING:
    from turnout_gateway.exchange import Exchange


def response_of(exchange: "Exchange", *, failed: bool) -> ResponseEvent:
    """A request that has neither failed nor been answered was cancelled."""
    config, cached, attempt = exchange.config, exchange.cached, exchange.chain.attempt
    answer = cached or attempt
    model = answer.model if answer else exchange.decision.event.model
    usage = answer.usage if answer else Usage()
    is_answered = cached or (attempt and attempt.status == "ok")
    status: Status = "error" if failed else "ok" if is_answered else "cancelled"
    first_token_at = exchange.call.first_token_at if exchange.call else None
    baseline = model if exchange.request.dialect == "embeddings" else config.baseline
    return ResponseEvent(
        id=exchange.decision.event.id,
        status=status,
        model=model,
        attempts=tuple(exchange.attempts),
        latency_ms=round((monotonic() - exchange.started_at) * 1000),
        first_token_ms=round((first_token_at - exchange.started_at) * 1000) if first_token_at else None,
        usage=usage,
        cost_usd=sum((attempt.cost_usd for attempt in exchange.attempts), 0.0),
        baseline_cost_usd=config.catalog[baseline].prices.cost_usd(usage),
        output_cost_usd=config.catalog[model].prices.output_cost_usd(usage),
        uncached_cost_usd=config.catalog[model].prices.uncached_cost_usd(usage),
        cached=cached is not None,
    )
