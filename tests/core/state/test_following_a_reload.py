"""Which config a replica has, given its own files and the last reload."""

import dataclasses

import msgspec
import pytest

from tests.support.core import KEYRING, LARGE, SECRET, SMALL
from tests.support.gateway import write_config
from turnout.config.load import load_config
from turnout.domain.errors import ConfigError
from turnout.state.commands import ChangeRules
from turnout.state.control import Control, fold
from turnout.state.reload import LiveConfig
from turnout.state.shared import SharedState


def write(folder, floor, keys=(), models=(SMALL, LARGE), revision=None):
    settings = {
        "secret": SECRET,
        "config_revision": revision,
        "kafka": {"bootstrap_servers": "127.0.0.1:1", "sasl": {"username": "u", "password": "hush-kafka"}},
        "routing": {"quality_floor": floor},
        "auth": {"api_keys": [{"name": name, "key": key} for name, key in dict(keys).items()]},
    }
    return write_config(folder, list(models), settings)


def replica(path, changed_ms=0, env=None):
    config = load_config(path, env or {})
    files = dataclasses.replace(config.files, changed_ms=changed_ms)
    return LiveConfig(dataclasses.replace(config, files=files), env or {}, KEYRING)


def reloaded_by(live):
    raw = msgspec.json.encode(live.read_files("reload", 1, 1)[0])
    assert b"hush" not in raw
    assert SECRET.encode() not in raw
    shared = SharedState()
    shared.read_control(raw)
    return shared


@pytest.mark.parametrize(("files_newer_by_ms", "floor"), [(-1, 0.9), (1, 0.8)])
def test_the_newer_of_its_files_and_the_reload_wins(tmp_path, files_newer_by_ms, floor):
    shared = reloaded_by(replica(write(tmp_path / "a", 0.9)))
    other = replica(write(tmp_path / "b", 0.8), shared.control.reload.read_ms + files_newer_by_ms)
    other.follow(shared)
    assert other.config.settings.routing.quality_floor == floor
    assert other.config.settings.data_dir == tmp_path / "b" / "data"
    assert other.config.settings.kafka.sasl.password.get_secret_value() == "hush-kafka"


def test_in_a_rollout_a_reload_on_an_old_replica_leaves_the_new_ones_alone(tmp_path):
    old, new = (
        replica(write(tmp_path / "a", 0.9, revision="1")),
        replica(write(tmp_path / "b", 0.8, revision="2")),
    )
    assert not new.follow(reloaded_by(old))
    write(tmp_path / "a", 0.8, revision="2")
    with pytest.raises(ConfigError, match=r"config_revision.*restart"):
        reloaded_by(old)


def test_a_revoked_or_rotated_key_stops_working_on_a_replica_whose_files_still_hold_it(tmp_path):
    old = {"kept": "hush-1", "rotated": "hush-2", "revoked": "hush-3"}
    first, stale, updated = (replica(write(tmp_path / name, 0.9, old)) for name in "abc")
    for name in "ac":
        write(tmp_path / name, 0.9, {"kept": "hush-1", "rotated": "hush-4"})
    shared = reloaded_by(first)

    def working(live):
        live.follow(shared)
        keys = (entry.key.get_secret_value() for entry in live.config.settings.auth.api_keys)
        return [key for key in keys if key.startswith("hush")]

    assert (working(updated), updated.problem) == (["hush-1", "hush-4"], None)
    assert working(stale) == ["hush-1"]
    assert "refusing the API keys rotated" in stale.problem


def test_a_header_does_not_travel_and_each_replica_finds_it_in_its_own_files(tmp_path):
    def with_header(folder, floor, value):
        small = SMALL | {"deployments": [{"headers": {"x-secret": value}}]}
        return write(tmp_path / folder, floor, models=(small, LARGE))

    shared = reloaded_by(replica(with_header("a", 0.9, "hush-header")))
    same, stale = replica(with_header("b", 0.8, "hush-header")), replica(with_header("c", 0.8, "other"))
    assert (same.follow(shared), stale.follow(shared)) == (True, False)
    assert same.config.models["small"].deployments[0].headers == {"x-secret": "hush-header"}
    assert "lack the value of the header x-secret" in stale.problem


def test_a_replica_that_cannot_follow_keeps_its_config_and_says_why(tmp_path):
    priced = SMALL | {"cost_per_1k_input": "${PRICE}"}
    shared = reloaded_by(replica(write(tmp_path / "a", 0.9, models=[priced, LARGE]), env={"PRICE": "0.5"}))
    other = replica(write(tmp_path / "b", 0.8))
    assert not other.follow(shared)
    assert other.config.settings.routing.quality_floor == 0.8
    assert "PRICE is not set" in other.problem


def test_a_replica_that_cannot_follow_still_refuses_the_keys_that_the_reload_dropped(tmp_path):
    old, env = (
        {"kept": "hush-1", "named": "${SAME}", "leaked": "hush-3", "gone": "hush-4"},
        {"SAME": "hush-2"},
    )
    new = {"kept": "hush-1", "named": "${SAME}", "leaked": "${NEW}"}
    shared = reloaded_by(replica(write(tmp_path / "a", 0.9, new), env=env | {"NEW": "hush-5"}))
    other = replica(write(tmp_path / "b", 0.8, old), env=env)
    assert other.follow(shared)
    keys = (entry.key.get_secret_value() for entry in other.config.settings.auth.api_keys)
    assert [key for key in keys if key.startswith("hush")] == ["hush-1", "hush-2"]
    assert "NEW is not set" in other.problem
    assert "refusing the API keys leaked, gone" in other.problem


def test_a_change_that_was_checked_against_older_rules_has_no_effect():
    first, second = (
        ChangeRules(id=name, time_ms=1, rules={name: {"id": name}}, checked_at=0) for name in ("a", "b")
    )
    control = fold(fold(fold(Control(), first), second), first)
    assert (list(control.rules), [change.id for change in control.history]) == (["a"], ["a"])
