"""The records of the policy log, which the publisher writes and every gateway follows."""

from typing import NamedTuple

from turnout.domain.events import Event
from turnout.policy.snapshot import Snapshot

TALLY_DAYS = 30
LEDGER_DAYS = 400


class PolicyRecord(NamedTuple):
    """An entry of the compacted policy log: `update`, `version/<n>` or `day/<n>`. None deletes it."""

    key: str
    value: bytes | None


class Update(Event, frozen=True, kw_only=True):
    """Written at every update, also while the policy is frozen."""

    count: int = 0
    time_ms: int = 0
    unpublished: Snapshot | None = None
    """While frozen: what would have been published, for its estimates."""
