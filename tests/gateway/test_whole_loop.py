"""Request, choice, model, feedback, reward and a new policy, through `turnout serve` and the official SDK."""

import itertools
import random
import sqlite3
import threading
from contextlib import closing

import httpx
import pytest

from tests.support.billing import read
from tests.support.gateway import SECRET, as_process, eventually, in_thread, trace_id_of, two_models
from tests.support.provider import Provider, Script
from turnout.config.load import load_config
from turnout.domain.account_rows import Join
from turnout.domain.tally import at, summed
from turnout_streams.transports import current_state

SETTINGS = {
    "secret": SECRET,
    "routing": {"quality_floor": 0.95, "holdout_rate": 0.1},
    "rule_engine": {"rule_update_interval_sec": 0.2},
    "evolution_agent": {"silent_period_sec": 0},
}
SUCCESS = {"easy": {"small": 0.9, "large": 0.9}, "hard": {"small": 0.2, "large": 0.9}}
PROMPT, USER, ANSWER, KEY = "a-private-prompt", "a-private-user", "a-private-answer", "a-private-key"


def chance_of_small(gateway, intent):
    body = {"model": "auto", "messages": [{"role": "user", "content": PROMPT}]}
    decision = gateway.http.post("/api/v1/route", json=body, headers={"x-user-intent": intent}).json()
    return decision["probabilities"].get("small", 0)


def test_feedback_changes_routing_which_outlives_a_kill_and_no_text_is_kept(tmp_path):
    rng, users = random.Random(0), itertools.count()

    def rated_traffic(ratings_before):
        ratings = []
        for intent in [*SUCCESS] * 50:
            answer = gateway.chat(PROMPT, user=f"{USER}{next(users)}", headers={"x-user-intent": intent})
            good = rng.random() < SUCCESS[intent][answer.headers["x-router-model-used"]]
            ratings.append(
                {"trace_id": trace_id_of(answer), "quality_score": 5 if good else 1, "user_id": USER}
            )
        assert gateway.http.post("/feedback", json=ratings).status_code == 202
        eventually(lambda: read(gateway, "evidence")["ratings"] == ratings_before + len(ratings))

    with Provider() as provider:
        for name in ("small", "large"):
            provider.script(name, Script(text=ANSWER))
        models = two_models(provider, capabilities=["hard"], api_key_env="SMALL_KEY")
        with as_process(tmp_path, models, SETTINGS, env={"SMALL_KEY": KEY}) as gateway:
            asking = {"model": "auto", "messages": [{"role": "user", "content": PROMPT}]}
            assert gateway.openai.chat.completions.create(**asking).choices[0].message.content == ANSWER
            stream = gateway.openai.chat.completions.create(**asking, stream=True)
            assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == ANSWER
            assert chance_of_small(gateway, "easy") < 0.15 < 0.6 < chance_of_small(gateway, "hard")
            for count in range(0, 600, 100):
                rated_traffic(count)
            taught = {intent: chance_of_small(gateway, intent) for intent in SUCCESS}
            assert taught["easy"] > 0.6
            assert taught["hard"] < 0.2
            version, metrics = (
                gateway.status()["policy_version"],
                gateway.http.get(gateway.metrics_url).content,
            )
            gateway.kill()
        with as_process(tmp_path, models, SETTINGS, env={"SMALL_KEY": KEY}) as gateway:
            assert gateway.status()["policy_version"] >= version
            assert {each: chance_of_small(gateway, each) for each in SUCCESS} == pytest.approx(
                taught, abs=0.02
            )
    written = [metrics, *(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())]
    assert not any(b"a-private" in content for content in written)


def test_a_kill_at_any_moment_loses_nothing_acknowledged_and_counts_nothing_twice(tmp_path):
    rng, sent, acknowledged, rules = random.Random(0), [], [], []

    def rate_until_killed(gateway):
        try:
            while True:
                sent.append(trace_id := trace_id_of(gateway.chat()))
                for _ in range(2):
                    assert gateway.feedback(trace_id, quality_score=4).status_code == 202
                acknowledged.append(trace_id)
                rule = {"id": trace_id, "condition": {"region": ["nowhere"]}, "action": {"model": "small"}}
                if len(acknowledged) % 5 == 0 and gateway.admin.post("/api/v1/rules", json=rule).is_success:
                    rules.append(trace_id)
        except httpx.TransportError:
            return

    with Provider() as provider:
        for _ in range(3):
            with as_process(tmp_path, two_models(provider), SETTINGS) as gateway:
                clients = [threading.Thread(target=rate_until_killed, args=[gateway]) for _ in range(3)]
                for client in clients:
                    client.start()
                enough = len(acknowledged) + rng.randrange(20, 40)
                eventually(lambda enough=enough: len(acknowledged) > enough)
                gateway.kill()
                for client in clients:
                    client.join()
        with as_process(tmp_path, two_models(provider), SETTINGS) as gateway:
            rewards = {
                trace_id: gateway.admin.get(f"/api/v1/traces/{trace_id}").json().get("reward")
                for trace_id in sent
            }
            assert {rewards[trace_id] for trace_id in acknowledged} == {0.5}
            assert {*rules} <= {rule["id"] for rule in gateway.admin.get("/api/v1/rules").json()}
            assert gateway.terminate() == 0
    log = current_state(load_config(gateway.config_path, {})).log("default")
    accounts = summed(log.day(day).accounts for day in log.days())
    assert rules
    assert at(accounts, Join, "rated").traces == sum(reward is not None for reward in rewards.values())


def test_requests_are_answered_while_the_database_is_locked(tmp_path):
    with Provider() as provider, in_thread(tmp_path, two_models(provider)) as gateway:
        with closing(sqlite3.connect(tmp_path / "data" / "turnout.sqlite3", timeout=60)) as intruder:
            intruder.execute("BEGIN IMMEDIATE")
            answers = [gateway.chat() for _ in range(20)]
            assert {answer.status_code for answer in answers} == {200}
        assert {gateway.trace(answer)["status"] for answer in answers} == {"ok"}
