"""Each application has its own books and policy, and nothing that one does moves another's."""

import random
from datetime import timedelta

import pytest

from tests.support.accounts import TODAY, Day
from tests.support.core import (
    KEYRING,
    LARGE,
    MEDIUM,
    REACTIONS,
    SMALL,
    START_MS,
    Desk,
    application,
    config_of,
    feedback_on,
    response_to,
)
from turnout.domain.account_rows import Episodes, Join
from turnout.domain.events import Escalation, Gap
from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import NONCE_BYTES
from turnout.domain.tally import at, grouped, read
from turnout.domain.times import DAY_MS
from turnout.pipeline.driver import Driver, SetAside
from turnout.pipeline.partition import Partition
from turnout.pipeline.publisher import Publisher
from turnout.pipeline.store import MemoryStore
from turnout.reports.ledger import ledger
from turnout.reports.scope import Scope
from turnout.routing.router import Router
from turnout.state.commands import SetMode
from turnout.state.shared import SharedState

CONFIG = config_of(applications=[application("batch")])


def joins(period):
    return {
        name: {result: row.traces for (result,), row in read(accounts, Join)}
        for name, accounts in period.by_application.items()
    }


def test_feedback_that_comes_before_its_request_moves_to_that_requests_application():
    day, request = Day(CONFIG), Desk(CONFIG).ask(model="auto:batch").event
    day.apply(feedback_on(request.id, START_MS + 5, quality_score=5).event)
    assert joins(day.close()) == {"default": {"feedback_only": 1}, "batch": {}}
    day.apply(request, response_to(request))
    assert joins(day.close()) == {"default": {}, "batch": {"rated": 1}}


def test_a_gap_is_in_its_applications_ledger_alone():
    day = Day(CONFIG)
    day.apply(Gap(id=day.new_id(), application="batch", events=4, cost_usd=0.5))
    day.drop(1, 0.25)
    day.close()
    books = [ledger(Scope(CONFIG, day.shared, name), TODAY, TODAY) for name in ("batch", "default", None)]
    assert [(book.total_usd, book.gaps[TODAY].dropped_events) for book in books] == [
        (0.5, 4),
        (0.25, 1),
        (0.75, 5),
    ]


def test_a_conversation_of_three_turns_is_one_episode_in_the_books():
    day, desk = Day(CONFIG), Desk(CONFIG)
    for session in ("a", "a", "a", "b"):
        request = desk.ask(model="auto:batch", caller=Caller(session_id=session)).event
        day.apply(request, response_to(request))
    accounts = day.close().by_application["batch"]
    assert grouped(accounts, Episodes, lambda *_: "all")["all"].episodes == 2
    assert at(accounts, Join, "unrated").traces == 4
    estimates = day.shared.snapshot("batch").estimates
    assert (estimates.requests, estimates.episodes) == (4, 2)


def test_a_dwell_alone_is_no_rating_in_the_books():
    day = Day(CONFIG)
    day.trace("faq", "small", feedback={"event": "dwell", "dwell_ms": 15_000})
    assert joins(day.close())["default"] == {"unrated": 1}


def test_an_application_that_leaves_keeps_its_ledger_and_its_version_numbers():
    day = Day(CONFIG)
    day.trace("faq", "large", application="batch")
    day.close()
    day.close()
    day.config = config_of()
    day.now_ms += 40 * DAY_MS
    day.close()
    assert ledger(Scope(day.config, day.shared, "batch"), TODAY, TODAY + timedelta(40)).total_usd == 0.02
    rebuilt = Publisher(MemoryStore())
    rebuilt.succeed(day.shared, day.now_ms)
    assert "version@batch/3" in dict(rebuilt.update(CONFIG, day.shared.control, day.now_ms))
    day.config = CONFIG
    day.close()
    assert [day.shared.snapshot(name).version for name in ("default", "batch")] == [4, 3]


def test_a_version_that_is_held_by_its_number_is_never_retired():
    day, desk = Day(CONFIG), Desk(CONFIG)
    day.shared = desk.shared
    day.close()
    desk.command(SetMode, application="batch", mode="frozen", versions={"batch": 1})
    desk.command(SetMode, mode="baseline")  # under which new versions are published again
    for _ in range(3):
        day.now_ms += 8 * DAY_MS
        day.close()
    assert [day.shared.log(name).versions() for name in ("default", "batch")] == [[4], [1, 4]]
    assert day.shared.snapshot("batch").version == 1


NAMES = ("default", "batch", "chat")
BUSY = config_of(
    [SMALL | {"capabilities": ["refund"]}, MEDIUM, LARGE],
    [
        {
            "id": "r",
            "condition": {"intent": ["code"]},
            "action": {"model": "medium"},
            "rate_limit": "20req/minute",
        }
    ],
    applications=[application("batch", "medium", quality_floor=0.9), application("chat", holdout_rate=0.3)],
    evolution_agent={"silent_period_sec": 0},
)


def histories(streams):
    """By application, its decisions and snapshots. A stream is an application and a seed."""
    shared, seen = SharedState(), {name: [] for name in NAMES}
    router = Router(BUSY, KEYRING, shared)
    driver = Driver(SetAside(), Partition(0, MemoryStore(), BUSY.settings.feedback), Publisher(MemoryStore()))
    sources = [(name, random.Random(seed)) for name, seed in streams]
    for step in range(1, 301):
        now_ms = START_MS - 150_000 + step * 1000
        effects = driver.advance(now_ms, now_ms)
        for name, rng in sources:
            user, session = rng.choice([None, None, "ann", "bo"]), rng.choice([None, None, None, "s"])
            caller = Caller(user_id=user, session_id=session, intent=rng.choice(["refund", "code", "faq"]))
            ask = Ask(model=f"auto:{name}", user_turns=("where is the parcel?",), input_tokens=20)
            decision = router.decide(ask, caller, now_ms, rng.randbytes(NONCE_BYTES))
            request = decision.event
            seen[name].append((request, decision.fallback_chain))
            events = [request, response_to(request)]
            events += [
                feedback_on(request.id, now_ms, **each).event
                for each in rng.choices(REACTIONS, k=rng.randrange(3))
            ]
            effects += driver.take(step, rng.sample(events, len(events)), now_ms)
        for effect in effects:
            if isinstance(effect, Escalation):
                shared.remember(effect)
        if step % 30 == 0:
            for record in driver.update(BUSY, shared.control, now_ms):
                shared.read_policy(*record)
            for name in NAMES:
                seen[name].append(shared.snapshot(name))
    return seen


@pytest.mark.parametrize("seed", range(3))
def test_more_traffic_and_feedback_in_one_application_change_no_snapshot_or_decision_of_another(seed):
    usual, busier = [(name, f"{name} {seed}") for name in NAMES], NAMES[seed]
    before, after = histories(usual), histories([(busier, "more"), *usual, (busier, "still more")])
    assert [name for name in NAMES if before[name] != after[name]] == [busier]
    assert before[busier][-1].plan != after[busier][-1].plan
    assert all(each[-1].plan.stage == "learning" for each in before.values())
