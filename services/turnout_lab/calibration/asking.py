"""Makes a calibration's calls: a few at a time, again after a 429, and never one that is in the journal."""

import asyncio
import random
import signal
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from turnout.config.load import Config
from turnout.reports.page import dollars
from turnout_gateway.audit.answers import answer_text
from turnout_gateway.providers.upstream import ModelCall, Upstream
from turnout_lab.calibration.journal import Journal, Said
from turnout_lab.calibration.plan import Pairing, Question

TRIES = {"rate_limit": 8, "provider": 3}
FIRST_WAIT_SEC, LONGEST_WAIT_SEC = 0.5, 120
FAILURES_IN_A_ROW = 5
"""After this many a model is taken to be down or misconfigured, and is left for the next run."""


class Asker:
    def __init__(self, config: Config, env: Mapping[str, str], journal: Journal, limit_usd: float) -> None:
        self.spent_usd = 0.0
        self.calls = 0
        self.failures: dict[str, Counter[str]] = defaultdict(Counter)
        """By model and error."""
        self.stopped: str | None = None
        """Why no more calls were started."""
        self._upstream = Upstream(config.settings.timeouts, env)
        self._journal = journal
        self._limit_usd = limit_usd
        self._stop = asyncio.Event()
        self._failed_in_a_row: Counter[str] = Counter()
        self._resting_until: dict[str, float] = {}
        self._open: dict[str, asyncio.Task[Said | None]] = {}

    async def run(
        self,
        pairings: Sequence[Pairing],
        concurrency: int,
        advance: Callable[[], None],
        say: Callable[[str], None],
    ) -> None:
        """A first interrupt waits for the calls that are being paid for, and a second abandons them."""
        queue = iter(pairings)
        workers = asyncio.gather(*(self._work(queue, advance) for _ in range(concurrency)))

        def interrupt() -> None:
            if self.stopped:
                workers.cancel()
            else:
                say("Waiting for the calls under way. Interrupt again to abandon them.")
                self._halt("it was interrupted")

        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):  # Windows
                asyncio.get_running_loop().add_signal_handler(number, interrupt)
        try:
            with suppress(asyncio.CancelledError):
                await workers
        finally:
            await self._upstream.close()

    async def _work(self, queue: Iterator[Pairing], advance: Callable[[], None]) -> None:
        while not self.stopped and (pairing := next(queue, None)):
            answer = await self._once(pairing.question)
            if answer and (grading := pairing.grading(answer)):
                await self._once(grading)
            advance()

    async def _once(self, question: Question) -> Said | None:
        if known := self._journal.answers.get(question.key):
            return known
        if question.key not in self._open:
            self._open[question.key] = asyncio.create_task(self._ask(question))
        try:
            return await self._open[question.key]
        finally:
            self._open.pop(question.key, None)

    async def _ask(self, question: Question) -> Said | None:
        name, clock = question.model.name, asyncio.get_running_loop().time
        for tried in range(1, max(TRIES.values()) + 1):
            if (wait_sec := self._resting_until.get(name, 0) - clock()) > 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stop.wait(), wait_sec * random.uniform(1, 1.25))
            if self.spent_usd > self._limit_usd:
                self._halt(f"it reached its limit of {dollars(self._limit_usd)} (see --max-cost)")
            if self.stopped or self._failed_in_a_row[name] >= FAILURES_IN_A_ROW:
                return None
            call = await self._call(question)
            if call.reply:
                text = answer_text(call.reply.answer.parts)
                said = Said(key=question.key, model=name, text=text, usage=call.reply.usage)
                self._journal.add(said)
                self._failed_in_a_row[name] = 0
                return said
            if tried >= TRIES.get(call.fault or "", 1) or call.error_code in (
                "http_401",
                "http_403",
                "http_404",
            ):
                break
            backoff_sec = FIRST_WAIT_SEC * 2 ** (tried - 1)
            wait_sec = backoff_sec if call.retry_after_ms is None else call.retry_after_ms / 1000
            self._resting_until[name] = clock() + min(wait_sec, LONGEST_WAIT_SEC)
        self.failures[name][f"{call.error} ({call.error_code})"[:300]] += 1
        self._failed_in_a_row[name] += call.fault in TRIES
        return None

    async def _call(self, question: Question) -> ModelCall:
        call = self._upstream.prepare(question.request, question.model)
        try:
            await self._upstream.send(call)
        finally:
            self.calls += 1
            self.spent_usd += call.attempt.cost_usd
        return call

    def _halt(self, cause: str) -> None:
        self.stopped = self.stopped or cause
        self._stop.set()
