"""That what the router needs of a request reaches it over HTTP."""

import pytest

from tests.support.gateway import SECRET, eventually, in_thread, model, two_models


def used(answer):
    return answer.headers["x-router-model-used"]


def test_a_keyword_matches_inside_chinese_but_not_inside_an_english_word(start):
    condition = {"contains_keywords": ["退款", "sue"]}
    gateway = start(
        rules=[{"id": "words", "pinned": True, "condition": condition, "action": {"model": "large"}}]
    )
    rules = [gateway.trace(gateway.chat(prompt))["rule_id"] for prompt in ("我想退款谢谢", "one issue")]
    assert rules == ["words", None]


def test_going_on_with_a_hard_task_is_read_as_that_task(start):
    gateway = start(rules=None)
    task = {
        "role": "user",
        "content": "Prove by induction that the sum of the first n odd numbers is n squared.",
    }
    later = [
        task,
        {"role": "assistant", "content": "Shall I start?"},
        {"role": "user", "content": "yes, go on"},
    ]
    first, second = (
        gateway.http.post("/api/v1/route", json={"messages": turns}).json() for turns in ([task], later)
    )
    assert second["intent_vector"] == first["intent_vector"]
    assert second["intent_vector"]["reasoning"] > 0.5


def test_the_session_header_keeps_a_conversation_together(start):
    gateway = start({"routing": {"holdout_rate": 0}}, rules=None)
    first = gateway.chat("Hello", headers={"x-session-id": "one"})
    second = gateway.chat("Hello again", headers={"x-session-id": "one"})
    assert (used(second), second.headers["x-router-reason"]) == (used(first), "sticky")


@pytest.mark.usefixtures("seeded")
def test_a_model_that_has_left_the_catalogue_stops_neither_the_start_nor_the_learning(tmp_path, provider):
    settings = {
        "secret": SECRET,
        "rule_engine": {"rule_update_interval_sec": 0.05},
        "routing": {"holdout_rate": 0.5},
    }
    models = [*two_models(provider), model("leaving", provider, 0.0001, capabilities=["greeting"])]
    headers = {"x-user-intent": "greeting"}

    def ratings(gateway):
        estimates = gateway.on_loop(lambda it: it.shared.log("default").learned.estimates)
        return {each.model: each.ratings for each in estimates.models}

    with in_thread(tmp_path, models, settings) as gateway:
        answers = [gateway.chat(headers=headers) for _ in range(30)]
        batch = [{"trace_id": each.headers["x-router-trace-id"], "quality_score": 4} for each in answers]
        gateway.http.post("/feedback", json=batch)
        eventually(lambda: sum(ratings(gateway).values()) == 30)
        before = ratings(gateway)
    assert min(before["leaving"], before["large"]) > 0
    with in_thread(tmp_path, models[:2], settings) as gateway:
        updates = gateway.on_loop(lambda it: it.shared.update.count)
        assert {used(gateway.chat(headers=headers)) for _ in range(10)} <= {"small", "large"}
        eventually(lambda: gateway.on_loop(lambda it: it.shared.update.count) > updates)
        assert ratings(gateway)["large"] == before["large"]
