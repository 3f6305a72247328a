import asyncio
import json
import random
import signal
import subprocess
import sys
import time
from unittest import mock

import pytest

from tests.support.core import LARGE, SECRET, SMALL, config_of
from tests.support.gateway import as_process, eventually, in_thread, model, write_config
from tests.support.kafka import deployment, messages_of
from tests.support.provider import Provider
from tests.support.topics import LEARNING, prompt_on, rated_events, small_fails_on_disputes, store
from turnout.config.load import load_config
from turnout.domain.times import HOUR_MS
from turnout.policy.findings import Findings
from turnout.state.control import Control, fold
from turnout.state.critic_runs import Verdict, critic_status
from turnout_critic import schedule
from turnout_critic.schedule import Schedule, now_ms, record_of
from turnout_streams.embedded import engine
from turnout_streams.embedded.critic_files import write_record
from turnout_streams.kafka.offline import stored_state

MODELS = [{**each, "endpoint": "http://127.0.0.1:9/v1"} for each in (SMALL, LARGE)]
SETTINGS = {
    "secret": SECRET,
    **LEARNING,
    "rule_engine": {"rule_update_interval_sec": 0.2},
}
ADOPTED = Verdict(time_ms=1, result="adopted", note="it won", findings=Findings(id="earlier", time_ms=1))


def served_by(provider):
    return [each | {"endpoint": model("any", provider)["endpoint"]} for each in MODELS]


