import json
import subprocess
import sys

import pytest

from tests.support.core import LARGE, SECRET, SMALL, START_MS, application, config_of
from tests.support.event_log import Undisturbed
from tests.support.gateway import write_config
from tests.support.kafka import deployment
from tests.support.topics import rated_events, store
from turnout.config.load import load_config
from turnout.policy.findings import Findings
from turnout.state.critic_runs import Verdict
from turnout.state.shared import SharedState
from turnout_critic.schedule import now_ms, record_of
from turnout_streams.embedded import critic_files
from turnout_streams.embedded.engine import stored_state
from turnout_streams.kafka import offline
from turnout_streams.kafka.topics import message_for

SETTINGS = {"secret": SECRET, "applications": [application("quiet")]}
VERSION_1 = b"""{"type": "critic_run", "schema_version": 1, "id": "a", "time_ms": 9, "state": "done",
"started_ms": 5,
"verdict": {"time_ms": 5, "result": "adopted", "note": "it won",
"findings": {"type": "findings", "schema_version": 1, "id": "f", "time_ms": 5,
"by_intent": {"faq": {"small": 0.1}}}}}"""


def quiet_then_busy(config, start_ms):
    quiet = rated_events(config, lambda *_: 0.5, 10, start_ms, application="quiet")
    return quiet + rated_events(config, lambda *_: 0.5, 60, start_ms + 10, seed=1)


def assert_each_has_its_own(retained, start_ms):
    for name, times in (("quiet", range(10)), ("default", range(50, 70))):
        found = [(each.request.application, each.time_ms - start_ms) for each in retained(name, 20)]
        assert found == [(name, time_ms) for time_ms in times]


def test_a_busy_application_crowds_out_no_others_ratings(tmp_path):
    config = config_of(data_dir=str(tmp_path), **SETTINGS)
    store(config, quiet_then_busy(config, START_MS), START_MS + 100)
    assert_each_has_its_own(lambda *asked: critic_files.retained_outcomes(tmp_path, *asked), START_MS)


def test_nor_does_it_on_kafka(tmp_path, monkeypatch):
    monkeypatch.setattr(offline, "RECORDS_A_STRETCH", 7)
    with deployment(tmp_path, settings=SETTINGS) as site:
        rated = Undisturbed().take(quiet_then_busy(site.config, start_ms := now_ms() - 1000)).rated
        site.write([message_for(outcome, 2) for outcome in rated.values()])
        assert_each_has_its_own(lambda *asked: offline.retained_outcomes(site.kafka, *asked), start_ms)


@pytest.mark.parametrize(
    ("options", "ratings"), [([], {"default": 60, "quiet": 10}), (["--application", "quiet"], {"quiet": 10})]
)
def test_a_run_gives_each_application_that_it_covers_a_verdict(tmp_path, needs_torch, options, ratings):
    config = load_config(path := write_config(tmp_path, [SMALL, LARGE], SETTINGS), {})
    store(config, quiet_then_busy(config, now_ms() - 1000), now_ms())
    command = [sys.executable, "-m", "turnout_cli", "critic", "--config", str(path), "--json", *options]
    shown = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["applications"]
    assert {name: status["ratings"] for name, status in shown.items()} == ratings
    steerings = stored_state(config.settings.data_dir).control.steerings
    assert {name: each.verdict.ratings for name, each in steerings.items()} == ratings


def test_a_control_record_of_version_1_gives_its_findings_to_default():
    shared = SharedState()
    shared.read_control(VERSION_1)
    assert shared.control.of("default").findings.by_intent == {"faq": {"small": 0.1}}
    assert (shared.control.of("quiet").findings, shared.control.critic.state) == (None, "done")


def test_a_file_of_version_1_gives_its_findings_until_a_later_verdict(tmp_path):
    (tmp_path / "critic.json").write_bytes(VERSION_1)
    critic_files.write_record(tmp_path, record_of("failed", 20))
    control = stored_state(tmp_path).control
    assert (control.of("default").findings.id, control.critic.state) == ("f", "failed")
    later = Verdict(time_ms=30, result="adopted", note="", findings=Findings(id="later", time_ms=30))
    critic_files.write_record(tmp_path, later)
    assert stored_state(tmp_path).control.of("default").findings.id == "later"
