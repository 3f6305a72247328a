"""The whole loop, with simulated users who rate every answer."""

import random

import pytest

from tests.support.core import config_of
from turnout.config.rules import Rule
from turnout.domain.events import Usage
from turnout.domain.facts import Ask, Caller
from turnout.rules.listing import list_rules
from turnout_lab.replay.loop import Loop


def run(requests, draw_request, succeeds, rules=(), seed=3):
    settings = {"routing": {"quality_floor": 0.95}, "evolution_agent": {"silent_period_sec": 0}}
    config, rng = config_of(rules=rules, **settings), random.Random(seed)
    loop = Loop(config, seed)
    for _ in range(requests):
        intent, text = draw_request(rng)
        ask = Ask(user_turns=(text,), input_tokens=50)
        event = loop.router.decide(ask, Caller(intent=intent), loop.now_ms, loop.nonce()).event
        loop.answer(event, Usage(input_tokens=50, output_tokens=100))
        good = rng.random() < (0.9 if event.model == "large" else succeeds(intent, len(text)))
        loop.signal(event.id, "quality_score", 1 if good else -1)
        loop.wait(1000)
    return {
        each.rule.id: each
        for each in list_rules(config.rules, config.applications["default"], loop.shared.snapshot("default"))
    }


def test_what_the_policy_has_learned_reads_as_rules():
    listed = run(
        1500,
        lambda rng: (rng.choice(["Order_Status", "contracts"]), "hello"),
        lambda intent, _: 0.9 if intent == "Order_Status" else 0.3,
    )
    assert list(listed) == ["learned:order-status:small"]
    learned = listed["learned:order-status:small"]
    rule, stats = Rule.model_validate(learned.written()), learned.stats()
    assert (rule.origin, rule.condition.intent, rule.action.model) == ("learned", ("order-status",), "small")
    assert stats.share > 0.5
    assert stats.firings > 250
    assert stats.success_rate == pytest.approx(0.9, abs=0.04)


def test_a_rule_that_fails_on_long_prompts_is_narrowed_and_keeps_the_short_ones():
    condition = {"intent": "faq", "prompt_length_chars": {"min": 10, "max": 400}}
    stats = run(
        2500,
        lambda rng: ("faq", "x" * rng.randint(10, 400)),
        lambda _, chars: 0.9 if chars <= 200 else 0.3,
        [{"id": "faq", "condition": condition, "action": {"model": "small"}}],
    )["faq"].stats()
    assert 170 <= stats.prompt_length_chars["max"] <= 260
    assert stats.state == "active"
    assert stats.firings > 400
