"""One shadow call and its judging. The client already has its answer, and nothing here can change it."""

from contextlib import suppress
from statistics import fmean

from msgspec.structs import replace

from turnout.config.model import Model
from turnout.domain.errors import Refused
from turnout.domain.events import Attempt, Comparison, Usage
from turnout.pipeline.transport import Transport
from turnout.policy.chances import Policy
from turnout.routing.eligibility import ineligible
from turnout_gateway.audit import judge
from turnout_gateway.audit.served import Served
from turnout_gateway.dialects.params import output_limit_tokens
from turnout_gateway.dialects.request import ChatRequest
from turnout_gateway.providers.calls import Providers
from turnout_gateway.providers.upstream import Purpose

LEAST_RESERVED_TOKENS = 256
_INSTRUCTION_TOKENS = 250


class Trial:
    def __init__(
        self,
        served: Served,
        request: ChatRequest,
        model: Model,
        policy: Policy,
        providers: Providers,
        transport: Transport,
    ) -> None:
        self._served = served
        self._policy = policy
        self._providers = providers
        self._transport = transport
        self._request = request
        self._model = model
        self._attempts: list[Attempt] = []
        self._comparison: Comparison | None = None
        name = served.application.shadow_mode.judge_model
        self._judge = served.config.models[name] if name and self._may_judge(name) else None

    @property
    def expected_usd(self) -> float:
        """It errs high: an answer twice as long as the baseline's, and both of the judge's calls."""
        ask, served = self._request.ask, self._served.response.usage
        read = max(ask.input_tokens, served.input_tokens)
        written = max(2 * served.output_tokens, LEAST_RESERVED_TOKENS)
        limit = output_limit_tokens(ask.max_output_tokens, self._model, self._model.deployments[0].api)
        written = min(written, (limit or written) * self._request.answers)
        usd = self._model.prices.cost_usd(Usage(input_tokens=read, output_tokens=written))
        if self._judge:
            shown = _INSTRUCTION_TOKENS + read + served.output_tokens + written
            usd += 2 * self._judge.prices.cost_usd(
                Usage(input_tokens=shown, output_tokens=LEAST_RESERVED_TOKENS)
            )
        return usd

    @property
    def spent_usd(self) -> float:
        return sum(attempt.cost_usd for attempt in self._attempts)

    async def run(self) -> str:
        """Gives `judged`, `estimated` or `failed`. What was spent is recorded even if it is cancelled."""
        try:
            with suppress(Refused):  # a budget has run out meanwhile
                await self._compare()
        finally:
            if self._attempts:
                response = self._served.response
                self._transport.emit(
                    replace(
                        response,
                        attempts=(*response.attempts, *self._attempts),
                        cost_usd=response.cost_usd + self.spent_usd,
                        shadow=self._comparison,
                    )
                )
        return "failed" if self._comparison is None else "judged" if self._comparison.judged else "estimated"

    async def _compare(self) -> None:
        name, situation = self._model.name, self._served.event.situation
        answer = await self._ask(self._request, self._model, "shadow")
        if answer is None:
            return
        policy = self._policy
        self._comparison = Comparison(
            model=name,
            quality=round(policy.quality(situation, name), 3),
            baseline_quality=round(policy.quality(situation, situation.baseline), 3),
            judged=False,
        )
        # Judges favour one position, so each answer is shown once in each.
        served = self._served_text()
        if (first := await self._verdict(answer, served)) and (second := await self._verdict(served, answer)):
            quality, baseline_quality = fmean((first[0], second[1])), fmean((first[1], second[0]))
            self._comparison = Comparison(
                model=name, quality=quality, baseline_quality=baseline_quality, judged=True
            )

    def _served_text(self) -> str:
        call = self._served.call
        assert call is not None
        return judge.answer_text(
            call.reply.answer.parts if call.reply else call.relay.parts if call.relay else ()
        )

    def _may_judge(self, name: str) -> bool:
        allowed = self._served.caller.allowed_models
        is_well = name not in self._providers.health.last_in_line()
        return is_well and (allowed is None or name in allowed) and judge.can_judge(self._request.prompt)

    async def _verdict(self, first: str, second: str) -> tuple[float, float] | None:
        if self._judge is None:
            return None
        served, request = self._served, judge.comparing(self._request.prompt, first, second)
        obstacles = request.obstacles([self._judge])
        unable = ineligible([self._judge], served.config.baselines, request.ask, served.caller, obstacles)
        verdict = None if unable else await self._ask(request, self._judge, "judge")
        return None if verdict is None else judge.read_comparison(verdict)

    async def _ask(self, request: ChatRequest, model: Model, purpose: Purpose) -> str | None:
        call = self._providers.upstream.prepare(request, model, purpose)
        await self._providers.call(call, self._served.application, self._served.key, attempts=self._attempts)
        return judge.answer_text(call.reply.answer.parts) if call.reply else None
