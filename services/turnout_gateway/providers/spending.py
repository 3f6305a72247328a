"""Holds a call back until its key's budget has room for it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from turnout.config.auth import ApiKey
from turnout.config.model import Model
from turnout.domain.events import Usage
from turnout.routing.budgets import Budgets, Verdict
from turnout.state.shared import SharedState
from turnout_gateway.dialects import Request
from turnout_gateway.providers.failures import TryLater

OPEN_ENDED_OUTPUT_TOKENS = 4096
"""What is reserved when neither the request nor the model limits the answer."""
LONGEST_WAIT_SEC = 30
RECHECK_SEC = 1


class Spending:
    def __init__(self, shared: SharedState, now_ms: Callable[[], int]) -> None:
        self.budgets = Budgets(shared)
        self._now_ms = now_ms
        self._settled: dict[str, asyncio.Event] = {}

    async def reserve(self, key: ApiKey, request: Request, model: Model, replicas: int) -> float:
        """Returns the dollars that it set aside, or raises `TryLater`.

        Reservations err high, so a call that only they hold up waits for them to be settled.
        """
        least_usd, most_usd = _cost_range(request, model)

        def ask() -> Verdict:
            return self.budgets.reserve(key, least_usd, most_usd, self._now_ms(), replicas)

        clock = asyncio.get_running_loop().time
        give_up_at = clock() + LONGEST_WAIT_SEC
        while (verdict := ask()) == "wait" and clock() < give_up_at:
            with suppress(TimeoutError):
                async with asyncio.timeout(RECHECK_SEC):
                    await self._settled.setdefault(key.name, asyncio.Event()).wait()
        if verdict == "reserved":
            return most_usd
        budget = f"the budget of the API key {key.name} (${key.budget_usd:g} a {key.budget_period})"
        if verdict == "wait":
            message = f"what is left of {budget} is reserved for other calls"
            raise TryLater(message, code="budget_reserved", retry_after_ms=5000)
        wait_ms = self.budgets.renews_ms(key, self._now_ms()) - self._now_ms()
        raise TryLater(f"{budget} is spent", code="budget_exceeded", retry_after_ms=wait_ms, soon=False)

    def settle(self, key: ApiKey, reserved_usd: float, spent_usd: float) -> None:
        self.budgets.settle(key, reserved_usd, spent_usd, self._now_ms())
        if settled := self._settled.pop(key.name, None):
            settled.set()


def _cost_range(request: Request, model: Model) -> tuple[float, float]:
    """What the prompt costs, and what it costs with the longest answer."""
    ask = request.ask
    output_tokens = ask.max_output_tokens or model.max_output_tokens or OPEN_ENDED_OUTPUT_TOKENS
    answers = 0 if request.dialect == "embeddings" else request.answers
    longest = Usage(input_tokens=ask.input_tokens, output_tokens=output_tokens * answers)
    return model.prices.cost_usd(Usage(input_tokens=ask.input_tokens)), model.prices.cost_usd(longest)
