"""A real Prometheus that scrapes a local release as its ServiceMonitor says, and the dashboards' queries."""

import json
from contextlib import contextmanager

import httpx

from scripts.kafka_broker import free_port
from tests.support.gateway import eventually
from tests.support.helm import CHART
from tests.support.kubernetes import answers, daemon

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in (CHART / "dashboards").glob("*.json")}
QUERIES = {
    (name, panel["type"], panel["title"], target["refId"]): target["expr"]
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
    for target in panel["targets"]
}


class Prometheus:
    def __init__(self, http):
        self.http = http

    def get(self, path, **query):
        answer = self.http.get(f"/api/v1/{path}", params=query)
        assert answer.is_success, answer.text
        return answer.json()["data"]

    def values(self, expression, application="default"):
        """Fills in Grafana's variables: the job as its drop-down would, from the series that it names."""
        expression = expression.replace("$applications", ".*").replace("$application", application)
        jobs = self.get("label/job/values", **{"match[]": "router_policy_version"})
        expression = expression.replace("$job", "".join(jobs)).replace("$__rate_interval", "5m")
        return [float(series["value"][1]) for series in self.get("query", query=expression)["result"]]

    def stat(self, dashboard, title, application="default"):
        """The one number that a stat panel shows, or None."""
        (value,) = self.values(QUERIES[dashboard, "stat", title, "A"], application) or [None]
        return value


def scrape_config(release, pods):
    """What the Prometheus Operator would make of the ServiceMonitor, given each component's pods."""
    monitor = release.manifests.one("ServiceMonitor", "metrics")["spec"]
    (endpoint,) = monitor["endpoints"]
    targets = [
        {
            "targets": [pod.address(port["targetPort"]) for pod in pods[release.behind(service)]],
            "labels": {"__meta_kubernetes_pod_label_app_kubernetes_io_component": release.behind(service)},
        }
        for service in release.manifests.all("Service")
        if monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        for port in service["spec"]["ports"]
        if port["name"] == endpoint["port"]
    ]
    spelling = {"sourceLabels": "source_labels", "targetLabel": "target_label"}
    steps = [
        {spelling.get(key, key): value for key, value in step.items()} for step in endpoint["relabelings"]
    ]
    return {
        "job_name": "serviceMonitor",
        "scrape_interval": endpoint["interval"],
        "static_configs": targets,
        "relabel_configs": steps,
    }


@contextmanager
def prometheus(folder, release, pods):
    config = {
        "global": {"evaluation_interval": "1s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [scrape_config(release, pods)],
    }
    (folder / "prometheus.yaml").write_text(json.dumps(config))
    (folder / "rules.yaml").write_text(json.dumps(release.manifests.one("PrometheusRule", "alerts")["spec"]))
    address, log = f"127.0.0.1:{free_port()}", folder / "prometheus.log"
    flags = [
        f"--config.file={folder / 'prometheus.yaml'}",
        f"--storage.tsdb.path={folder / 'series'}",
        f"--web.listen-address={address}",
    ]
    with (
        daemon(log, "prometheus", *flags) as process,
        httpx.Client(base_url=f"http://{address}", timeout=60, trust_env=False, verify=False) as http,
    ):
        eventually(lambda: process.poll() is not None or answers(http, "/-/ready"))
        assert process.poll() is None, log.read_text()
        yield Prometheus(http)
