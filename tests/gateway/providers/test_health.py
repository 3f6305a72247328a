import msgspec

from tests.support.gateway import eventually
from tests.support.provider import Script
from tests.support.sink import sink
from turnout.policy.records import PolicyRecord
from turnout.policy.snapshot import Notice, Snapshot


def notified(hook):
    return [msgspec.json.decode(body) for body in hook.bodies]


def test_a_failing_model_goes_last_is_reported_and_is_brought_back_by_probes(start, provider):
    with sink() as hook:
        gateway = start({"observability": {"webhook_url": hook.url}, "health": {"probe_interval_sec": 0.05}})
        provider.script("small", Script(status=500))
        assert [gateway.chat().headers["x-router-reason"] for _ in range(10)] == ["fallback"] * 10
        assert [each["model"] for each in gateway.trace(gateway.chat())["attempts"]] == ["large"]
        assert gateway.metric("router_model_confidence", model="small") == 0.1
        assert gateway.chat(model="small").status_code == 500  # it is still tried when it is named
        eventually(lambda: gateway.metric("router_upstream_calls_total", purpose="probe", result="http_500"))
        assert not gateway.status()["models"]["small"]["healthy"]

        provider.script("small", Script())
        eventually(lambda: len(hook.bodies) == 2)
    assert [(each["event"], each["model"]) for each in notified(hook)] == [
        ("model_unhealthy", "small"),
        ("model_healthy", "small"),
    ]
    assert gateway.chat().headers["x-router-model-used"] == "small"
    assert gateway.metric("router_cost_usd_total", purpose="probe") == 2 * 0.00002


def test_each_retreat_is_posted_once_and_again_if_the_webhook_failed(start):
    def publish(version, *ids):
        notices = tuple(
            Notice(id=id, time_ms=1, kind="model_worse", model="small", message="Worse.") for id in ids
        )
        record = msgspec.json.encode(Snapshot(version=version, notices=notices))
        gateway.on_loop(lambda it: it.shared.read_policy(f"version/{version}", record))

    with sink(statuses=[500]) as hook:
        gateway = start({"observability": {"webhook_url": hook.url}})
        publish(100, "first")
        eventually(lambda: gateway.metric("router_notifications_total", result="sent") == 1)
        publish(101, "first", "second")
        eventually(lambda: gateway.metric("router_notifications_total", result="sent") >= 2)
    assert [each["id"] for each in notified(hook)] == ["first", "first", "second"]


def test_the_same_retreat_in_two_applications_is_shown_and_posted_for_each(start):
    notice = Notice(id="worse", time_ms=1, kind="model_worse", model="small", message="Worse.")
    applications = [{"name": "support", "baseline_model": "large"}]
    with sink() as hook:
        gateway = start({"observability": {"webhook_url": hook.url}, "applications": applications})
        for name in ("default", "support"):
            record = PolicyRecord.of(
                "version", name, 100, Snapshot(application=name, version=100, notices=(notice,))
            )
            gateway.on_loop(lambda it, record=record: it.shared.read_policy(*record))
        eventually(lambda: len(hook.bodies) == 2)
    assert {(each["application"], each["text"]) for each in notified(hook)} == {
        ("default", "default: Worse."),
        ("support", "support: Worse."),
    }
    assert len({each["id"] for each in notified(hook)}) == 2
    assert [each["application"] for each in gateway.status()["notices"]] == ["default", "support"]
