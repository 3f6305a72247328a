"""Which answered requests get a shadow call, and to which model."""

import random

from cachetools import LRUCache

from turnout.config.load import Config
from turnout.domain.events import RequestEvent, Situation
from turnout.pipeline.transport import Transport
from turnout.routing.draw import draw
from turnout.routing.router import Router
from turnout_gateway.audit.cap import DailyCap
from turnout_gateway.audit.served import Served
from turnout_gateway.audit.trial import Trial
from turnout_gateway.dialects.request import ChatRequest
from turnout_gateway.providers.calls import Providers
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.runtime.tasks import BackgroundTasks
from turnout_gateway.telemetry.metrics import Metrics

KEY_BUDGET_SHARE = 0.5
"""Shadow calls count against an API key's budget, so they stop while its clients still have this much."""
MAX_COUNTED_PAIRS = 10_000


class Auditor:
    def __init__(
        self,
        router: Router,
        providers: Providers,
        transport: Transport,
        clock: GatewayClock,
        tasks: BackgroundTasks,
        metrics: Metrics,
    ) -> None:
        self._router = router
        self._providers = providers
        self._transport = transport
        self._clock = clock
        self._tasks = tasks
        self._metrics = metrics
        self._cap = DailyCap(transport.shared)
        self._in_flight = 0
        self._tried: LRUCache[tuple[str, str], int] = LRUCache(MAX_COUNTED_PAIRS)

    def samples(self, config: Config, event: RequestEvent) -> bool:
        """Draws whether a request is to be considered. Every request asks, so it must be cheap."""
        return event.reason == "shadow" and random.random() < config.settings.shadow_mode.sample_rate

    def consider(self, served: Served) -> None:
        """Called as a request ends. It never waits: a trial that finds no room is left out and counted."""
        config, event, request, response = served.config, served.event, served.request, served.response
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
        trial = Trial(served, request, config.models[name], self._router, self._providers, self._transport)
        reserved_usd = trial.expected_usd
        if lack := self._admit(served, reserved_usd):
            self._metrics.shadow.labels(lack).inc()
            return
        self._in_flight += 1
        self._tried[event.situation.intent, name] = self._tried.get((event.situation.intent, name), 0) + 1
        self._tasks.spawn(self._run(trial, reserved_usd))

    def _model_for(self, situation: Situation, config: Config, seed: str) -> str | None:
        """The policy's own pick. Where that is the baseline, the cheaper model least tried on the intent."""
        baseline = config.models[config.baseline]
        if situation.suggested_by == "rule" and situation.suggested_model == baseline.name:
            return None
        picked = draw(self._router.policy.distribution(situation), seed)
        if picked != baseline.name:
            return picked
        cheaper = (
            name for name in situation.eligible if config.models[name].price_per_1k < baseline.price_per_1k
        )
        return min(cheaper, key=lambda name: self._tried.get((situation.intent, name), 0), default=None)

    def _admit(self, served: Served, cost_usd: float) -> str | None:
        """Reserves the cost, or says what is lacking."""
        settings, key, now_ms = served.config.settings, served.key, self._clock.now_ms()
        if self._in_flight >= settings.shadow_mode.max_in_flight:
            return "busy"
        if key and key.budget_usd is not None:
            spent_usd = self._providers.spending.budgets.spent_usd(key, now_ms)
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
        self._metrics.shadow.labels(result).inc()
