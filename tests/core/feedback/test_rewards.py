import pytest
from msgspec.structs import replace

from tests.support.core import Desk, config_of, feedback_on, response_to
from turnout.domain.decay import decay
from turnout.domain.events import Escalation
from turnout.domain.facts import Caller
from turnout.domain.times import HOUR_MS
from turnout.feedback.rating import counted_rating
from turnout.pipeline.partition import Partition
from turnout.pipeline.store import MemoryStore


class User:
    def __init__(self, name="ann"):
        config = config_of()
        self.desk, self.caller = Desk(config), Caller(user_id=name)
        self.partition = Partition(0, MemoryStore(), config.settings.feedback)

    def asks(self, *turns, status="ok", **changes):
        request = replace(self.desk.ask(*turns, caller=self.caller).event, **changes)
        for event in (request, response_to(request, status)):
            self.partition.apply(event, self.desk.now_ms)
        return request.id

    def sends(self, trace_id, event=None, **fields):
        self.waits(0.01)
        accepted = feedback_on(trace_id, self.desk.now_ms, event=event, **fields)
        for effect in self.partition.apply(accepted.event, self.desk.now_ms):
            if isinstance(effect, Escalation):
                self.desk.shared.remember(effect)
        return trace_id

    def waits(self, seconds):
        self.desk.now_ms += round(seconds * 1000)
        self.partition.advance(self.desk.now_ms, self.desk.now_ms)

    def reward(self, trace_id):
        return self.partition.outcome(trace_id).reward

    def is_escalated(self):
        return self.desk.ask(caller=self.caller).event.reason == "escalated"


@pytest.fixture
def user():
    return User()


@pytest.mark.parametrize(
    ("fields", "reward"),
    [
        ({"quality_score": 4}, 0.5),
        ({"quality_score": 3}, 0),
        ({"quality_score": 4, "redundancy_score": 3}, 0.3),
        ({"event": "accurate"}, 1),
        ({"event": "inaccurate"}, -1),
        ({"event": "sufficient"}, 0.2),
        ({"event": "redundant"}, -0.2),
        ({"event": "copy_text"}, 0.7),
        ({"event": "regenerate_click"}, -0.9),
        ({"event": "downstream_success", "quality_score": 2}, 0.7),
        ({"event": "downstream_failure"}, -1),
        ({"event": "dwell", "dwell_ms": 30_000}, 0.2),
        ({"event": "dwell", "dwell_ms": 500}, -0.2),
        ({"event": "dwell", "dwell_ms": 5000}, None),
        ({"event": "user_left"}, None),
    ],
)
def test_each_signal_has_its_value_and_weight(user, fields, reward):
    assert user.reward(user.sends(user.asks(), **fields)) == reward


def test_no_feedback_is_unknown(user):
    assert user.reward(user.asks()) is None


def test_a_rating_of_a_failed_call_is_no_evidence_of_quality(user):
    assert counted_rating(user.partition.outcome(user.sends(user.asks(status="error"), "inaccurate"))) is None


def test_the_latest_signal_of_a_kind_wins_and_a_retry_is_not_later(user):
    trace = user.sends(user.asks(), quality_score=1, event_id="first")
    user.sends(trace, quality_score=4)
    user.sends(trace, quality_score=1, event_id="first")
    assert user.reward(trace) == 0.5


def test_a_trace_is_fused_with_the_weights_that_its_request_recorded(user):
    assert user.reward(user.sends(user.asks(weights={"copy_text": 0.9}), "copy_text")) == 0.9


@pytest.mark.parametrize(("hours", "kept"), [(0, 1), (1, 1), (12.5, 0.3**0.5), (24, 0.3), (500, 0.3)])
def test_decay(hours, kept):
    assert decay(hours * HOUR_MS) == pytest.approx(kept)


def test_age_is_counted_back_from_the_latest_signal(user):
    trace = user.sends(user.asks(), "accurate")
    user.waits(12.5 * 3600 - 0.01)
    assert user.reward(trace) == 1
    assert user.reward(user.sends(trace, "redundant")) == pytest.approx(0.3**0.5 - 0.2)


