import math
import random

import pytest

from tests.support.core import Desk, config_of, model
from turnout.config.catalog import ModelEntry
from turnout.routing.semantic_match import match
from turnout.semantics.intents import Needs
from turnout.semantics.reading import Reading


def graded(name, price, strength=None, breadth=None, **more):
    return model(name, price, reasoning_strength=strength, knowledge_breadth=breadth, **more)


LADDER = [graded("large", 0.01, 9, 9), graded("small", 0.0001, 4, 5), graded("medium", 0.001, 6, 7)]


def matched(needs, models=LADDER, confidence=0.9):
    candidates = [ModelEntry.model_validate(each).model() for each in models]
    reading = Reading(intent="Some_Intent", confidence=confidence, needs=Needs(*needs))
    return match(reading, candidates, {each.name: each.price_per_1k for each in candidates})


@pytest.mark.parametrize(
    ("needs", "name"),
    [((0.5, 0.5), "small"), ((0.6, 0.1), "medium"), ((0.1, 0.75), "medium"), ((0.9, 0.1), "large")],
)
def test_the_cheapest_qualified_model_wins(needs, name):
    assert matched(needs) == (name, "semantic")


def test_a_need_near_a_threshold_picks_the_stronger_model():
    assert matched((0.56, 0.1)) == ("medium", "semantic-near-threshold")  # 0.56 × 7 = 3.92


def test_low_confidence_picks_the_stronger_model():
    assert matched((0.5, 0.5), confidence=0.3) == ("medium", "semantic-low-confidence")
    assert matched((0.9, 0.5), confidence=0.3) == ("large", "semantic")


def test_with_none_qualified_the_best_score_wins_and_the_reason_says_so():
    models = [
        graded("deep", 0.01, 6, 6, latency_p95_ms=3000),
        graded("quick", 0.001, 5, 5, latency_p95_ms=600),
    ]
    # Without the shared generation term: deep 0.396, and quick 0.33 + 0.16 × realtime.
    assert matched((0.9, 1.0, 0.3, 0.4), models) == ("deep", "semantic-none-qualified")
    assert matched((0.9, 1.0, 0.3, 0.5), models) == ("quick", "semantic-none-qualified")


def test_without_grounds_there_is_no_match():
    assert matched((0.1, 0.1), [graded("a", 0.001), graded("b", 0.01)]) is None
    partly = [graded("small", 0.0001, 4, 5), graded("large", 0.01)]
    assert matched((0.1, 0.1), partly) == ("small", "semantic")
    assert matched((0.9, 0.1), partly) is None
    assert matched((0.5, 0.5), partly, confidence=0) is None


def test_a_model_that_falls_short_never_wins_while_another_qualifies():
    rng = random.Random(7)
    for _ in range(400):
        models = [graded(f"m{n}", rng.random(), rng.randint(0, 10), rng.randint(0, 10)) for n in range(4)]
        needs = rng.random(), rng.random()
        qualified = [
            each["name"]
            for each in models
            if each["reasoning_strength"] >= math.ceil(needs[0] * 7)
            and each["knowledge_breadth"] >= math.ceil(needs[1] * 7)
        ]
        name, reason = matched(needs, models, rng.random())
        assert name in qualified if qualified else reason == "semantic-none-qualified"


@pytest.mark.parametrize(
    "models",
    [
        [model("small", 0.0001, capabilities=["simple-QA"]), model("large", 0.01)],
        [graded("small", 0.0001, 4, 5), graded("large", 0.01, 9, 9)],
    ],
    ids=["capabilities", "strengths"],
)
def test_from_cold_a_refund_question_goes_cheap_and_a_bottleneck_goes_strong(models):
    desk = Desk(config_of(models))
    assert desk.ask("请问我的退款什么时候能到？").event.probabilities["small"] > 0.85
    assert desk.ask("帮我找出这段代码里的性能瓶颈").event.probabilities["large"] > 0.85
