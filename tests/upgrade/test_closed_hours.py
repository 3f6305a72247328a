"""Hours whose traces are gone cannot be counted again, so the first release's own tallies must steer."""

import msgspec
import pytest

from tests.support.core import KEYRING, LARGE, SMALL
from tests.support.gateway import write_config
from tests.support.release import first_release
from turnout.config.load import load_config
from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import NONCE_BYTES
from turnout.domain.times import DAY_MS, HOUR_MS
from turnout.pipeline.publisher import Publisher
from turnout.pipeline.store import MemoryStore
from turnout.policy.snapshot import GAP_UNITS
from turnout.routing.router import Router
from turnout.state.shared import SharedState

SETTINGS = {
    "routing": {"quality_floor": 0.95, "holdout_rate": 0.1},
    "evolution_agent": {"silent_period_sec": 0},
}
RULES = [{"id": "returns", "condition": {"intent": ["returns"]}, "action": {"model": "small"}}]
LEARN = """
import pathlib, random, sys
import msgspec
from turnout.config.load import load_config
from turnout.control import WarmStart
from turnout.events import Usage
from turnout.learning.graded import Grade, GradedRow, reduce_rows
from turnout.routing.request import Ask, Caller
from turnout_cli.replay_loop import Loop

loop, chance = Loop(load_config(pathlib.Path(sys.argv[1]), {}), 0), random.Random(0)
ask, small = Ask(user_turns=("qzx",), input_tokens=200), {"easy": 0.9, "hard": 0.2, "returns": 0.9}

def decide(intent):
    return loop.router.decide(ask, Caller(intent=intent), loop.now_ms, loop.nonce()).event

for intent in [*small] * 500:
    request = decide(intent)
    loop.answer(request, Usage(input_tokens=200, output_tokens=100))
    is_good = chance.random() < (small[intent] if request.model == "small" else 0.85)
    loop.signal(request.id, "quality_score", 1 if is_good else -1)
    loop.wait(500)
loop.update()
tokens = {"input_tokens": 200, "output_tokens": 100}
grades = {"small": Grade(quality=0, **tokens), "large": Grade(quality=1, **tokens)}
rows = [GradedRow(id=1, prompt="", outcomes=grades)] * 100
evidence = reduce_rows(rows, [decide("contracts").situation] * 100, "large")
sys.stdout.buffer.write(msgspec.msgpack.encode({
    "store": loop._publisher._store.entries,
    "snapshot": msgspec.json.encode(loop.follower.snapshot),
    "chances": {intent: decide(intent).probabilities.get("small", 0) for intent in small},
    "now_ms": loop.now_ms,
    "warm_start": msgspec.json.encode(WarmStart(id="w", time_ms=loop.now_ms, source="s", evidence=evidence)),
}))
"""


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    path = write_config(tmp_path_factory.mktemp("past"), [SMALL, LARGE], SETTINGS, RULES)
    past = msgspec.msgpack.decode(first_release().python(LEARN, path))
    assert past["chances"]["hard"] < 0.2 < 0.7 < past["chances"]["easy"]
    return past | {"config": load_config(path, {}), "old": msgspec.json.decode(past["snapshot"])}


def updated(past, later_ms, commands=()):
    store, shared = MemoryStore(), SharedState()
    for command in commands:
        shared.read_control(command)
    for key, value in past["store"].items():
        store.put(key, value)
    for record in Publisher(store).update(past["config"], shared.control, past["now_ms"] + later_ms):
        shared.read_policy(*record)
    return shared


def chances_of_small(past, shared):
    router, ask = Router(past["config"], KEYRING, shared), Ask(user_turns=("qzx",), input_tokens=200)
    return {
        intent: router.decide(
            ask, Caller(intent=intent), past["now_ms"], bytes(NONCE_BYTES)
        ).event.probabilities.get("small", 0)
        for intent in past["chances"]
    }


def test_the_last_old_snapshot_routes_as_it_did_until_there_is_a_new_one(past):
    shared = SharedState()
    shared.read_policy(f"version/{past['old']['version']}", past["snapshot"])
    assert chances_of_small(past, shared) == pytest.approx(past["chances"], abs=0.03)


def test_the_old_tallies_steer_the_new_learner(past):
    shared = updated(past, 2 * HOUR_MS)
    snapshot, old = shared.snapshot("default"), past["old"]
    assert snapshot.version == old["version"] + 1
    assert chances_of_small(past, shared) == pytest.approx(past["chances"], abs=0.1)
    assert (snapshot.estimates.requests, snapshot.estimates.ratings) == (1500, 1500)
    assert snapshot.estimates.saving is None
    assert snapshot.rules.states["returns"].firings == old["rules"]["states"]["returns"]["firings"]


def test_an_old_warm_start_still_says_where_a_model_fails(past):
    plan = updated(past, 2 * HOUR_MS, [past["warm_start"]]).snapshot("default").plan
    [contracts] = [each for each in plan.kinds if each.kind[0] == "contracts"]
    assert contracts.gaps[plan.models.index("small")] / GAP_UNITS < -0.8


def test_the_old_tallies_age_out(past):
    shared = updated(past, 31 * DAY_MS)
    assert shared.snapshot("default").estimates.requests == 0
    chances = chances_of_small(past, shared)
    assert chances["easy"] == chances["hard"] < 0.15
