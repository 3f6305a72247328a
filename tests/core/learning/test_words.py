"""What a warm start's words predict, tested only on prompts that they were not fitted to."""

import random
from statistics import correlation, fmean

import numpy as np
import pytest

from tests.support.core import Desk, config_of
from tests.support.topics import SUPPORT, WORDS, prompt_on
from turnout.learning import words
from turnout.learning.graded import Grade, GradedRow
from turnout.semantics.projection import vector_of
from turnout_lab.replay.run import play


def rows_of(count, seed, small):
    """`small` gives by topic how often that model is right. The baseline always is."""
    chance = random.Random(seed)
    for _ in range(count):
        topic = chance.choice([*WORDS])
        right = {"large": 1.0, "small": float(chance.random() < small[topic])}
        grades = {
            name: Grade(quality=each, input_tokens=20, output_tokens=50) for name, each in right.items()
        }
        yield GradedRow(id=topic, prompt=prompt_on(topic, chance), intent="support", outcomes=grades)


def fitted(rows):
    desk = Desk(config_of())
    situations = [desk.ask(row.prompt, caller=SUPPORT).event.situation for row in rows]
    return situations, [row.outcomes["small"].quality - 1 for row in rows]


def test_a_rows_own_grade_has_no_part_in_its_lean(monkeypatch):
    monkeypatch.setattr(words, "SCALES", (0.0, 0.3))
    situations, differences = fitted(list(rows_of(200, 0, {"order": 0.9, "dispute": 0.4})))
    found, without = (
        words.words_of(situations, differences),
        words.words_of(situations, [None, *differences[1:]]),
    )
    in_sample = vector_of(situations[0].features) @ np.array(found.head.weights) + found.head.bias
    assert abs(found.leans[0] - without.leans[0]) < 0.004 < abs(in_sample - without.leans[0])


def test_words_that_predict_nothing_are_dropped_or_fail_their_own_test():
    for seed in range(3):
        situations, differences = fitted(list(rows_of(200, seed, {"order": 0.7, "dispute": 0.7})))
        found = words.words_of(situations, differences)
        assert found is None or correlation(found.leans, differences) < 0.15


def test_a_warm_start_routes_one_intent_by_its_words_inside_the_floor():
    small, config = {"order": 1.0, "dispute": 0.5}, config_of(routing={"quality_floor": 0.97})
    warm, live = list(rows_of(400, 0, small)), list(rows_of(300, 1, small))
    result, served = play(live, config, seed=0, feedback_rate=0, warm_rows=warm)
    moved = {
        topic: fmean(each.model == "small" for each in served if each.row.id == topic) for topic in WORDS
    }
    assert moved["order"] > 0.8
    assert moved["dispute"] == pytest.approx(0, abs=0.12)
    assert result.retention >= 0.97
