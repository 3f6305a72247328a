"""A simulated deployment whose truth is known, run through the code that serves."""

import heapq
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turnout.config.document import Document
from turnout.config.load import Config, assemble
from turnout.config.settings import Settings
from turnout.domain.events import Kind, RequestEvent, Usage
from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import DEFAULT_APPLICATION, episode_token
from turnout.learning.graded import Grade, GradedRow
from turnout.learning.warm_start import reduce_rows
from turnout.policy.snapshot import Snapshot
from turnout.routing.case import Content
from turnout.semantics.reading import Reading
from turnout.state.commands import WarmStart
from turnout_lab.replay.loop import Loop

BASELINE = "large"
PRICES = {"large": 0.01, "medium": 0.002, "small": 0.0003, "new": 0.0004}
"""For 1,000 tokens of input. Output costs three times as much."""
OUTPUT_TOKENS = {"large": 200, "medium": 250, "small": 150, "new": 200}
"""Means: each answer's length is drawn from an exponential distribution."""
CACHE_MS, LEAST_CACHED_TOKENS = 300_000, 1024
TOOL_RESULT_TOKENS = 150

Qualities = Mapping[str, Mapping[str, float]]
"""By intent and model, the chance of a good answer."""


class Raters(NamedTuple):
    """The chances that a good and a bad answer are rated, and that a rating is the wrong way round."""

    after_good: float = 0.2
    after_bad: float = 0.2
    wrong: float = 0.0
    kind: Kind = "quality_score"

    def react(self, chance: random.Random, good: bool) -> tuple[Kind, float] | None:
        if chance.random() >= (self.after_good if good else self.after_bad):
            return None
        return self.kind, 1.0 if good != (chance.random() < self.wrong) else -1.0


def raters(rate: float = 0.2, *, wrong: float = 0.0, kind: Kind = "quality_score") -> Raters:
    return Raters(rate, rate, wrong, kind)


A_FIFTH = Raters()
COPIERS, COMPLAINERS = Raters(0.2, 0, kind="copy_text"), Raters(0, 0.2, kind="downstream")


@dataclass(frozen=True)
class Task:
    """One sort of episode. With tools it is a loop of calls, of which only the last answer is rated."""

    intent: str
    quality: Mapping[str, float]
    weight: float = 1.0
    tools: bool = False
    calls: tuple[int, int] = (1, 1)
    """The fewest and the most, on the baseline."""
    prompt_tokens: int = 200
    system_tokens: int = 0
    """Before the prompt, and the same in every episode."""
    more_calls: Mapping[str, int] = field(default_factory=dict)
    more_output: Mapping[str, float] = field(default_factory=dict)
    """By model: how many times the usual."""


class Provider:
    """It caches prompts for the models that have a cached price, and keeps its own bill."""

    def __init__(self, entries: Sequence[Mapping[str, Any]]) -> None:
        self._entries = {entry["name"]: entry for entry in entries}
        self._system_ms: dict[tuple[str, str], int] = {}

    def call(
        self, model: str, task: Task, read: int, sent_before: int, written: int, now_ms: int
    ) -> tuple[Usage, float]:
        """`sent_before` is how much of the prompt this model got in the episode's last call."""
        entry, cached = self._entries[model], 0
        if "cost_per_1k_cached_input" in entry:
            is_warm = now_ms - self._system_ms.get((model, task.intent), -CACHE_MS - 1) <= CACHE_MS
            self._system_ms[model, task.intent] = now_ms
            cached = max(sent_before, task.system_tokens * is_warm)
            cached *= cached >= LEAST_CACHED_TOKENS
        usd = (read - cached) * entry["cost_per_1k_input"] + written * entry["cost_per_1k_output"]
        usd += cached * entry.get("cost_per_1k_cached_input", 0)
        return Usage(input_tokens=read, cached_tokens=cached, output_tokens=written), usd / 1000


