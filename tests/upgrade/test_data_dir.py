"""A `data_dir` that the first release wrote, opened and backed up by the working tree."""

import json
import shutil
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from tests.support.billing import (
    DAYS,
    assert_ledger_reaches,
    await_updates,
    billing_provider,
    change,
    choice_of,
    read,
    report,
)
from tests.support.gateway import DEADLINE_SEC, eventually, model, two_models, write_config
from tests.support.release import first_release, working_tree
from tests.support.upgrade import (
    FILE_RULES,
    FIRST_SETTINGS,
    NIGHT,
    PROMPTS,
    RELOADED,
    SHOP,
    OpensWhole,
    assert_is_the_early_policy,
    assert_whole,
    chances_of_small,
    cut_to,
    observe,
    route,
    rule,
    steady_traffic,
    write_past,
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The folder of a gateway that was stopped cleanly. Tests work on copies."""
    folder = tmp_path_factory.mktemp("original")
    (folder / "data").mkdir()
    (folder / "data" / "secret").write_text("0123456789abcdef" * 4)  # it seeds the draws
    with billing_provider() as provider:
        models = two_models(provider)
        with first_release().gateway(write_config(folder, models, FIRST_SETTINGS, FILE_RULES)) as gateway:
            past = write_past(gateway, provider, models)
            assert gateway.terminate() == 0
        yield SimpleNamespace(data_dir=folder / "data", past=past, bill_usd=provider.bill())


@contextmanager
def copy_of(original, folder):
    """Each copy has a provider of its own, whose bill goes on from the original's."""
    shutil.copytree(original.data_dir, folder / "data")
    with billing_provider() as provider:
        yield SimpleNamespace(
            config=config_in(folder, two_models(provider)),
            provider=provider,
            bill=lambda: original.bill_usd + provider.bill(),
            past=original.past,
        )


def config_in(folder, models):
    return write_config(folder, models, FIRST_SETTINGS | RELOADED, FILE_RULES)


@pytest.fixture
def site(original, tmp_path):
    with copy_of(original, tmp_path) as site:
        yield site


@pytest.fixture(scope="class")
def upgraded(original, tmp_path_factory):
    with (
        copy_of(original, tmp_path_factory.mktemp("upgraded")) as site,
        working_tree().gateway(site.config) as gateway,
    ):
        await_updates(gateway)
        yield SimpleNamespace(**vars(site), gateway=gateway, after=observe(gateway, site.past))


def without_advice(ledger):
    """Advice is not stored: each release words its own, for its own settings."""
    wastes = [{name: waste[name] for name in waste.keys() - {"advice"}} for waste in ledger["largest_waste"]]
    return ledger | {"largest_waste": wastes}


class TestAfterACleanStop(OpensWhole):
    def test_the_whole_ledger_is_the_same(self, upgraded):
        before, after = without_advice(upgraded.past.seen.ledger), upgraded.after.ledger
        assert cut_to(before, after) == before
        assert after["gaps"] == {}


def test_the_ledger_can_be_printed_before_any_new_gateway_has_started(site):
    days = ("--from", DAYS["from"], "--to", DAYS["to"])
    printed = json.loads(working_tree().output(site.config, "report", "ledger", *days, "--json"))
    before = without_advice(site.past.seen.ledger)
    assert cut_to(before, printed) == before


def test_a_policy_that_was_rolled_back_stays_frozen_until_learning_is_resumed(site):
    past = site.past
    with first_release().gateway(site.config) as old:
        change(old, "policy/rollback", version=past.early_version)
        await_updates(old)
        assert old.terminate() == 0
    with working_tree().gateway(site.config) as new:
        await_updates(new)
        status = new.status()
        assert (status["mode"], status["policy_version"]) == ("frozen", past.early_version)
        assert_is_the_early_policy(chances_of_small(new), past)
        change(new, "policy/mode", mode="learning")
        assert_whole(new, past)
        assert new.status()["policy_version"] > past.seen.version


def test_the_kill_switch_stays_on_and_what_was_learned_waits_behind_it(site):
    with first_release().gateway(site.config) as old:
        change(old, "policy/mode", mode="baseline")
        assert old.terminate() == 0
    with working_tree().gateway(site.config) as new:
        decision = route(new, PROMPTS["easy"], headers={"x-user-intent": "easy"})
        assert (new.status()["mode"], decision["model"], decision["reason"]) == (
            "baseline",
            "large",
            "baseline",
        )
        change(new, "policy/mode", mode="learning")
        assert_whole(new, site.past)


def test_nothing_is_lost_that_the_first_release_acknowledged_before_it_was_killed(site):
    with first_release().gateway(site.config) as old:
        answer = old.chat(key=NIGHT, model="large")
        old.trace(answer)
        change(old, "rules", **rule("last-minute", "invoice", "small", pinned=True))
        old.feedback(answer, quality_score=4).raise_for_status()
        old.kill()
    with working_tree().gateway(site.config) as new:
        assert new.trace(answer)["reward"] == 0.5
        assert route(new, "Send the invoice.")["rule_id"] == "last-minute"
        new.admin.delete("/api/v1/rules/last-minute").raise_for_status()
        assert_whole(new, site.past)
        assert_ledger_reaches(new, site.bill())


def await_writes(process, data_dir, count):
    """Returns once the stored files have been seen to change `count` times."""

    def files():
        found = {}
        for path in data_dir.iterdir():
            with suppress(FileNotFoundError):
                if not path.name.endswith("lock") and (stat := path.stat()).st_size:
                    found[path] = stat.st_size, stat.st_mtime_ns
        return found

    known, give_up_at = files(), time.monotonic() + DEADLINE_SEC
    while count:
        assert process.poll() is None, "the gateway ended"
        assert time.monotonic() < give_up_at, "the gateway wrote nothing"
        time.sleep(0.0005)  # `eventually` would sleep through a whole migration
        if (found := files()) != known:
            known, count = found, count - 1


def test_a_first_start_that_is_killed_again_and_again_loses_nothing(site):
    for writes in (1, 3, 8):
        with working_tree().started(site.config, "serve", "--port", "0") as (process, _):
            await_writes(process, site.config.parent / "data", writes)
            process.kill()
    with working_tree().gateway(site.config) as gateway:
        assert_whole(gateway, site.past)
        assert_ledger_reaches(gateway, site.bill())


def test_an_unnamed_baseline_stays_when_the_upgrade_adds_a_dearer_model(site):
    config_in(site.config.parent, [*two_models(site.provider), model("huge", site.provider, 0.05)])
    with working_tree().gateway(site.config) as gateway:
        await_updates(gateway)
        assert [read(gateway, path)["baseline"] for path in ("config", "evidence")] == ["large", "large"]
        assert chances_of_small(gateway)["easy"] > 0.6
        change(gateway, "policy/mode", mode="baseline")
        assert choice_of(gateway.chat(key=SHOP)) == ("large", "baseline")


def test_the_first_release_refuses_an_upgraded_folder_and_says_to_upgrade(site):
    with working_tree().gateway(site.config) as gateway:
        assert gateway.terminate() == 0
    with first_release().started(site.config, "serve", "--port", "0") as (process, log_path):
        eventually(lambda: process.poll() is not None or "is ready" in log_path.read_text())
        assert process.poll() == 1
    assert "upgrade Turnout" in log_path.read_text()
    assert "Traceback" not in log_path.read_text()


@pytest.mark.parametrize(
    ("release", "out_exists"), [(first_release, False), (working_tree, True)], ids=["first release", "new"]
)
def test_a_gateway_starts_from_a_backup_that_was_taken_under_traffic(site, tmp_path, release, out_exists):
    restored = config_in(tmp_path / "restored", two_models(site.provider))
    if out_exists:
        (restored.parent / "data").mkdir()
    with release().gateway(site.config) as gateway:
        recent = gateway.chat(key=NIGHT, model="large")
        assert_ledger_reaches(gateway, least_usd := site.bill())
        with steady_traffic(gateway) as statuses:
            working_tree().output(site.config, "backup", restored.parent / "data")
        assert {*statuses} == {200}
        assert_ledger_reaches(gateway, site.bill())
    with working_tree().gateway(restored) as gateway:
        assert_whole(gateway, site.past)
        assert round(least_usd, 9) <= report(gateway, "ledger")["total_usd"] <= round(site.bill(), 9)
        for trace in (site.past.unrated, recent):
            gateway.feedback(trace, quality_score=4).raise_for_status()
            gateway.trace(trace, until=lambda found: found["reward"] == 0.5)


def test_a_backup_refuses_a_folder_that_holds_something(site, tmp_path):
    out = tmp_path / "taken"
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    done = working_tree().run(site.config, "backup", out)
    assert done.returncode != 0
    assert str(out) in done.stderr
    assert "Traceback" not in done.stderr
    assert {path.name: path.read_text() for path in out.iterdir()} == {"notes.txt": "mine"}
