"""Whole episodes through the router and a partition, and the rows that they leave."""

import random

import pytest
from msgspec.structs import replace

from tests.support.core import LARGE, SMALL, START_MS, Desk, config_of, feedback_on, response_to
from turnout.domain.facts import Caller
from turnout.domain.ids import episode_token, model_tag
from turnout.domain.learning_rows import Contrast, Decided, Firings
from turnout.domain.tally import at, grouped, read, summed
from turnout.domain.times import HOUR_MS
from turnout.pipeline.partition import Partition
from turnout.pipeline.store import MemoryStore

CONFIG = config_of(
    [SMALL | {"supports": ["tools"]}, LARGE],
    [{"id": "all", "action": {"model": "small"}}],
    routing={"holdout_rate": 0.5},
    feedback={"max_ratings_per_user_hour": 100},
)
TOOLS = frozenset({"tools"})


def task(desk, calls):
    """An agent's requests. Each after the first answers a tool call, whose id carries the episode."""
    first = desk.ask("Mend the build", requires=TOOLS).event
    facts = {"bound_model": first.model, "episode_token": episode_token(first.id), "first_answer": first.id}
    return [first, *(desk.ask("Mend the build", requires=TOOLS, **facts).event for _ in range(calls - 1))]


def conversation(desk, turns):
    caller = Caller(session_id=f"session {desk.now_ms}")
    return [desk.ask(*map(str, range(turn + 1)), caller=caller).event for turn in range(turns)]


def drawn_on(model, episode, length):
    desk = Desk(CONFIG)
    return next(requests for _ in range(50) if (requests := episode(desk, length))[0].model == model)


def answered(requests):
    return [event for request in requests for event in (request, response_to(request))]


def scored(request, score):
    return feedback_on(request.id, START_MS + 60_000, quality_score=score).event


def rows_after(events):
    partition = Partition(0, MemoryStore(), CONFIG.settings.feedback)
    for event in events:
        partition.apply(event, START_MS)
    partition.advance(START_MS + HOUR_MS, START_MS + HOUR_MS)
    return summed(tally.learning for tally in partition.tallies(0))


def decided(rows, model):
    return grouped(rows, Decided, lambda *labels: labels[-1])[model_tag(model)]


@pytest.mark.parametrize("episode", [task, conversation])
@pytest.mark.parametrize("rated", range(3))
def test_a_rating_of_any_answer_counts_for_the_model_that_was_drawn_and_for_its_rule(episode, rated):
    requests = drawn_on("small", episode, 3)
    rows = rows_after([*answered(requests), scored(requests[rated], 4)])
    row = decided(rows, "small")
    assert (row.episodes, row.requests, row.ratings, row.points) == (1, 3, 1, 75)
    assert (row.bill_nano, row.token_nano) == (6_000_000, 12_000_000)
    assert at(rows, Firings, "all", "small")[1:] == (1, 2)


@pytest.mark.parametrize("episode", [task, conversation])
def test_a_long_episode_has_one_vote_which_is_the_mean_of_its_ratings(episode):
    requests = drawn_on("small", episode, 20)
    ratings = [scored(request, 4 if number < 16 else 3) for number, request in enumerate(requests)]
    rows = rows_after([*answered(requests), *ratings])
    [(_, contrast)] = read(rows, Contrast)
    assert (contrast.episodes, contrast.ratings, contrast.points) == (1, 1, 70)
    assert at(rows, Firings, "all", "small").ratings == 1


@pytest.mark.parametrize(("model", "z"), [("small", 7500), ("large", -2500)])
def test_a_draw_is_centred_on_its_chance_against_the_baseline(model, z):
    [request] = drawn_on(model, task, 1)
    request = replace(request, probabilities={"small": 0.2, "large": 0.6, "other": 0.2})
    rows = rows_after([*answered([request]), scored(request, 5)])
    contrast = grouped(rows, Contrast, lambda *labels: labels[-1])[model_tag("small")]
    assert (contrast.z, contrast.z_squares, contrast.z_points) == (z, z * z, 100 * z)


def test_a_changed_rating_of_a_later_answer_replaces_the_first():
    requests = drawn_on("small", task, 2)
    changed = feedback_on(requests[1].id, START_MS + 90_000, quality_score=1).event
    row = decided(rows_after([*answered(requests), scored(requests[1], 5), changed]), "small")
    assert (row.ratings, row.points, row.good, row.bad) == (1, 0, 0, 1)


def test_a_failed_call_is_in_its_episodes_bill_and_not_in_its_quality():
    first, second = drawn_on("small", task, 2)
    events = [*answered([first]), second, response_to(second, "error"), scored(second, 1)]
    row = decided(rows_after(events), "small")
    assert (row.bill_nano, row.ratings) == (4_000_000, 0)


@pytest.mark.parametrize("seed", range(5))
def test_order_of_arrival_and_redelivery_change_no_row(seed):
    rng, desk, events = random.Random(seed), Desk(CONFIG, seed), []
    desk.now_ms -= 60  # some episodes cross the turn of the hour
    episodes = [rng.choice([task, conversation])(desk, rng.randint(1, 8)) for _ in range(30)]
    for request in (request for episode in episodes for request in episode):
        events += [request, response_to(request, rng.choice(["ok"] * 9 + ["error"]), rng.random() / 100)]
        events += [scored(request, rng.randint(1, 5))] * (rng.random() < 0.4)
    rows, disturbed = rows_after(events), events + rng.choices(events, k=len(events) // 2)
    rng.shuffle(disturbed)
    assert rows_after(disturbed) == rows
    whole = grouped(rows, Decided, lambda *_: "")[""]
    assert (whole.episodes, whole.requests) == (30, sum(map(len, episodes)))


def stuck_task(desk, calls):
    """From its fourth call on, the agent is going round in a circle."""
    requests = task(desk, 3)
    facts = {"episode_token": episode_token(requests[0].id), "first_answer": requests[0].id, "stuck": True}
    while len(requests) < calls:
        requests.append(
            desk.ask("Mend the build", requires=TOOLS, bound_model=requests[-1].model, **facts).event
        )
    return requests


@pytest.mark.parametrize("model", ["small", "large"])
@pytest.mark.parametrize("seed", range(4))
def test_a_stuck_episode_is_one_bad_result_of_the_model_that_was_drawn_however_well_it_ends(model, seed):
    requests = drawn_on(model, stuck_task, 6)
    assert [request.model for request in requests] == [model] * 3 + ["large"] * 3
    events = 2 * [*answered(requests), scored(requests[0], 5), scored(requests[-1], 5)]
    random.Random(seed).shuffle(events)
    row = decided(rows_after(events), model)
    assert (row.episodes, row.ratings, row.points, row.good, row.bad) == (1, 1, 0, 0, 1)
    assert row.bill_nano == 6 * 2_000_000


def test_a_stuck_episode_is_announced_as_an_outcome_of_its_first_request():
    requests = drawn_on("small", stuck_task, 4)
    partition = Partition(0, MemoryStore(), CONFIG.settings.feedback)
    outcomes = [effect for event in answered(requests) for effect in partition.apply(event, START_MS)]
    assert [(outcome.id, outcome.reward) for outcome in outcomes] == [(requests[0].id, -1)]
