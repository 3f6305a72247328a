"""Simulated rated traffic of one intent, in which only a prompt's words tell orders from disputes."""

import random
from contextlib import closing

from msgspec.structs import replace

from tests.support.core import KEYRING, Desk, feedback_on, response_to
from turnout.domain.events import Comparison
from turnout.domain.facts import Caller
from turnout.domain.ids import NO_SESSION, NONCE_BYTES
from turnout.feedback.intake import Accepted
from turnout.pipeline.driver import SetAside
from turnout_streams.embedded.database import Database
from turnout_streams.embedded.engine import Engine

COMMON = "please help me with my account today again last week about this thanks"
WORDS = {
    "order": "parcel delivery tracking address courier shipping basket voucher",
    "dispute": "chargeback liability warranty clause contract tribunal statute negligence",
}
SUPPORT = Caller(intent="support")
LEARNING = {"evolution_agent": {"silent_period_sec": 0}, "routing": {"quality_floor": 0.88}}
"""At this floor the even split of `rated_events` is no cause to retreat, and `small` alone is too weak."""


def small_fails_on_disputes(topic, model, progress):
    return 0.6 if model == "large" else 0.05 if topic == "dispute" else 0.85


def prompt_on(topic, rng):
    return " ".join(rng.sample(COMMON.split(), 6) + rng.sample(WORDS[topic].split(), 4))


def rated_events(config, chance_of_good, count, start_ms, seed=0, application="default"):
    """Each request goes to `small` or `large` at random, a millisecond after the last, and is rated."""
    rng, desk, events = random.Random(seed), Desk(config, seed), []
    prompts = [(topic, prompt_on(topic, rng)) for topic in WORDS for _ in range(150)]
    decided = [
        (topic, desk.ask(prompt, caller=SUPPORT, model=f"auto:{application}").event)
        for topic, prompt in prompts
    ]
    for number in range(count):
        (topic, like), model, time_ms = rng.choice(decided), rng.choice(["small", "large"]), start_ms + number
        request = replace(
            like,
            id=KEYRING.new_trace_id(time_ms, NO_SESSION, rng.randbytes(NONCE_BYTES)),
            episode="",
            conversation=rng.randbytes(8).hex(),
            model=model,
            arm="policy",
            probabilities={"small": 0.5, "large": 0.5},
        )
        score = 5 if rng.random() < chance_of_good(topic, model, number / count) else 1
        events += [request, response_to(request), feedback_on(request.id, time_ms, quality_score=score)]
    return events


def audited_events(config, chance_of_good, count, start_ms):
    """The same traffic with no ratings. The baseline serves, and a judge grades both models' answers."""
    rng, desk, events = random.Random("audits"), Desk(config), []
    for number in range(count):
        topic = rng.choice([*WORDS])
        like = desk.ask(prompt_on(topic, rng), caller=SUPPORT).event
        trace_id = KEYRING.new_trace_id(start_ms + number, NO_SESSION, rng.randbytes(NONCE_BYTES))
        request = replace(like, id=trace_id, episode="", model="large", probabilities={"large": 1.0})
        own, baseline = (float(rng.random() < chance_of_good(topic, name, 0)) for name in ("small", "large"))
        compared = Comparison(model="small", quality=own, baseline_quality=baseline, judged=True)
        events += [request, replace(response_to(request), shadow=compared)]
    return events


def store(config, log, now_ms):
    """Leaves `data_dir` as a gateway would that had seen these events."""
    inputs = [entry.event if isinstance(entry, Accepted) else entry for entry in log]
    config.settings.data_dir.mkdir(parents=True, exist_ok=True)
    with closing(Database(config.settings.data_dir)) as database:
        Engine(database, config, SetAside()).run_round(inputs, config, now_ms, update=True)
