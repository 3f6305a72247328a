"""What commands and the critic need from Kafka. Each call connects, does one thing, and blocks until then."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import msgspec

from turnout.config.kafka import KafkaSettings
from turnout.domain.errors import Unavailable
from turnout.domain.events import Outcome
from turnout.feedback.rating import verdict
from turnout.state.commands import Command
from turnout.state.shared import SharedState
from turnout_streams.kafka.cluster import Cluster, Shard, connect
from turnout_streams.kafka.connection import OUTAGE, describe
from turnout_streams.kafka.tail import Tail
from turnout_streams.kafka.tasks import first_to_end
from turnout_streams.kafka.transport import command_message
from turnout_streams.outcomes import owner_of

STALLED_SEC = 15
RECORDS_A_STRETCH = 20_000

Result = TypeVar("Result")


def with_cluster(
    settings: KafkaSettings,
    job: Callable[[Cluster], Awaitable[Result]],
    *,
    admin_only: bool = False,
    wait_sec: float = 0,
) -> Result:
    """Runs `job`, again and again for up to `wait_sec` while Kafka is away. Failures are `TurnoutError`s."""

    async def attempt() -> Result:
        async with connect(settings, admin_only=admin_only) as cluster:
            return await job(cluster)

    deadline = time.monotonic() + wait_sec
    while True:
        try:
            return asyncio.run(attempt())
        except OUTAGE as error:
            if time.monotonic() >= deadline:
                raise Unavailable(describe(error)) from None
            time.sleep(1)


def stored_state(settings: KafkaSettings) -> SharedState:
    """The policy, the accounts and the operators' changes, as a gateway would know them."""
    return with_cluster(settings, read_state)


def send_command(settings: KafkaSettings, command: Command) -> None:
    with_cluster(settings, lambda cluster: cluster.write([command_message(command)]))


def retained_outcomes(settings: KafkaSettings, application: str, most: int) -> list[Outcome]:
    """Up to `most` of the application's newest rated traces, each at its latest revision, oldest first."""

    async def read(cluster: Cluster) -> list[Outcome]:
        outcomes: list[Outcome] = []
        shards = cluster.shards("outcomes")
        firsts, ends = await cluster.first_offsets(shards), await cluster.end_offsets(shards)
        for shard in shards:
            outcomes += await _latest_outcomes(
                cluster, shard, range(firsts[shard], ends[shard]), application, most
            )
            outcomes = sorted(outcomes, key=lambda outcome: outcome.id)[-most:]
        return outcomes

    return with_cluster(settings, read)


async def read_state(cluster: Cluster) -> SharedState:
    shared = SharedState()
    tail = Tail(shared, ["policy", "control"], quiet=True)  # a command's output may be JSON

    async def fail_when_stalled() -> None:
        records_read = -1
        while tail.records_read > records_read:
            records_read = tail.records_read
            await asyncio.sleep(STALLED_SEC)
        raise TimeoutError

    await first_to_end(tail.follow(cluster), tail.caught_up.wait(), fail_when_stalled())
    return shared


async def _latest_outcomes(
    cluster: Cluster, shard: Shard, offsets: range, application: str, most: int
) -> list[Outcome]:
    """Reads back from the end, a stretch at a time, so that a busy application crowds out no other."""
    latest: dict[str, Outcome] = {}
    for stop in offsets[::-1][::RECORDS_A_STRETCH]:
        async for records in cluster.read(shard, max(offsets.start, stop + 1 - RECORDS_A_STRETCH), stop + 1):
            for record in records:
                with suppress(ValueError, RecursionError):
                    if owner_of(record.value or b"") == application:
                        outcome = msgspec.json.decode(record.value, type=Outcome)
                        if outcome.revision >= latest.get(outcome.id, outcome).revision:
                            latest[outcome.id] = outcome
        if len(latest) >= most:
            break
    return [outcome for outcome in latest.values() if outcome.reward is not None or verdict(outcome)]
