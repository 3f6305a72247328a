"""A simulated deployment whose true qualities are known, run through the code that serves."""

import heapq
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from turnout.config.document import Document
from turnout.config.load import Config, assemble
from turnout.config.settings import Settings
from turnout.domain.events import Kind, Usage
from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout.policy.chances import Policy
from turnout.policy.snapshot import Snapshot
from turnout.semantics.reading import Reading
from turnout_lab.replay.loop import Loop

BASELINE = "large"
PRICES = {"large": 0.01, "medium": 0.002, "small": 0.0003, "new": 0.0004}
INPUT_TOKENS = 200
OUTPUT_TOKENS = {"large": 200, "medium": 250, "small": 150, "new": 200}
"""Means: each answer's length is drawn from an exponential distribution."""

Qualities = Mapping[str, Mapping[str, float]]
"""By intent and model, the chance of a good answer. Intents are equally common."""
Users = Callable[[random.Random, bool], tuple[Kind, float] | None]
"""What a user sends, if anything, after a good or a bad answer."""


def raters(rate: float = 0.2, *, unhappy_rate: float | None = None, wrong: float = 0.0) -> Users:
    def react(chance: random.Random, good: bool) -> tuple[Kind, float] | None:
        if chance.random() >= (rate if good or unhappy_rate is None else unhappy_rate):
            return None
        return "quality_score", 1.0 if good != (chance.random() < wrong) else -1.0

    return react


def copiers(rate: float = 0.2) -> Users:
    return lambda chance, good: ("copy_text", 1.0) if good and chance.random() < rate else None


def complainers(rate: float = 0.2) -> Users:
    return lambda chance, good: ("downstream", -1.0) if not good and chance.random() < rate else None


@dataclass
class Stretch:
    """The truth about some requests. Quality is summed in expectation, so it holds no luck."""

    served: Counter[tuple[str, str]] = field(default_factory=Counter)
    ratings: Counter[str] = field(default_factory=Counter)
    spent_usd: float = 0.0
    baseline_usd: float = 0.0
    quality: float = 0.0
    baseline_quality: float = 0.0

    def __add__(self, other: "Stretch") -> "Stretch":
        return Stretch(**{name: value + vars(other)[name] for name, value in vars(self).items()})

    @property
    def saving(self) -> float:
        return 1 - self.spent_usd / self.baseline_usd

    @property
    def retention(self) -> float:
        return self.quality / self.baseline_quality

    def share(self, model: str, intent: str | None = None) -> float:
        counts = [(name, count) for (its, name), count in self.served.items() if intent in (None, its)]
        return sum(count for name, count in counts if name == model) / sum(count for _, count in counts)


class World:
    def __init__(
        self,
        qualities: Qualities,
        seed: int,
        *,
        users: Users | None = None,
        floor: float = 0.995,
        holdout_rate: float = 0.02,
        per_update: int = 300,
        delay_sec: float = 0,
        silent_sec: float = 0,
        turns: int = 1,
        rules: Sequence[dict[str, Any]] = (),
        capabilities: Mapping[str, list[str]] | None = None,
    ) -> None:
        """`per_update` requests come in each 30 seconds. A conversation's `turns` are all good or all bad."""
        self.users = users or raters()
        self._settings = {
            "routing": {"quality_floor": floor, "holdout_rate": holdout_rate},
            "evolution_agent": {"silent_period_sec": silent_sec},
        }
        self._rules, self._capabilities = list(rules), capabilities or {}
        self.per_update, self._delay_ms, self._turns = per_update, delay_sec * 1000, turns
        self._chance = random.Random(seed)
        self._pending: list[tuple[float, str, Kind, float]] = []
        self._conversations = 0
        self.qualities = qualities
        self.loop = Loop(self._config(), seed)

    @property
    def snapshot(self) -> Snapshot:
        return self.loop.shared.snapshot(DEFAULT_APPLICATION)

    @property
    def policy(self) -> Policy:
        router = self.loop.router
        return router.policy(router.config.applications[DEFAULT_APPLICATION])

    def change(self, qualities: Qualities) -> None:
        """Turnout is told of models that come or go, and never of their quality."""
        self.qualities = qualities
        self.loop.router.reconfigure(self._config())

    def run(self, requests: int, stretch: Stretch | None = None) -> Stretch:
        stretch = stretch or Stretch()
        for _ in range(requests // self._turns):
            self._conversations += 1
            intent, luck = self._chance.choice([*self.qualities]), self._chance.random()
            session = str(self._conversations) if self._turns > 1 else None
            for _ in range(self._turns):
                trace_id, model = self.ask(Caller(intent=intent, session_id=session), stretch)
                if signal := self.users(self._chance, luck < self.qualities[intent][model]):
                    stretch.ratings[model] += 1
                    heapq.heappush(self._pending, (self.loop.now_ms + self._delay_ms, trace_id, *signal))
                while self._pending and self._pending[0][0] <= self.loop.now_ms:
                    self.loop.signal(*heapq.heappop(self._pending)[1:])
                self.loop.wait(30_000 // self.per_update)
        return stretch

    def ask(self, caller: Caller, stretch: Stretch) -> tuple[str, str]:
        """One request and its answer: the trace id and the model."""
        loop, intent = self.loop, caller.intent or ""
        ask = Ask(user_turns=(f"request {self._chance.random()}",), input_tokens=INPUT_TOKENS)
        reading = Reading(intent=intent, capabilities=(intent,))
        request = loop.router.decide(ask, caller, loop.now_ms, loop.nonce(), reading=reading).event
        stretch.served[intent, request.model] += 1
        length = self._chance.expovariate(1)
        usage, baseline_usage = (
            Usage(input_tokens=INPUT_TOKENS, output_tokens=round(length * OUTPUT_TOKENS[name]))
            for name in (request.model, BASELINE)
        )
        stretch.spent_usd += loop.answer(request, usage)
        stretch.baseline_usd += loop.router.config.models[BASELINE].prices.cost_usd(baseline_usage)
        stretch.quality += self.qualities[intent][request.model]
        stretch.baseline_quality += self.qualities[intent][BASELINE]
        return request.id, request.model

    def _config(self) -> Config:
        models = [
            {
                "name": name,
                "cost_per_1k_input": PRICES[name],
                "cost_per_1k_output": 3 * PRICES[name],
                "capabilities": self._capabilities.get(name, []),
            }
            for name in next(iter(self.qualities.values()))
        ]
        source = Document("config", self._settings)
        documents = Document("models", models), Document("rules", self._rules)
        return assemble(source.validate(Settings), source, *documents, {})
