"""A lane on a real broker, with a stage that only notes what it is given, and the probes that judge it."""

import asyncio
import threading
import time
from contextlib import asynccontextmanager

import pytest

from tests.support.gateway import eventually
from tests.support.kafka import deployment
from turnout.pipeline.driver import Driver
from turnout_streams.kafka.cluster import Shard
from turnout_streams.kafka.dead_letters import read_letters
from turnout_streams.kafka.intake import Input, dead_letter
from turnout_streams.kafka.lane import Lane
from turnout_streams.kafka.topics import Message


@pytest.fixture
def site(tmp_path):
    with deployment(tmp_path, partitions=1, stuck_after_sec=3) as site:
        yield site


class Notebook:
    """Not idempotent at all, so a record that is lost, doubled or out of order shows."""

    seen = b""

    def __init__(self, store, set_aside):
        self._store, self._driver = store, Driver(set_aside)

    def take(self, record, now_ms):
        rejected = self._driver.take(record.offset, self._noted(record), now_ms)
        return [dead_letter(record, each.refused) for each in rejected]

    def _noted(self, record):
        self._store.put("notes", (self._store.get("notes") or b"") + record.value)
        if record.value == b"!":
            raise ZeroDivisionError
        yield from ()

    def tick(self, now_ms, *, caught_up, last):
        Notebook.seen = self._store.get("notes")
        return []


@asynccontextmanager
async def running(cluster, folder, stage=Notebook):
    lane = Lane(cluster, Shard("join-state", 0), ["requests"], folder, stage, time.time)
    task = asyncio.create_task(lane.run())
    lane.resume()
    yield lane
    lane.leave()
    await task


async def until(condition):
    await asyncio.to_thread(eventually, condition)


def test_each_record_is_taken_once_and_in_order_whatever_is_offered_and_a_poisonous_one_is_set_aside(site):
    async def story(cluster):
        values = [b"a", b"b", b"c", b"!", b"d", b"e"]
        await cluster.write(Message("requests", 0, None, value) for value in values)
        async with running(cluster, site.folder) as lane:
            for offset in (0, 0, 2, 1, 4):
                await lane.offer(Input("requests", 0, offset, 0, values[offset]))
            await until(lambda: lane.finished.get(Shard("requests", 0)) == len(values))
        assert Notebook.seen == b"abcde"
        assert [(one.id, one.reason) for one in await read_letters(cluster)] == [
            ("requests/0/3", "unprocessable")
        ]

    site.on_cluster(story)


def test_a_long_recovery_counts_as_progress_and_a_hung_update_does_not(site):
    recounted, updated = threading.Event(), threading.Event()

    class Slow(Notebook):
        def __init__(self, *_):
            recounted.wait()

        def tick(self, *_, **__):
            return [] if updated.wait() else None

    async def story(cluster):
        async with running(cluster, site.folder, Slow) as lane:
            try:
                await asyncio.sleep(1)
                await until(lambda: lane.idle_sec() < 0.5)
                assert lane.phase == "recovering"
                recounted.set()
                await until(lambda: lane.idle_sec() > 1)
            finally:
                recounted.set()
                updated.set()

    site.on_cluster(story)


def test_liveness_fails_when_a_worker_can_reach_kafka_and_cannot_work(site):
    worker = site.worker().ready()
    eventually(lambda: worker.get("/healthz").status_code == 200)
    site.on_cluster(lambda cluster: cluster.admin.delete_topics([f"{site.kafka.topic_prefix}.join-state"]))
    eventually(lambda: "no progress in join-state-0" in str(worker.get("/healthz").json()["cause"]))
    assert worker.get("/healthz").status_code == 503
