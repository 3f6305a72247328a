"""What a gateway may expect of its transport. Every test runs on SQLite and on Kafka."""

import asyncio
import secrets
import threading
import time
from contextlib import ExitStack, closing, suppress

import msgspec
import pytest

from tests.support.core import (
    KEYRING,
    LARGE,
    SECRET,
    SMALL,
    Desk,
    config_of,
    default_of,
    feedback_on,
    response_to,
)
from tests.support.event_log import Undisturbed, by_hour, recent_log, without_revision
from tests.support.gateway import eventually, write_config
from tests.support.kafka import deployment, settles_on
from turnout.config.load import load_config
from turnout.domain.errors import Unavailable
from turnout.domain.events import Stay, Tally
from turnout.domain.facts import Caller
from turnout.domain.ids import trace_parts
from turnout.feedback.intake import Accepted
from turnout.learning.graded import Grade, GradedRow
from turnout.learning.warm_start import reduce_rows
from turnout.pipeline.store import under
from turnout.state.commands import SetMode, SetOverride, WarmStart
from turnout_streams.embedded.database import Database
from turnout_streams.transports import current_state, open_transport


def now_ms():
    return int(time.time() * 1000)


def stamped():
    return {"id": secrets.token_hex(8), "time_ms": now_ms()}


class Subject:
    """A transport on an event loop of its own, as in a gateway."""

    def __init__(self, config, tallies):
        self.config, self.tallies = config, tallies
        self._desk = Desk(config_of(), seed=secrets.randbits(32))
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._open()

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)

    def restart(self):
        self.call(self.transport.stop())
        self._open()

    def close(self):
        self.call(self.transport.stop())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def request(self, user=None):
        self._desk.now_ms = now_ms()
        return self._desk.ask(secrets.token_hex(4), caller=Caller(user_id=user)).event

    def send(self, *log):
        async def send():
            for event in log:
                if not isinstance(event, Accepted):
                    self.transport.emit(event)
            await self.transport.submit_feedback([entry for entry in log if isinstance(entry, Accepted)])

        self.call(send())

    def command(self, command):
        self.call(self.transport.command(command))

    def traces(self, *trace_ids):
        async def ask():
            with suppress(Unavailable):  # a busy machine may miss the look-up's deadline
                return await asyncio.gather(*map(self.transport.trace, trace_ids))

        return eventually(lambda: self.call(ask()))

    def _open(self):
        self.transport = open_transport(self.config, KEYRING)
        self.shared = self.transport.shared
        self.call(self.transport.start())


def embedded_tallies(config):
    with closing(Database(config.settings.data_dir, read_only=True)) as database:
        stored = under(database["publisher"], "tally")
        return by_hour(msgspec.msgpack.decode(value, type=Tally) for _, value in stored)


def subject_on(kind, folder, interval_sec):
    settings = {"secret": SECRET, "rule_engine": {"rule_update_interval_sec": interval_sec}}
    with ExitStack() as stack:
        if kind == "kafka":
            site = stack.enter_context(deployment(folder, settings=settings))
            site.worker().ready()
            subject = Subject(site.config, site.tallies)
        else:
            config = load_config(write_config(folder, [SMALL, LARGE], settings), {})
            subject = Subject(config, lambda: embedded_tallies(config))
        yield stack.enter_context(closing(subject))


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def subject(request, tmp_path_factory):
    yield from subject_on(request.param, tmp_path_factory.mktemp("contract"), 0.5)


@pytest.fixture(params=["embedded", "kafka"])
def subject_with_no_beat(request, tmp_path):
    yield from subject_on(request.param, tmp_path, 10**9)


def test_a_recorded_log_gives_the_outcomes_and_tallies_of_the_core(subject):
    log = recent_log(seed=1, requests=200, hours_ago=3)
    expected = Undisturbed().take(log)
    subject.send(*log)
    found = subject.traces(*expected.outcomes)
    assert [without_revision(outcome) for outcome in found] == list(expected.outcomes.values())
    assert len(expected.tallies) == 2
    settles_on(
        expected.tallies, lambda: {h: t for h, t in subject.tallies().items() if h in expected.tallies}
    )


def test_a_trace_is_known_as_soon_as_it_was_emitted_and_not_before(subject):
    request = subject.request()
    assert subject.traces(request.id) == [None]
    subject.send(request, response_to(request))
    (outcome,) = subject.traces(request.id)
    assert (outcome.request, outcome.response, outcome.reward) == (request, response_to(request), None)


def test_feedback_that_comes_before_its_trace_and_twice_counts_once(subject):
    request = subject.request()
    rating = feedback_on(request.id, now_ms(), quality_score=4)
    subject.send(rating, rating)
    subject.send(request, response_to(request), request)
    assert subject.traces(request.id)[0].reward == 0.5


def test_two_regenerates_escalate_the_session_and_a_good_rating_ends_it(subject):
    first, second = subject.request("dee"), subject.request("dee")
    session, at_ms = trace_parts(first.id).session, now_ms()
    clicks = [
        feedback_on(one.id, at_ms + n, event="regenerate_click") for n, one in enumerate([first, second])
    ]
    subject.send(first, second, *clicks)
    eventually(lambda: subject.shared.is_escalated(session, now_ms()))
    subject.send(feedback_on(second.id, at_ms + 5, quality_score=5))
    eventually(lambda: not subject.shared.is_escalated(session, now_ms()))


def test_a_command_is_in_force_when_the_call_returns(subject):
    for mode in ("baseline", "learning"):
        subject.command(SetMode(**stamped(), mode=mode))
        assert subject.shared.control.mode == mode


def test_the_policy_is_numbered_upwards_and_stands_still_while_frozen(subject):
    def after_updates(count):
        goal = subject.shared.update.count + count
        eventually(lambda: subject.shared.update.count >= goal)
        return subject.shared.snapshot("default").version

    subject.command(SetMode(**stamped(), mode="frozen"))
    eventually(lambda: subject.shared.update.unpublished)
    frozen_at = subject.shared.snapshot("default").version
    assert after_updates(2) == frozen_at
    subject.command(SetMode(**stamped(), mode="learning"))
    eventually(lambda: subject.shared.snapshot("default").version > frozen_at)


def test_a_restart_keeps_events_commands_stays_and_the_policy(subject):
    request = subject.request()
    stay = Stay(conversation="c1", time_ms=now_ms(), model="small", probabilities={}, randomised=False)
    subject.command(SetOverride(**stamped(), intent="legal", model="large"))
    version = eventually(lambda: subject.shared.snapshot("default").version)
    subject.send(request, stay)
    subject.restart()
    for shared in (subject.shared, current_state(subject.config)):
        assert shared.control.of("default").overrides["legal"].model == "large"
        assert shared.snapshot("default").version >= version
    assert subject.shared.stay("c1", now_ms()) == stay
    assert subject.traces(request.id)[0].request == request
    assert subject.transport.status().degraded is None


def test_a_warm_start_brings_an_update_at_once(subject_with_no_beat):
    subject = subject_with_no_beat
    if subject.transport.status().mode == "kafka":
        eventually(lambda: subject.shared.update.count)  # a new learner begins with one
    updates = subject.shared.update.count
    grades = dict.fromkeys(["small", "large"], Grade(quality=1, input_tokens=20, output_tokens=50))
    row = GradedRow(id=1, prompt="Hello", outcomes=grades)
    evidence = reduce_rows([row], [subject.request().situation], default_of())
    subject.command(WarmStart(**stamped(), source="graded", evidence=evidence))
    eventually(lambda: subject.shared.update.count == updates + 1)
