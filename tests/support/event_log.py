"""Recorded event logs, and what the core alone makes of them: the answer that every transport must give."""

import time

import msgspec

from tests.support.core import seeded_log
from turnout.config.settings import FeedbackSettings
from turnout.domain.tally import add
from turnout.domain.times import HOUR_MS
from turnout.feedback.intake import Accepted
from turnout.pipeline.partition import Partition
from turnout.pipeline.store import MemoryStore


def recent_log(seed, requests, hours_ago):
    """Ten minutes of traffic across the turn of an hour that is still in the join window."""
    turn_ms = (int(time.time() * 1000) // HOUR_MS - hours_ago) * HOUR_MS
    return seeded_log(seed, requests, start_ms=turn_ms - 300_000, gap_ms=1_200_000 // requests)


def by_hour(tallies):
    """The totals over all partitions, as {hour: (learning, accounts)}."""
    hours = {}
    for tally in tallies:
        learning, accounts = hours.setdefault(tally.hour, ({}, {}))
        add(learning, tally.learning)
        add(accounts, tally.accounts)
    return hours


def without_revision(outcome):
    """A revision counts the steps that led to an outcome, which depend on the order of arrival."""
    return outcome and msgspec.structs.replace(outcome, revision=0)


class Undisturbed:
    """Takes each event once, in order, in one partition."""

    def __init__(self):
        self._partition = Partition(0, MemoryStore(), FeedbackSettings())
        self._tallies, self._trace_ids = {}, set()

    def take(self, log):
        for entry in log:
            event = entry.event if isinstance(entry, Accepted) else entry
            self._partition.apply(event, int(time.time() * 1000))
            self._trace_ids.add(event.id)
        self._tallies |= {tally.hour: tally for tally in self._partition.tallies(0)}
        return self

    @property
    def tallies(self):
        return by_hour(self._tallies.values())

    @property
    def outcomes(self):
        return {name: without_revision(self._partition.outcome(name)) for name in sorted(self._trace_ids)}

    @property
    def rated(self):
        return {name: outcome for name, outcome in self.outcomes.items() if outcome.reward is not None}
