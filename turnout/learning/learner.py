"""The periodic update: from the tallies to the next snapshot."""

from collections.abc import Mapping

import msgspec
import numpy as np
from msgspec.structs import replace

from turnout.config.application import Application
from turnout.domain.ids import scoped
from turnout.domain.learning_rows import (
    Requests,
)
from turnout.domain.tally import Counts, add, at
from turnout.domain.times import HOUR_MS
from turnout.learning import bias, retreat
from turnout.learning.changes import Told, moves
from turnout.learning.drift import Break, Watch, watched
from turnout.learning.estimates import estimate
from turnout.learning.history import FULL_WEIGHT, History, rows_of
from turnout.learning.planning import Planned, make_plan
from turnout.learning.tables import Tables, judged_answers, tabulate
from turnout.learning.weights import NEW_REQUESTS, has_pairs, reweighed
from turnout.policy.snapshot import Notice, NoticeKind, Plan, Snapshot, Stage
from turnout.state.control import Steering

LEAST_JUDGED = 10
"""This many judged answers are grounds to act without any feedback."""
BREAK_KEPT_MS = 32 * 24 * HOUR_MS
CARRIED_MS = 24 * HOUR_MS


class LearnerState(msgspec.Struct, frozen=True, kw_only=True):
    """What one update of an application hands to the next."""

    first_request_ms: int | None = None
    stage: Stage = "silent"
    weights: dict[str, float] = {}
    requests: int = 0
    unweighed_requests: int = 0
    watches: dict[str, Watch] = {}
    breaks: dict[str, Break] = {}
    notices: tuple[Notice, ...] = ()
    told: Told = {}


def learn(
    state: LearnerState,
    hours: Mapping[int, Counts],
    application: Application,
    steering: Steering,
    now_ms: int,
    history: History | None = None,
) -> tuple[LearnerState, Snapshot]:
    """Deterministic: the last update's `history` only saves work. The publisher sets the version."""
    update = _Update(state, hours, application, steering, now_ms, history or History())
    snapshot = update.run()
    return update.state, snapshot