def test_low_scores_double_from_the_third_in_a_row(user):
    traces = [user.sends(user.asks(), quality_score=score) for score in (2, 2, 2, 2, 3, 2)]
    assert [user.reward(trace) for trace in traces] == [-0.5, -0.5, -1, -1, 0, -0.5]


def test_regenerates_triple_from_the_second_in_a_row(user):
    traces = [user.sends(user.asks(), "regenerate_click") for _ in range(2)]
    assert [user.partition.outcome(trace).signals[0].boost for trace in traces] == [1, 3]


@pytest.mark.parametrize("name", ["ann", None])
def test_a_copy_is_boosted_after_ten_quiet_seconds(name):
    user = User(name)
    trace = user.sends(user.sends(user.asks(), "redundant"), "copy_text")
    user.waits(9.99)
    assert user.reward(trace) == 0.5
    user.waits(0.01)
    assert user.reward(trace) == 0.85


@pytest.mark.parametrize("next_act", [User.asks, lambda user: user.sends(user.earlier, "sufficient")])
def test_a_copy_that_something_soon_follows_is_not_boosted(user, next_act):
    user.earlier = user.asks()
    trace = user.sends(user.asks(), "copy_text")
    user.waits(5)
    next_act(user)
    user.waits(60)
    assert user.reward(trace) == 0.7


@pytest.mark.parametrize(("asks_between", "reward"), [(False, -1), (True, -0.2)])
def test_a_failure_is_boosted_when_the_user_just_leaves(user, asks_between, reward):
    trace = user.sends(user.sends(user.asks(), "accurate"), "downstream_failure")
    if asks_between:
        user.asks()
    assert user.reward(user.sends(trace, "user_left")) == reward


@pytest.mark.parametrize(
    ("question", "seconds", "reward"),
    [("Where is my parcel now?", 5, -0.2), ("Where is my parcel now?", 600, None), ("go on", 5, None)],
)
def test_soon_asking_the_same_again_is_a_weak_complaint(user, question, seconds, reward):
    trace = user.asks(question)
    user.waits(seconds)
    user.asks(question, question.upper() + "?")
    assert user.reward(trace) == reward


def test_only_a_users_first_five_ratings_of_an_hour_are_evidence(user):
    outcomes = [user.partition.outcome(user.sends(user.asks(), "accurate")) for _ in range(150)]
    assert [counted_rating(outcome) for outcome in outcomes] == [1] * 5 + [None] * 145
    assert {outcome.reward for outcome in outcomes} == {1}
    user.waits(3600)
    assert counted_rating(user.partition.outcome(user.sends(user.asks(), "accurate"))) == 1


def test_one_regenerate_sent_twice_does_not_escalate(user):
    user.sends(user.sends(user.asks(), "regenerate_click"), "regenerate_click")
    assert not user.is_escalated()


def test_a_good_signal_between_regenerates_breaks_the_row(user):
    for event in ("regenerate_click", "copy_text", "regenerate_click"):
        user.sends(user.asks(), event)
    assert not user.is_escalated()


@pytest.mark.parametrize(
    "end", [lambda user: user.sends(user.asks(), "accurate"), lambda user: user.waits(2)]
)
def test_two_regenerates_escalate_until_a_good_signal_or_thirty_quiet_minutes(user, end):
    for _ in range(2):
        user.sends(user.asks(), "regenerate_click")
    user.waits(1799)
    decision = user.desk.ask("a new conversation", caller=user.caller).event
    assert (decision.model, decision.reason, decision.randomised) == ("large", "escalated", False)
    assert user.desk.ask(caller=Caller(user_id="bo")).event.reason != "escalated"
    assert user.desk.ask(caller=Caller(user_id="ann", key_name="other")).event.reason != "escalated"
    end(user)
    assert not user.is_escalated()
