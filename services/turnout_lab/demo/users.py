"""Simulated users, who call the gateway over HTTP and rate some of its answers."""

import asyncio
import random
from collections import deque
from typing import NamedTuple

from aiohttp import ClientSession

from turnout.config.load import Config
from turnout.domain.events import Usage
from turnout.domain.saving import saving
from turnout_lab.demo.world import BASELINE, TASKS, Task, success_rate

FEEDBACK_RATE = 0.6
BATCH = 25
BUSY_REQUESTS, BUSY_PAUSE_SEC, CALM_PAUSE_SEC = 30_000, 0.04, 2.0
"""Traffic calms down once the point is made, so that a demo can be left running."""
RECENT = 1500
_REACTIONS = {True: ["accurate", "accurate", "copy_text"], False: ["inaccurate", "regenerate_click"]}


class Answer(NamedTuple):
    task: Task
    model: str
    cost_usd: float
    baseline_cost_usd: float


class Users:
    """It also knows the truth that the router can only estimate."""

    def __init__(self, config: Config, client: ClientSession, gateway_url: str, seed: int) -> None:
        self.requests = self.ratings = 0
        self.spent_usd = self.baseline_usd = self.quality = self.baseline_quality = 0.0
        self.recent: deque[Answer] = deque(maxlen=RECENT)
        self._config = config
        self._client = client
        self._url = gateway_url
        self._random = random.Random(seed)

    async def run(self) -> None:
        while True:
            reactions = [
                event for event in await asyncio.gather(*(self._ask() for _ in range(BATCH))) if event
            ]
            async with self._client.post(f"{self._url}/feedback", json=reactions, raise_for_status=True):
                self.ratings += len(reactions)
            await asyncio.sleep(BUSY_PAUSE_SEC if self.requests < BUSY_REQUESTS else CALM_PAUSE_SEC)

    def whole_saving(self) -> float:
        return saving(self.spent_usd, self.baseline_usd) or 0.0

    def whole_quality(self) -> float:
        return self.quality / self.baseline_quality if self.baseline_quality else 1.0

    def recent_saving(self) -> float:
        baseline_usd = sum(answer.baseline_cost_usd for answer in self.recent)
        return saving(sum(answer.cost_usd for answer in self.recent), baseline_usd) or 0.0

    def recent_quality(self) -> float:
        best = sum(success_rate(answer.task, BASELINE) for answer in self.recent)
        return sum(success_rate(answer.task, answer.model) for answer in self.recent) / best if best else 1.0

    async def _ask(self) -> dict[str, str] | None:
        (task,) = self._random.choices(TASKS, [task.share for task in TASKS])
        message = {"role": "user", "content": task.prompt.format(self._random.randrange(1, 10_000))}
        async with self._client.post(
            f"{self._url}/v1/chat/completions",
            json={"model": "auto", "messages": [message]},
            headers={"X-User-Intent": task.intent},
            raise_for_status=True,
        ) as response:
            tokens = (await response.json())["usage"]
        model = response.headers["X-Router-Model-Used"]
        usage = Usage(input_tokens=tokens["prompt_tokens"], output_tokens=tokens["completion_tokens"])
        answer = Answer(
            task, model, *(self._config.models[name].prices.cost_usd(usage) for name in (model, BASELINE))
        )
        self.recent.append(answer)
        self.requests += 1
        self.spent_usd += answer.cost_usd
        self.baseline_usd += answer.baseline_cost_usd
        self.quality += success_rate(task, model)
        self.baseline_quality += success_rate(task, BASELINE)
        if self._random.random() >= FEEDBACK_RATE:
            return None
        reaction = self._random.choice(_REACTIONS[self._random.random() < success_rate(task, model)])
        return {"trace_id": response.headers["X-Router-Trace-ID"], "event": reaction}