@dataclass
class Stretch:
    """The truth about some episodes. Quality is summed in expectation, so it holds no luck of the answers."""

    served: Counter[tuple[str, str]] = field(default_factory=Counter)
    ratings: Counter[str] = field(default_factory=Counter)
    requests: int = 0
    spent_usd: float = 0.0
    baseline_usd: float = 0.0
    quality: float = 0.0
    expected_quality: float = 0.0
    """Over the chances too, so it holds no luck of the draws either."""
    baseline_quality: float = 0.0

    def __add__(self, other: "Stretch") -> "Stretch":
        return Stretch(**{name: value + vars(other)[name] for name, value in vars(self).items()})

    @property
    def saving(self) -> float:
        return 1 - self.spent_usd / self.baseline_usd

    @property
    def retention(self) -> float:
        return self.quality / self.baseline_quality

    @property
    def expected_retention(self) -> float:
        return self.expected_quality / self.baseline_quality

    def share(self, model: str, intent: str | None = None) -> float:
        counts = [(name, count) for (its, name), count in self.served.items() if intent in (None, its)]
        return sum(count for name, count in counts if name == model) / sum(count for _, count in counts)


class World:
    def __init__(
        self,
        tasks: Qualities | Sequence[Task],
        seed: int,
        *,
        users: Raters = A_FIFTH,
        floor: float = 0.995,
        holdout_rate: float = 0.02,
        per_update: int = 300,
        delay_sec: float = 0,
        silent_sec: float = 0,
        turns: int = 1,
        rules: Sequence[dict[str, Any]] = (),
        models: Mapping[str, Mapping[str, Any]] | None = None,
        lift: Callable[[int], float] = lambda _: 0.0,
    ) -> None:
        """`per_update` requests come in each 30 seconds, and `models` adds keys to the catalogue's entries.

        A conversation's `turns` are all good or all bad. `lift` gives what is added to every model's quality
        after so many requests.
        """
        self.users, self.lift, self.per_update = users, lift, per_update
        self._settings = {
            "routing": {"baseline_model": BASELINE, "quality_floor": floor, "holdout_rate": holdout_rate},
            "evolution_agent": {"silent_period_sec": silent_sec},
        }
        self._rules, self._models = list(rules), models or {}
        self._delay_ms, self._turns = delay_sec * 1000, turns
        self._chance = random.Random(seed)
        self._pending: list[tuple[float, str, Kind, float]] = []
        self._requests = 0
        self._question: tuple[str, ...] = ("",)
        self.loop = Loop(self._configured(tasks), seed)

    @property
    def snapshot(self) -> Snapshot:
        return self.loop.shared.snapshot(DEFAULT_APPLICATION)

    def change(self, tasks: Qualities | Sequence[Task]) -> None:
        """Turnout is told of models that come or go, and never of their quality."""
        self.loop.router.reconfigure(self._configured(tasks))

    def calibration(self, count: int) -> WarmStart:
        """Of that many prompts, each put once to every model that can take it."""
        rows, situations = [], []
        for number, task in enumerate(self._chance.choices(self.tasks, self._weights, k=count)):
            situation = self._decide(task, self._ask(task), None, dry_run=True).situation
            length, tokens = self._chance.expovariate(1), situation.input_tokens
            grades = {
                name: Grade(
                    quality=float(self._chance.random() < task.quality[name] + self.lift(0)),
                    input_tokens=tokens,
                    output_tokens=self._output_tokens(task, name, length),
                )
                for name in situation.eligible
            }
            rows.append(GradedRow(id=number, prompt="", outcomes=grades))
            situations.append(situation)
        evidence = reduce_rows(rows, situations, self.loop.router.config.applications[DEFAULT_APPLICATION])
        return WarmStart(id="warm", time_ms=self.loop.now_ms, source="warm", evidence=evidence)

    def run(self, requests: int, stretch: Stretch | None = None) -> Stretch:
        """Whole episodes, until there have been that many more requests."""
        stretch = stretch or Stretch()
        until = stretch.requests + requests
        while stretch.requests < until:
            (task,) = self._chance.choices(self.tasks, self._weights)
            luck, session = self._chance.random(), str(self._requests) if self._turns > 1 else None
            for _ in range(self._turns):
                self.episode(task, stretch, session, luck)
        return stretch

    def episode(
        self, task: Task, stretch: Stretch, session: str | None = None, luck: float | None = None
    ) -> str:
        """One question with all its calls. Gives the id of the last."""
        chance, lift, lengths = self._chance, self.lift(self._requests), self.lengths(task)
        first = self.begin(task, session)
        model = first.model
        stretch.baseline_usd += sum(usd for _, usd in self._calls(self._alone, task, BASELINE, lengths))
        for request, usage, usd in self.calls(task, first, lengths, session):
            self.loop.answer(request, usage)
            stretch.spent_usd, stretch.requests = stretch.spent_usd + usd, stretch.requests + 1
            self._wait()
        stretch.served[task.intent, model] += 1
        stretch.quality += task.quality[model] + lift
        stretch.expected_quality += (
            sum(task.quality[name] * p for name, p in first.probabilities.items()) + lift
        )
        stretch.baseline_quality += task.quality[BASELINE] + lift
        is_good = (chance.random() if luck is None else luck) < task.quality[model] + lift
        if signal := self.users.react(chance, is_good):
            stretch.ratings[model] += 1
            heapq.heappush(self._pending, (self.loop.now_ms + self._delay_ms, request.id, *signal))
        return request.id

    def lengths(self, task: Task) -> list[list[float]]:
        """For each of the baseline's calls, the answers' lengths of as many as any model needs for it."""
        most = max([1, *task.more_calls.values()])
        return [
            [self._chance.expovariate(1) for _ in range(most)]
            for _ in range(self._chance.randint(*task.calls))
        ]

    def begin(self, task: Task, session: str | None = None, user: str | None = None) -> RequestEvent:
        self._question = (f"request {self._chance.random()}",)
        return self._decide(task, self._ask(task), session, user)

    def calls(
        self, task: Task, first: RequestEvent, lengths: list[list[float]], session: str | None = None
    ) -> Iterator[tuple[RequestEvent, Usage, float]]:
        """Each call of the episode that was last begun, with what the provider charges for it."""
        request, sent = first, 0
        for usage, usd in self._calls(self._provider, task, first.model, lengths):
            if sent:
                request = self._decide(task, self._ask(task, usage.input_tokens, sent, first), session)
            yield request, usage, usd
            sent = usage.input_tokens

    def _calls(
        self, provider: Provider, task: Task, model: str, lengths: list[list[float]]
    ) -> Iterator[tuple[Usage, float]]:
        read, sent = task.system_tokens + task.prompt_tokens, 0
        for length in (each for call in lengths for each in call[: task.more_calls.get(model, 1)]):
            written = self._output_tokens(task, model, length)
            yield provider.call(model, task, read, sent, written, self.loop.now_ms)
            read, sent = read + written + TOOL_RESULT_TOKENS, read

    def _output_tokens(self, task: Task, model: str, length: float) -> int:
        return round(length * OUTPUT_TOKENS[model] * task.more_output.get(model, 1))

    def _ask(self, task: Task, tokens: int = 0, sent: int = 0, first: RequestEvent | None = None) -> Ask:
        """With `first`, a call that answers a tool call, whose id carries its model and its episode."""
        return Ask(
            user_turns=self._question,
            system=task.intent if task.system_tokens else "",
            first_answer=first and first.id,
            input_tokens=tokens or task.system_tokens + task.prompt_tokens,
            opening_tokens=task.system_tokens,
            earlier_tokens=sent,
            requires=frozenset({"tools"} if task.tools else ()),
            bound_model=first and first.model,
            episode_token=first and first.episode and episode_token(first.episode),
        )

    def _decide(
        self, task: Task, ask: Ask, session: str | None, user: str | None = None, *, dry_run: bool = False
    ) -> RequestEvent:
        loop, caller = self.loop, Caller(intent=task.intent, session_id=session, user_id=user)
        reading = Reading(intent=task.intent, capabilities=(task.intent,))
        router = loop.router
        content = Content(router.reader.asked(ask, loop.now_ms), reading, router.sites.sample(ask, reading))
        return router.decide(ask, caller, loop.now_ms, loop.nonce(), content=content, dry_run=dry_run).event

    def _wait(self) -> None:
        self._requests += 1
        while self._pending and self._pending[0][0] <= self.loop.now_ms:
            self.loop.signal(*heapq.heappop(self._pending)[1:])
        self.loop.wait(30_000 // self.per_update)

    def _configured(self, tasks: Qualities | Sequence[Task]) -> Config:
        self.tasks = [Task(*each) for each in tasks.items()] if isinstance(tasks, Mapping) else list(tasks)
        self._weights = [task.weight for task in self.tasks]
        entries = [
            {
                "name": name,
                "cost_per_1k_input": PRICES[name],
                "cost_per_1k_output": 3 * PRICES[name],
                **self._models.get(name, {}),
            }
            for name in self.tasks[0].quality
        ]
        self._provider, self._alone = Provider(entries), Provider(entries)
        source = Document("config", self._settings)
        return assemble(
            source.validate(Settings), source, Document("models", entries), Document("rules", self._rules), {}
        )
