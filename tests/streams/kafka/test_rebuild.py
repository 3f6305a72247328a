import time

import msgspec

from tests.support.core import application
from tests.support.gateway import eventually
from tests.support.kafka import DEADLINE_SEC, deployment, messages_of, settles_on
from tests.support.topics import rated_events
from turnout.domain.account_rows import Join
from turnout.domain.events import Tally
from turnout.domain.tally import at, row, summed
from turnout.domain.times import HOUR_MS
from turnout_streams.kafka.offline import stored_state
from turnout_streams.kafka.topics import Message

NAMES = ("default", "batch", "chat")


def test_a_rebuild_counts_each_application_again_and_goes_on_from_its_last_version(tmp_path):
    with deployment(tmp_path, settings={"applications": [application(name) for name in NAMES[1:]]}) as site:

        def logs():
            return map(stored_state(site.kafka).log, NAMES)

        def rated():
            totals = (summed(log.day(day).accounts for day in log.days()) for log in logs())
            return [at(accounts, Join, "rated").traces for accounts in totals]

        start_ms = int(time.time() * 1000) - 1000
        for count, name in ((10, "default"), (20, "batch")):
            site.write(
                messages_of(rated_events(site.config, lambda *_: 0.5, count, start_ms, count, name), 2)
            )
        hour = start_ms // HOUR_MS
        wrong = Tally(
            application="chat", partition=0, hour=hour, offset=1, learning={}, accounts=row(Join(7), "rated")
        )
        site.write([Message("tallies", 0, b"%d/0@chat" % hour, msgspec.json.encode(wrong))])
        worker = site.worker().ready()
        settles_on([10, 20, 7], rated)
        assert worker.terminate() == 0
        before = [log.newest.version for log in logs()]

        site.json("rebuild", "--yes")
        site.worker().ready()
        settles_on([10, 20, 0], rated)
        eventually(
            lambda: all(log.newest.version > old for log, old in zip(logs(), before, strict=True)),
            DEADLINE_SEC,
        )
        keys = [record.key for record in site.records("policy") if record.key.startswith(b"version")]
        assert len(
            {(record.key, record.value) for record in site.records("policy") if record.key in keys}
        ) == len({*keys})
