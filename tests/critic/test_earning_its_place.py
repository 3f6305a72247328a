"""Seeded simulations, through the real pipeline and policy."""

import random

import numpy as np
import pytest
from msgspec.structs import replace

from tests.support.core import START_MS, Desk, config_of
from tests.support.topics import (
    LEARNING,
    SUPPORT,
    audited_events,
    prompt_on,
    rated_events,
    small_fails_on_disputes,
    store,
)
from turnout.domain.events import RequestEvent
from turnout.policy.chances import Policy
from turnout.rules.listing import list_rules
from turnout_critic.examples import gather
from turnout_critic.gate import PASSING_SCORE, score
from turnout_critic.review import review
from turnout_streams.embedded.critic_files import retained_outcomes, write_record
from turnout_streams.embedded.engine import stored_state

pytestmark = pytest.mark.usefixtures("needs_torch")

RATINGS = 1200


def leaning(policy, situation):
    """As a router with this policy would record it."""
    return replace(situation, lean=policy.lean(situation))


class Site:
    def __init__(self, folder):
        self.folder, self.now_ms = folder, START_MS
        self.config = config_of(data_dir=str(folder), **LEARNING)
        self.application = self.config.applications["default"]

    def serve(self, chance_of_good, count=RATINGS):
        events = rated_events(self.config, chance_of_good, count, self.now_ms + 1, seed=self.now_ms)
        if self.now_ms > START_MS:
            policy = self.policy
            events = [
                replace(each, situation=leaning(policy, each.situation))
                if isinstance(each, RequestEvent)
                else each
                for each in events
            ]
        self.now_ms += count + 1
        store(self.config, events, self.now_ms)
        return self

    def criticise(self, most=RATINGS):
        state = stored_state(self.folder)
        outcomes, earlier = (
            retained_outcomes(self.folder, "default", most),
            state.control.of("default").verdict,
        )
        verdict = review(outcomes, state.log("default").learned, earlier, self.application, self.now_ms)
        write_record(self.folder, verdict)
        store(self.config, [], self.now_ms)
        return verdict

    def situations(self, topic):
        rng, desk = random.Random("prompts that it has not seen"), Desk(self.config)
        return [desk.ask(prompt_on(topic, rng), caller=SUPPORT).event.situation for _ in range(50)]

    @property
    def policy(self):
        return Policy(stored_state(self.folder).snapshot("default"), self.application)

    def share_of_small(self, topic):
        policy = self.policy
        return np.mean(
            [policy.distribution(leaning(policy, each)).get("small", 0) for each in self.situations(topic)]
        )


def test_it_finds_a_topic_on_which_a_model_fails_and_lets_go_when_that_ends(tmp_path):
    site = Site(tmp_path).serve(small_fails_on_disputes)
    assert site.share_of_small("order") == site.share_of_small("dispute")
    verdict = site.criticise()
    assert verdict.result == "adopted"
    assert verdict.parameters == pytest.approx(1_200_000, rel=0.01)
    assert site.share_of_small("order") == site.share_of_small("dispute")  # until the plan has such parts
    site.serve(small_fails_on_disputes, count=600)
    assert site.share_of_small("order") > 0.8
    assert site.share_of_small("dispute") < 0.1
    policy = site.policy
    assert np.mean([policy.quality(each, "small") for each in site.situations("dispute")]) < 0.35
    assert {policy.ranking(each)[0] for each in site.situations("dispute")} == {"large"}
    assert {policy.ranking(each)[0] for each in site.situations("order")} == {"small"}
    (kind,) = verdict.kinds
    assert (kind.intent, kind.model) == ("support", "small")
    assert kind.share == pytest.approx(0.5, abs=0.1)
    assert (
        kind.difference < -0.3 < 0 < kind.difference_elsewhere
    )  # in truth -0.55 and 0.25, from 150 ratings each

    assert site.criticise(most=100).findings.id == verdict.findings.id
    mended = site.serve(lambda *_: 0.6).criticise()
    assert (mended.result, mended.findings, mended.kinds) == ("rejected", None, ())
    assert site.policy.snapshot.findings is None


def test_it_learns_from_audits_alone_and_what_it_finds_becomes_a_learned_rule(tmp_path):
    site = Site(tmp_path)
    site.now_ms += 1000
    store(site.config, audited_events(site.config, small_fails_on_disputes, 600, START_MS), site.now_ms)
    verdict = site.criticise()
    (kind,) = verdict.kinds
    assert (verdict.result, kind.model) == ("adopted", "small")
    assert kind.difference < -0.3 < 0 < kind.difference_elsewhere
    site.serve(small_fails_on_disputes, count=400)
    rules = {each.rule.id: each.share for each in list_rules([], site.application, site.policy.snapshot)}
    assert rules["learned:support:easier:small"] > 0.8
    assert "learned:support:harder:small" not in rules


@pytest.mark.parametrize(
    ("world", "reason"),
    [
        (lambda topic, model, _: 0.7 if model == "small" else 0.85, "did not clearly beat"),
        (lambda topic, model, _: 0.2 if topic == "dispute" else 0.9, "did not clearly tell the models apart"),
        (lambda *case: small_fails_on_disputes(*case) if case[2] < 0.75 else 0.6, "did not clearly beat"),
    ],
    ids=["the topic does not matter", "it is hard for both models", "it stopped mattering lately"],
)
def test_the_gate_rejects_it_where_it_would_not_help(tmp_path, world, reason):
    site = Site(tmp_path).serve(world)
    verdict = site.criticise()
    assert (verdict.result, verdict.findings) == ("rejected", None)
    assert reason in verdict.note
    assert site.policy.snapshot.findings is None


def test_only_the_newest_outcomes_are_read_and_the_held_out_ones_come_last(tmp_path):
    site = Site(tmp_path).serve(small_fails_on_disputes, count=300)
    _, examples = gather(retained_outcomes(tmp_path, "default", 200), site.policy, ["large", "small"])
    assert examples.time_ms.tolist() == list(range(START_MS + 101, START_MS + 301))
    examples.conversation[-1] = examples.conversation[0]
    training, tuning, held_out = examples.split()
    assert (len(training), len(tuning), len(held_out)) == (120, 30, 49)
    assert training.time_ms.max() < tuning.time_ms.min() <= tuning.time_ms.max() < held_out.time_ms.min()


def test_luck_passes_the_gate_about_once_in_a_hundred_even_in_long_conversations():
    rng, conversations = np.random.default_rng(0), np.repeat(np.arange(200), 10)
    scores = [score(np.repeat(rng.normal(size=200), 10), conversations) for _ in range(1000)]
    assert 2 <= sum(each >= PASSING_SCORE for each in scores) <= 20
