"""Which answered requests get a shadow call, and to which model."""

import random
from typing import TYPE_CHECKING

from cachetools import LRUCache

from turnout.config.load import Config
from turnout.domain.events import Situation
from turnout.routing.draw import draw
from turnout_gateway.dialects.request import ChatRequest
from turnout_gateway.shadow.cap import DailyCap
from turnout_gateway.shadow.trial import Trial

if TYPE_CHECKING:
    from turnout_gateway.exchange import Exchange
    from turnout_gateway.gateway import Gateway

KEY_BUDGET_SHARE = 0.5
"""Shadow calls count against an API key's budget, so they stop while its clients still have this much."""
MAX_COUNTED_PAIRS = 10_000


class Shadow:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._cap = DailyCap(gateway.shared)
        self._in_flight = 0
        self._tried: LRUCache[tuple[str, str], int] = LRUCache(MAX_COUNTED_PAIRS)

    def consider(self, exchange: "Exchange") -> None:
        """Called as a request ends. It never waits: a trial that finds no room is left out and counted."""
        config, event, request = exchange.config, exchange.decision.event, exchange.request
        settings = config.settings.shadow_mode
        if event.reason != "shadow" or random.random() >= settings.sample_rate:
            return
        response = exchange.response
        if (
            response.status != "ok"
            or response.model != config.baseline
            or not isinstance(request, ChatRequest)
        ):
            return
        # A provider's own tools may act on the world, and its stored state belongs to one model.
        if "builtin_tools" in request.ask.requires or request.prompt.state:
            return
        if (name := self._model_for(event.situation, config, event.id)) is None:
            return
        trial = Trial(exchange, request, config.models[name])
        reserved_usd = trial.expected_usd
        if lack := self._admit(exchange, reserved_usd):
            self._gateway.metrics.shadow.labels(lack).inc()
            return
        self._in_flight += 1
        self._tried[event.situation.intent, name] = self._tried.get((event.situation.intent, name), 0) + 1
        self._gateway.spawn(self._run(trial, reserved_usd))

    def _model_for(self, situation: Situation, config: Config, seed: str) -> str | None:
        """The policy's own pick. Where that is the baseline, the cheaper model least tried on the intent."""
        baseline = config.models[config.baseline]
        if situation.suggested_by == "rule" and situation.suggested_model == baseline.name:
            return None
        picked = draw(self._gateway.router.policy.distribution(situation), seed)
        if picked != baseline.name:
            return picked
        cheaper = (
            name for name in situation.eligible if config.models[name].price_per_1k < baseline.price_per_1k
        )
        return min(cheaper, key=lambda name: self._tried.get((situation.intent, name), 0), default=None)

    def _admit(self, exchange: "Exchange", cost_usd: float) -> str | None:
        """Reserves the cost, or says what is lacking."""
        settings, key, now_ms = exchange.config.settings, exchange.key, self._gateway.now_ms()
        if self._in_flight >= settings.shadow_mode.max_in_flight:
            return "busy"
        if key and key.budget_usd is not None:
            spent_usd = self._gateway.spending.budgets.spent_usd(key, now_ms)
            if spent_usd + cost_usd > (1 - KEY_BUDGET_SHARE) * key.budget_usd:
                return "key_budget"
        cap_usd, replicas = settings.shadow_mode.daily_budget_usd, settings.auth.replicas
        return None if self._cap.reserve(cost_usd, cap_usd, replicas, now_ms) else "over_budget"

    async def _run(self, trial: Trial, reserved_usd: float) -> None:
        try:
            result = await trial.run()
        finally:
            self._in_flight -= 1
            self._cap.settle(reserved_usd, trial.spent_usd)
        self._gateway.metrics.shadow.labels(result).inc()
