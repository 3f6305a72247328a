"""The periodic update: from the tallies to the next snapshot."""

from collections.abc import Mapping
from functools import cached_property

import msgspec
import numpy as np
from msgspec.structs import replace

from turnout.config.load import Config
from turnout.domain.tally import Counts, add
from turnout.domain.times import HOUR_MS
from turnout.learning import bias, retreat
from turnout.learning.changes import Told, moves
from turnout.learning.drift import Break, Watch, watched
from turnout.learning.estimates import estimate
from turnout.learning.evidence import REQUESTS
from turnout.learning.graded import starting_counts
from turnout.learning.history import FULL_WEIGHT, History, rows_of
from turnout.learning.planning import Planned, make_plan
from turnout.learning.tables import Tables, judged_answers, tabulate
from turnout.learning.weights import NEW_REQUESTS, has_pairs, reweighed
from turnout.policy.findings import read_findings
from turnout.policy.snapshot import Notice, NoticeKind, Plan, Snapshot, Stage
from turnout.state.control import Control

LEAST_JUDGED = 10
"""This many judged answers are grounds to act without any feedback."""
BREAK_KEPT_MS = 32 * 24 * HOUR_MS
CARRIED_MS = 24 * HOUR_MS


class LearnerState(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """What one update hands to the next."""

    schema_version: int = 1
    first_request_ms: int | None = None
    stage: Stage = "silent"
    weights: dict[str, float] = {}
    requests: int = 0
    unweighed_requests: int = 0
    watches: dict[str, Watch] = {}
    breaks: dict[str, Break] = {}
    notices: tuple[Notice, ...] = ()
    told: Told = {}

    @cached_property
    def history(self) -> History:
        """It only saves work, and is not stored."""
        return History()


def learn(
    state: LearnerState,
    hours: Mapping[int, Counts],
    config: Config,
    control: Control,
    now_ms: int,
) -> tuple[LearnerState, Snapshot]:
    """Pure and deterministic. The publisher sets the snapshot's version."""
    update = _Update(state, hours, config, control, now_ms)
    snapshot = update.run()
    update.state.__dict__["history"] = state.history
    return update.state, snapshot


class _Update:
    """The steps of one update, which share its inputs and gather its changes and notices."""

    def __init__(
        self, state: LearnerState, hours: Mapping[int, Counts], config: Config, control: Control, now_ms: int
    ) -> None:
        self.state, self._history = state, state.history
        self._hours, self._config, self._control, self._now_ms = hours, config, control, now_ms
        self._models = (config.baseline, *(name for name in config.models if name != config.baseline))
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
        unfitness = bias.unfitness(self._history.decayed, self._config.baseline)
        planned = self._plan(tables, silent, unfitness) if tables else None
        notices = retreat.noticed(self.state.notices, self._due, self._now_ms)
        retreats = [f"retreat: {notice.message}" for notice in notices if notice not in self.state.notices]
        self.state = replace(self.state, notices=notices)
        return Snapshot(
            time_ms=self._now_ms,
            plan=planned.plan if planned else Plan(),
            findings=read_findings(self._control.findings),
            weights=self.state.weights,
            changes=(*retreats, *self._changes),
            estimates=estimate(self._history.plain, self._config, planned, fit=not unfitness),
            feedback_fit=not unfitness,
            feedback_note=unfitness,
            silent_until_ms=silent_until_ms,
            notices=notices,
        )

    def _plan(self, tables: Tables, silent: bool, unfitness: str) -> Planned:
        stage = self._stage(silent, unfitness)
        shortfall = retreat.shortfall_in_words(self._hours, self._config, self._now_ms)
        planned = make_plan(
            tables,
            self._config,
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
            if self._now_ms - each.time_ms < BREAK_KEPT_MS
        }
        self.state = replace(self.state, breaks=breaks)
        self._history.follow(self._hours, breaks, self._now_ms)
        counts = dict(self._history.decayed)
        for start in self._control.warm_starts.values():
            given = starting_counts(start.evidence)
            for each in breaks.values():
                if each.time_ms > start.time_ms and each.model != self._config.baseline:
                    add(given, rows_of(given, each.model), -1)
            add(counts, given, FULL_WEIGHT)
        self._judged = judged_answers(counts, self._config.baseline)
        for each in self._carried():
            add(counts, each.carried)
        return tabulate(counts, self._models)

    def _watch_for_shifts(self, tables: Tables) -> bool:
        watches, breaks = {}, {}
        for model in self._models:
            watch = self.state.watches.get(model, Watch())
            watches[model], shift = watched(watch, model, self._hours, self._now_ms)
            if shift:
                breaks[model] = retreat.broken(model, shift, tables, self._config, self._hours, self._now_ms)
                if shift.size < 0:
                    self._notify("model_worse", model, retreat.shift_in_words(model, shift))
                else:
                    self._changes.append(retreat.shift_in_words(model, shift))
        self.state = replace(self.state, watches=watches, breaks=self.state.breaks | breaks)
        return bool(breaks)

    def _silent_until_ms(self) -> int | None:
        first_ms = self.state.first_request_ms
        if first_ms is None and self._hours:  # after a rebuild, the first request is long past
            first_ms = min(self._now_ms, (min(self._hours) + 1) * HOUR_MS)
            self.state = replace(self.state, first_request_ms=first_ms)
        silent_ms = round(self._config.settings.evolution_agent.silent_period_sec * 1000)
        return None if first_ms is None else first_ms + silent_ms

    def _reweigh(self, silent: bool) -> None:
        state, requests = self.state, self._history.plain.get(REQUESTS, [0])[0]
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
        if judged and self._control.warm_starts:
            stage = "learning"
        if stage != self.state.stage and stage != "silent":
            grounds = "judged answers" if unfitness or silent else "good and bad ratings of the baseline"
            started = f"learning may now choose cheaper models: there are {grounds}"
            self._changes.append(started if stage == "learning" else f"nothing is downgraded: {unfitness}")
        self.state = replace(self.state, stage=stage)
        return stage

    def _penalty(self, model: str) -> float:
        silence = bias.silence(self._history.decayed, self._config.baseline, model)
        self._notify("signal_rates", model, retreat.silence_in_words(model, silence))
        return silence.penalty if silence else 0.0

    def _notify(self, kind: NoticeKind, model: str | None, message: str | None) -> bool:
        if message:
            name = f"{kind}/{model or ''}/{self._now_ms}"
            self._due.append(Notice(id=name, time_ms=self._now_ms, kind=kind, model=model, message=message))
        return bool(message)
