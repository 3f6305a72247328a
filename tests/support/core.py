"""Configs, requests and event logs for tests that call the core directly."""

import json
import random

import msgspec

from turnout.config.document import Document
from turnout.config.load import assemble
from turnout.config.settings import Settings
from turnout.domain.events import Attempt, ResponseEvent, Usage
from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import NONCE_BYTES, Keyring
from turnout.domain.times import HOUR_MS
from turnout.feedback.intake import accept_feedback
from turnout.routing.router import Router
from turnout.state.shared import SharedState

START_MS = 500_000 * HOUR_MS
SECRET = "a secret for tests"
KEYRING = Keyring(SECRET.encode())


def model(name, price, **more):
    return {"name": name, "cost_per_1k_input": price, "cost_per_1k_output": 2 * price, **more}


SMALL, MEDIUM, LARGE = model("small", 0.0001), model("medium", 0.001), model("large", 0.01)


def config_of(models=(SMALL, LARGE), rules=(), **settings):
    source = Document("config.yaml", settings)
    documents = Document("models.yaml", list(models)), Document("rules.yaml", list(rules))
    return assemble(source.validate(Settings), source, *documents, {})


def default_of(models=(SMALL, LARGE), rules=(), **settings):
    return config_of(models, rules, **settings).applications["default"]


def application(name, baseline="large", **more):
    return {"name": name, "baseline_model": baseline, **more}


class Desk:
    """A router with a clock that the test moves."""

    def __init__(self, config, seed=0):
        self.shared = SharedState()
        self.router = Router(config, KEYRING, self.shared)
        self.now_ms = START_MS
        self._random = random.Random(seed)

    def ask(self, *turns, caller=None, unhealthy=(), dry_run=False, **facts):
        facts = {"input_tokens": 20, "first_answer": "An answer." if len(turns) > 1 else None, **facts}
        ask = Ask(user_turns=turns or ("qzx vbn",), **facts)
        nonce = self._random.randbytes(NONCE_BYTES)
        self.now_ms += 1
        return self.router.decide(
            ask, caller or Caller(), self.now_ms, nonce, unhealthy=unhealthy, dry_run=dry_run
        )

    def command(self, kind, **fields):
        name = str(len(self.shared.control.history))
        self.shared.read_control(msgspec.json.encode(kind(id=name, time_ms=self.now_ms, **fields)))


def response_to(request, status="ok", cost_usd=0.002):
    usage = Usage(input_tokens=20, output_tokens=50)
    attempt = Attempt(model=request.model, status=status, usage=usage, cost_usd=cost_usd, latency_ms=300)
    return ResponseEvent(
        id=request.id,
        application=request.application,
        status=status,
        model=request.model,
        attempts=(attempt,),
        latency_ms=300,
        usage=usage,
        cost_usd=cost_usd,
        baseline_cost_usd=0.004,
    )


def feedback_on(trace_id, time_ms, **fields):
    raw = json.dumps({"trace_id": trace_id, **fields}).encode()
    return accept_feedback(raw, KEYRING, time_ms * 1000, 86400)[0]


REACTIONS = [
    *({"quality_score": score} for score in (1, 1, 2, 3, 5)),
    *({"event": name} for name in ("copy_text", "regenerate_click", "regenerate_click", "redundant")),
    *({"event": name} for name in ("downstream_success", "downstream_failure", "user_left")),
    {"event": "dwell", "dwell_ms": 15_000},
    {"event": "inaccurate", "event_id": "retried"},
]


def seeded_log(seed, requests=150, start_ms=START_MS - 60_000, gap_ms=4000):
    """Requests, responses and `Accepted` feedback from a few users, across the turn of an hour."""
    rng, desk, log = random.Random(seed), Desk(config_of(), seed), []
    desk.now_ms = start_ms
    for _ in range(requests):
        desk.now_ms += rng.randrange(gap_ms)
        caller = Caller(user_id=rng.choice([None, "ann", "bo", "cy"]), intent=rng.choice(["refund", "code"]))
        turns = ["where is the parcel that I ordered?"] * rng.choice([1, 1, 2])
        request = desk.ask(*turns, caller=caller).event
        log += [request, response_to(request, rng.choice(["ok"] * 9 + ["error"]))]
        for reaction in rng.choices(REACTIONS, k=rng.choice([0, 1, 1, 3])):
            log.append(feedback_on(request.id, desk.now_ms + rng.randrange(5 * gap_ms), **reaction))
    return log
