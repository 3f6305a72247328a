"""What became of one request."""

from typing import Any

from fastapi import APIRouter, Response

from turnout.domain.errors import Refused
from turnout.domain.events import Outcome, Usage
from turnout_gateway.web.dependencies import ADMIN, TheGateway, json_response

router = APIRouter(dependencies=[ADMIN])


@router.get("/api/v1/traces/{trace_id}")
async def get_trace(trace_id: str, gateway: TheGateway) -> Response:
    """The decision, the calls, the cost and the reward, for as long as feedback can join."""
    try:
        gateway.keyring.verify(trace_id)
    except Refused as error:
        raise Refused(str(error), code=error.code, status=404) from None
    outcome = await gateway.transport.trace(trace_id)
    if outcome is None:
        message = "there is no such trace: its request was refused, is too old, or has not been recorded yet"
        raise Refused(message, code="trace_not_found", status=404)
    return json_response(_shown(outcome))


def _shown(outcome: Outcome) -> dict[str, Any]:
    request, response = outcome.request, outcome.response
    return {
        "trace_id": outcome.id,
        "time_ms": outcome.time_ms,
        "status": response.status if response else "pending",
        "model": response.model if response else request.model,
        "chosen_model": request.model,
        "reason": request.reason,
        "arm": request.arm,
        "rule_id": request.situation.rule_id,
        "intent": request.situation.intent,
        "key_name": request.key_name or None,
        "policy_version": request.policy_version,
        "probabilities": request.probabilities,
        "randomised": outcome.as_drawn,
        "cost_usd": response and response.cost_usd,
        "baseline_cost_usd": response and response.baseline_cost_usd,
        "usage": response and _in_full(response.usage),
        "latency_ms": response and response.latency_ms,
        "first_token_ms": response and response.first_token_ms,
        "cached": response is not None and response.cached,
        "attempts": [_in_full(attempt) for attempt in (response.attempts if response else ())],
        "reward": outcome.reward,
        "counted": outcome.counted,
        "signals": outcome.signals,
    }


def _in_full(record: Any) -> dict[str, Any]:
    """With the fields that the event log leaves out for having their default."""
    values = {name: getattr(record, name) for name in record.__struct_fields__}
    return {name: _in_full(value) if isinstance(value, Usage) else value for name, value in values.items()}