def start_critic(config_path):
    command = [sys.executable, "-m", "turnout_cli", "critic", "--config", str(config_path), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def recorded(folder):
    return engine.stored_state(folder / "data").control


def share_of_small(gateway, topic):
    rng = random.Random(0)
    bodies = [{"messages": [{"role": "user", "content": prompt_on(topic, rng)}]} for _ in range(10)]
    routes = [
        gateway.http.post("/api/v1/route", json=body, headers={"x-user-intent": "support"}) for body in bodies
    ]
    return sum(route.json()["probabilities"].get("small", 0) for route in routes) / len(routes)


def tells_the_topics_apart(gateway):
    """A part with no rating of its own moves by half at most."""
    return share_of_small(gateway, "dispute") < 0.01 and share_of_small(gateway, "order") > 0.3


def test_a_run_reaches_a_running_gateway_and_a_broken_one_changes_only_its_record(tmp_path, needs_torch):
    path = write_config(tmp_path, MODELS, SETTINGS)
    config = load_config(path, {})
    store(config, rated_events(config, small_fails_on_disputes, 1200, now_ms() - 1200), now_ms())
    with Provider() as provider, in_thread(tmp_path, served_by(provider), SETTINGS) as gateway:
        assert not gateway.status()["critic"]["in_effect"]
        assert json.loads(start_critic(path).communicate()[0])["result"] == "adopted"
        eventually(lambda: gateway.status()["critic"]["in_effect"])
        rng = random.Random(1)
        for topic in ["order", "dispute"] * 20:  # the plan has a part for each once it has seen them
            gateway.chat(prompt_on(topic, rng), headers={"x-user-intent": "support"}).raise_for_status()
        eventually(lambda: tells_the_topics_apart(gateway))
    verdict = recorded(tmp_path).of("default").verdict

    for stop in (signal.SIGKILL, signal.SIGTERM):
        last, process = recorded(tmp_path).critic, start_critic(path)
        eventually(lambda last=last: recorded(tmp_path).critic != last)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode != 0
        assert recorded(tmp_path).of("default").verdict == verdict
    with in_thread(tmp_path, MODELS, SETTINGS) as gateway:
        eventually(lambda: gateway.status()["critic"]["state"] == "failed")
        assert gateway.status()["critic"]["note"] == "the run was interrupted"
        assert gateway.metric("router_critic_failed") == 1
        assert tells_the_topics_apart(gateway)


def test_a_gateway_that_starts_makes_the_overdue_run_and_keeps_the_stored_findings(tmp_path, needs_torch):
    (tmp_path / "data").mkdir()
    write_record(tmp_path / "data", record_of("done", now_ms() - 5 * HOUR_MS))
    write_record(tmp_path / "data", ADOPTED)
    with as_process(tmp_path, MODELS) as gateway:
        eventually(lambda: gateway.status()["critic"]["result"] == "too_few_ratings")
        assert gateway.status()["critic"]["in_effect"]
        assert gateway.terminate() == 0


def test_a_worker_starts_runs_and_learns_from_their_findings(tmp_path, needs_torch):
    settings = {"evolution_agent": {"silent_period_sec": 0, "training_interval_sec": 2}}
    with deployment(tmp_path, settings=settings) as site:
        site.write(messages_of(rated_events(site.config, small_fails_on_disputes, 1200, now_ms() - 1200), 2))
        worker = site.worker().ready()
        eventually(lambda: time.sleep(0.5) or stored_state(site.kafka).snapshot("default").findings, 180)
        assert worker.terminate() == 0


class Scheduler:
    """A `Schedule` whose runs are small programs, and whose records go straight to its control log."""

    def __init__(self, program, known=None, interval_sec=0.01, torch=True, **critic):
        self.settings = config_of(
            evolution_agent={"training_interval_sec": interval_sec}, critic=critic
        ).settings
        self.control, self.records = Control(critic=known), []
        command = [sys.executable, "-S", "-c", program]
        with mock.patch.object(schedule, "find_spec", return_value=object() if torch else None):
            self.schedule = Schedule(command, lambda: self.settings, lambda: self.control, self.store)

    def store(self, run):
        self.control = fold(self.control, run)
        self.records.append(run)

    def until(self, records):
        async def run():
            task = asyncio.create_task(self.schedule.run())
            await asyncio.to_thread(eventually, lambda: len(self.records) >= records)
            task.cancel()

        asyncio.run(run())
        return critic_status(self.control.critic, self.control.of("default").verdict, self.settings, now_ms())


def test_a_run_that_is_due_by_the_stored_time_starts_at_once_and_its_crash_is_recorded():
    scheduler = Scheduler("raise SystemExit(9)", record_of("done", now_ms() - 3_601_000), 3600)
    scheduler.control = fold(scheduler.control, ADOPTED)
    status = scheduler.until(records=1)
    assert (status["state"], status["in_effect"]) == ("failed", True)
    assert "ended with code 9" in status["note"]
    assert scheduler.control.of("default").verdict == ADOPTED


def test_runs_never_overlap_and_one_that_hangs_is_ended(tmp_path):
    program = f"""
import fcntl, time
lock = open({str(tmp_path / "lock")!r}, "w")
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
time.sleep(600)"""
    scheduler = Scheduler(program, timeout_sec=0.5)
    scheduler.until(records=3)
    assert [run.state for run in scheduler.records[:3]] == ["waiting", "failed", "failed"]
    assert all("longer than critic.timeout_sec" in run.problem for run in scheduler.records[1:3])


def test_no_run_starts_while_another_process_has_one_under_way():
    elsewhere = record_of("running", now_ms())
    scheduler = Scheduler("raise SystemExit(9)", elsewhere, timeout_sec=1)
    scheduler.until(records=1)
    assert scheduler.records[0].started_ms > elsewhere.started_ms + 1000


def test_without_torch_the_status_says_that_the_critic_is_off():
    status = Scheduler("raise SystemExit(9)", torch=False).until(records=1)
    assert (status["state"], status["next_run"]) == ("off", None)
    assert "torch is not installed" in status["note"]


@pytest.mark.parametrize("state", ["running", "failed"])
def test_a_run_that_gives_no_verdict_keeps_the_findings(state):
    control = fold(fold(Control(), ADOPTED), record_of(state, 2))
    assert (control.critic.state, control.of("default").findings, control.history) == (
        state,
        ADOPTED.findings,
        (),
    )
