import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import eventually, in_thread, two_models
from turnout_gateway.telemetry.metrics import DEPLOYMENT_WIDE, Metrics
from turnout_streams.kafka.metrics import REGISTRY

PAGE = (Path(__file__).parents[3] / "docs/metrics.md").read_text()
SETTINGS = {"rule_engine": {"rule_update_interval_sec": 0.05}, "routing": {"holdout_rate": 0}}


def catalogue():
    """Each metric's type, labels and scope, by the name that a query uses."""
    return {
        metric._name + ("_total" if metric._type == "counter" else ""): (
            metric._type,
            [*metric._labelnames],
            "deployment" if DEPLOYMENT_WIDE in metric._documentation else "replica",
        )
        for metric in vars(Metrics()).values()
        if hasattr(metric, "_labelnames")
    }


def series(gateway):
    families = text_string_to_metric_families(gateway.http.get(gateway.metrics_url).text)
    return {(sample.name, *sample.labels.values()) for family in families for sample in family.samples}


def test_the_page_lists_exactly_the_catalogue():
    rows = re.findall(r"^\| `(router_\w+)` \| (\w+) \|([^|]*)\| (replica|deployment) \|", PAGE, re.MULTILINE)
    listed = {name: (kind, re.findall(r"\w+", labels), scope) for name, kind, labels, scope in rows}
    assert listed == catalogue()


def test_the_page_lists_the_workers_metrics():
    exported = {family.name for family in REGISTRY.collect() if family.name.startswith("router_worker_")}
    assert {name.removesuffix("_total") for name in re.findall(r"router_worker_\w+", PAGE)} == exported


def test_the_contracts_metrics_are_there_and_the_deployments_are_gauges():
    metrics = catalogue()
    assert len(metrics) >= 27
    assert all(name.startswith("router_") for name in metrics)
    assert metrics["router_route_count_total"] == ("counter", ["model"], "replica")
    assert metrics["router_consumer_lag"] == ("gauge", ["group", "topic", "partition"], "deployment")
    assert metrics["router_cost_saving_ratio"] == ("gauge", ["application"], "deployment")
    assert metrics["router_evolution_step_count"] == ("gauge", [], "deployment")
    assert {"router_route_success_rate_by_model", "router_feedback_received_total"} <= metrics.keys()


def test_an_estimate_is_absent_without_enough_evidence_and_no_caller_adds_a_series(provider, tmp_path):
    def misbehave(number):
        headers = dict.fromkeys(("x-user-intent", "x-user-id", "x-region"), f"caller-{number}")
        gateway.feedback(gateway.chat(headers=headers), event=f"caller-{number}")
        gateway.chat(model=f"caller-{number}")
        gateway.http.get(f"/caller-{number}")

    with in_thread(
        tmp_path, two_models(provider), SETTINGS, [{"id": "all", "action": {"model": "small"}}]
    ) as gateway:
        assert not any(name == "router_quality_kept_ratio" for name, *_ in series(gateway))
        for number in range(20):
            misbehave(number)
        eventually(
            lambda: (
                gateway.metric("router_today_traces")
                == 20
                == gateway.metric("router_today_traces", result="unrated")
            )
        )
        assert not any(name == "router_cost_saving_ratio" for name, *_ in series(gateway))
        assert gateway.status()["saving"] is None
        assert not any("caller" in label for labels in series(gateway) for label in labels)