class _Update:
    """The steps of one update, which share its inputs and gather its changes and notices."""

    def __init__(
        self,
        state: LearnerState,
        hours: Mapping[int, Counts],
        application: Application,
        steering: Steering,
        now_ms: int,
        history: History,
    ) -> None:
        self.state, self._history = state, history
        self._hours, self._application, self._steering, self._now_ms = hours, application, steering, now_ms
        self._models = (
            application.baseline,
            *(name for name in application.models if name != application.baseline),
        )
        self._changes: list[str] = []
        self._due: list[Notice] = []
        self._judged = 0.0

    def run(self) -> Snapshot:
        tables = self._tables()
        if tables and self._watch_for_shifts(tables):
            tables = self._tables()
        silent_until_ms = self._silent_until_ms()
        silent = silent_until_ms is None or self._now_ms < silent_until_ms
        self._reweigh(silent)
        unfitness = bias.unfitness(self._history.decayed, self._application)
        planned = self._plan(tables, silent, unfitness) if tables else None
        notices = retreat.noticed(self.state.notices, self._due, self._now_ms)
        retreats = [f"retreat: {notice.message}" for notice in notices if notice not in self.state.notices]
        self.state = replace(self.state, notices=notices)
        return Snapshot(
            application=self._application.name,
            time_ms=self._now_ms,
            plan=planned.plan if planned else Plan(),
            findings=self._steering.findings,
            weights=self.state.weights,
            changes=(*retreats, *self._changes),
            estimates=estimate(self._history.plain, self._application, planned, fit=not unfitness),
            feedback_fit=not unfitness,
            feedback_note=unfitness,
            silent_until_ms=silent_until_ms,
            notices=notices,
        )

    def _plan(self, tables: Tables, silent: bool, unfitness: str) -> Planned:
        stage = self._stage(silent, unfitness)
        shortfall = retreat.shortfall_in_words(self._hours, self._application, self._now_ms)
        planned = make_plan(
            tables,
            self._application,
            stage,
            fit=not (unfitness or silent),
            penalties=np.array([0.0, *map(self._penalty, self._models[1:])]),
            under_floor=self._notify("under_floor", None, shortfall),
        )
        if stage != "silent":
            told, lines = moves(
                tables, planned.plan, self.state.told, [each.model for each in self._carried()]
            )
            self.state = replace(self.state, told=told)
            self._changes += lines
        return planned

    def _carried(self) -> list[Break]:
        return [each for each in self.state.breaks.values() if self._now_ms - each.time_ms < CARRIED_MS]

    def _tables(self) -> Tables | None:
        breaks = {
            name: each
            for name, each in self.state.breaks.items()
            if self._now_ms - each.time_ms < BREAK_KEPT_MS and each.tag == self._application.tag(name)
        }
        self.state = replace(self.state, breaks=breaks)
        self._history.follow(self._hours, breaks, self._now_ms)
        counts = dict(self._history.decayed)
        for start in self._steering.warm_starts.values():
            given = dict(start.evidence.counts)
            for each in breaks.values():
                if each.time_ms > start.time_ms and each.model != self._application.baseline:
                    add(given, rows_of(given, each.tag), -1)
            add(counts, given, FULL_WEIGHT)
        self._judged = judged_answers(counts, self._application)
        for each in self._carried():
            add(counts, each.carried)
        return tabulate(counts, {name: self._application.tag(name) for name in self._models})

    def _watch_for_shifts(self, tables: Tables) -> bool:
        watches, breaks = {}, {}
        for model in self._models:
            name = model + self._application.editions.get(model, "")
            watch = self.state.watches.get(name, Watch())
            watches[name], shift = watched(watch, self._application.tag(model), self._hours, self._now_ms)
            if shift:
                breaks[model] = retreat.broken(
                    model, shift, tables, self._application, self._hours, self._now_ms
                )
                if shift.size < 0:
                    self._notify("model_worse", model, retreat.shift_in_words(model, shift))
                else:
                    self._changes.append(retreat.shift_in_words(model, shift))
        self.state = replace(self.state, watches=watches, breaks=self.state.breaks | breaks)
        return bool(breaks)

    def _silent_until_ms(self) -> int | None:
        first_ms = self.state.first_request_ms
        if first_ms is None and (busy := [hour for hour, counts in self._hours.items() if counts]):
            first_ms = min(self._now_ms, (min(busy) + 1) * HOUR_MS)  # after a rebuild, it is long past
            self.state = replace(self.state, first_request_ms=first_ms)
        silent_ms = round(self._application.settings.evolution_agent.silent_period_sec * 1000)
        return None if first_ms is None else first_ms + silent_ms

    def _reweigh(self, silent: bool) -> None:
        state, requests = self.state, at(self._history.plain, Requests).requests
        weights, unweighed = state.weights, state.unweighed_requests + max(requests - state.requests, 0)
        if unweighed >= NEW_REQUESTS and not silent and (weights or has_pairs(self._history.decayed)):
            weights, lines = reweighed(self._history.decayed, weights)
            self._changes += lines
            unweighed = 0
        self.state = replace(state, weights=weights, requests=requests, unweighed_requests=unweighed)

    def _stage(self, silent: bool, unfitness: str) -> Stage:
        """A warm start is in force at once. Judged shadow answers wait out the silent period."""
        judged = self._judged >= LEAST_JUDGED
        stage: Stage = "silent" if silent else "learning" if judged or not unfitness else "unfit"
        if judged and self._steering.warm_starts:
            stage = "learning"
        if stage != self.state.stage and stage != "silent":
            grounds = "judged answers" if unfitness or silent else "good and bad ratings of the baseline"
            started = f"learning may now choose cheaper models: there are {grounds}"
            self._changes.append(started if stage == "learning" else f"nothing is downgraded: {unfitness}")
        self.state = replace(self.state, stage=stage)
        return stage

    def _penalty(self, model: str) -> float:
        silence = bias.silence(self._history.decayed, self._application, model)
        self._notify("signal_rates", model, retreat.silence_in_words(model, silence))
        return silence.penalty if silence else 0.0

    def _notify(self, kind: NoticeKind, model: str | None, message: str | None) -> bool:
        if message:
            name = f"{scoped(kind, self._application.name)}/{model or ''}/{self._now_ms}"
            self._due.append(Notice(id=name, time_ms=self._now_ms, kind=kind, model=model, message=message))
        return bool(message)
