"""Which answered requests get a shadow call, and to which model."""

import random
from collections import Counter

from cachetools import LRUCache

from turnout.config.application import Application
from turnout.domain.events import RequestEvent, Situation
from turnout.pipeline.transport import Transport
from turnout.policy.chances import Policy
from turnout.routing.budgets import budgets_of, shadow_budget
from turnout.routing.draw import draw
from turnout.routing.router import Router
from turnout_gateway.audit.served import Served
from turnout_gateway.audit.trial import Trial
from turnout_gateway.dialects.request import ChatRequest
from turnout_gateway.providers.calls import Providers
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.runtime.tasks import BackgroundTasks
from turnout_gateway.telemetry.metrics import Metrics

CLIENTS_BUDGET_SHARE = 0.5
"""Shadow calls count against a key's and an application's budget, so they stop while this much is left."""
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
        self._budgets = providers.spending.budgets
        self._in_flight: Counter[str] = Counter()
        self._tried: LRUCache[tuple[str, str, str], int] = LRUCache(MAX_COUNTED_PAIRS)
        """By application, intent and model."""

    def samples(self, application: Application, event: RequestEvent) -> bool:
        """Draws whether a request is to be considered. Every request asks, so it must be cheap."""
        return event.reason == "shadow" and random.random() < application.shadow_mode.sample_rate

    def consider(self, served: Served) -> None:
        """Called as a request ends. It never waits: a trial that finds no room is left out and counted."""
        application, event, request, response = (
            served.application,
            served.event,
            served.request,
            served.response,
        )
        if (
            response.status != "ok"
            or response.model != application.baseline
            or not isinstance(request, ChatRequest)
        ):
            return
        # A provider's own tools may act on the world, and its stored state belongs to one model.
        if "builtin_tools" in request.ask.requires or request.prompt.state:
            return
        policy = self._router.policy(application)
        if (name := self._model_for(event.situation, policy, event.id)) is None:
            return
        trial = Trial(served, request, application.models[name], policy, self._providers, self._transport)
        reserved_usd = trial.expected_usd
        if lack := self._admit(served, reserved_usd):
            self._metrics.shadow.labels(application.name, lack).inc()
            return
        self._in_flight[application.name] += 1
        pair = application.name, event.situation.intent, name
        self._tried[pair] = self._tried.get(pair, 0) + 1
        self._tasks.spawn(self._run(trial, application, reserved_usd))

    def _model_for(self, situation: Situation, policy: Policy, seed: str) -> str | None:
        """The policy's own pick. Where that is the baseline, the cheaper model least tried on the intent."""
        owner, models = policy.application.name, policy.application.models
        baseline = models[policy.application.baseline]
        if situation.suggested_by == "rule" and situation.suggested_model == baseline.name:
            return None
        picked = draw(policy.distribution(situation), seed)
        if picked != baseline.name:
            return picked
        cheaper = (name for name in situation.eligible if models[name].price_per_1k < baseline.price_per_1k)
        return min(
            cheaper, key=lambda name: self._tried.get((owner, situation.intent, name), 0), default=None
        )

    def _admit(self, served: Served, cost_usd: float) -> str | None:
        """Reserves the cost under the application's daily cap, or says what is lacking."""
        application, now_ms = served.application, self._clock.now_ms()
        if self._in_flight[application.name] >= application.shadow_mode.max_in_flight:
            return "busy"
        for budget in budgets_of(served.key, application):
            if (
                self._budgets.spent_usd(budget, now_ms) + cost_usd
                > (1 - CLIENTS_BUDGET_SHARE) * budget.limit_usd
            ):
                return f"{budget.payer.kind}_budget"
        replicas = served.config.settings.auth.replicas
        lack = self._budgets.reserve([shadow_budget(application)], cost_usd, cost_usd, now_ms, replicas)
        return "over_budget" if lack else None

    async def _run(self, trial: Trial, application: Application, reserved_usd: float) -> None:
        try:
            result = await trial.run()
        finally:
            self._in_flight[application.name] -= 1
            self._budgets.settle(
                [shadow_budget(application)], reserved_usd, trial.spent_usd, self._clock.now_ms()
            )
        self._metrics.shadow.labels(application.name, result).inc()
