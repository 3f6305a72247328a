"""The rendered chart as local processes on real Kafka, with a real Prometheus watching."""

import math
import random
import re
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest

from tests.support.audits import judging, shown_to_judge
from tests.support.gateway import eventually
from tests.support.helm import render, run
from tests.support.kafka import DEADLINE_SEC, kafka_settings, missing, require_local_broker
from tests.support.pods import Release, production_secrets
from tests.support.prometheus import QUERIES, prometheus
from tests.support.provider import Provider, Script
from turnout.config.load import load_config
from turnout_streams.kafka.offline import with_cluster
from turnout_streams.kafka.topics import Message

QUICK = {"rule_engine": {"rule_update_interval_sec": 1}, "evolution_agent": {"silent_period_sec": 0}}
BATCH = {"name": "batch", "baseline_model": "small", "quality_floor": 0.9, "budget_usd": 100}
TRIAL = {
    "name": "trial",
    "baseline_model": "large",
    "audit": {"enabled": True},
    "shadow_mode": {"enabled": True, "sample_rate": 1},
}
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


def call(gateway, secret_key, path, body=None):
    """With one of the secrets that the pod was given."""
    (secret,) = [secret for secret in gateway.release.secrets.values() if "admin-token" in secret]
    headers = {"authorization": f"Bearer {secret[secret_key]}"} if secret_key else {}
    url = f"http://{gateway.address('http')}{path}"
    return gateway.release.http.request("GET" if body is None else "POST", url, json=body, headers=headers)


def chat(gateway, prompt="What is the capital of France?", key="api-key", **fields):
    body = {"model": "auto", "messages": [{"role": "user", "content": prompt}], **fields}
    return call(gateway, key, "/v1/chat/completions", body)


def test_a_default_install_comes_up_in_any_order_and_passes_its_own_test(tmp_path):
    require_local_broker()
    with Release(render({"config": QUICK}), tmp_path) as release:
        pods = [release.pod(name) for name in ("gateway", "worker", "topics", "simulator", "kafka")]
        release.settle(*pods)
        gateway, worker, *_ = pods
        assert [pod.restarts for pod in pods] == [0] * 5
        assert all(pod.passes(probe) for pod in (gateway, worker) for probe in PROBES)
        assert "The workers published a policy" in release.pod("test").run()
        config = gateway.path("/etc/turnout/config.yaml")
        run(sys.executable, "-m", "turnout_cli", "check", "--config", config, env=gateway.prepare())

        answer = chat(gateway)
        model = answer.headers["x-router-model-used"]
        assert (
            answer.json()["choices"][0]["message"]["content"] == f"This is a simulated answer from {model}."
        )
        assert "simulated answer" in chat(gateway, stream=True).text
        assert chat(gateway, key=None).status_code == 401
        assert call(gateway, "api-key", "/api/v1/rules").status_code in (401, 403)


class Production:
    """values-production.yaml, on the tests' broker and provider."""

    def __init__(self, folder, provider):
        self.folder, self.provider, self.secrets = folder, provider, production_secrets()
        self._kafka = kafka_settings()["kafka"]

    def release(self, name, **routing):
        folder = self.folder / name
        folder.mkdir()
        kafka = {**self._kafka, "replication_factor": 1}
        values = {
            "kafka": {"bootstrapServers": kafka.pop("bootstrap_servers")},
            "config": {
                **QUICK,
                "kafka": kafka,
                "routing": {"holdout_rate": 0.4, **routing},
                "applications": [BATCH, TRIAL],
            },
            "worker": {"replicas": 1},
            "serviceMonitor": {"interval": "1s"},
        }
        plain = "kafka.tls.enabled=false,kafka.tls.ca.secretName=,kafka.sasl.mechanism=,kafka.sasl.username="
        changes = [
            f"--set={plain},kafka.sasl.password.secretName=",
            f"--set=models[0].endpoint={self.provider.url},models[1].endpoint={self.provider.url}",
        ]
        return Release(render(values, *changes, production=True), folder, self.secrets)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("production")
    with Provider() as provider, (site := Production(folder, provider)).release("first") as release:
        site.first, site.worker = release, release.pod("worker")
        site.gateways = [release.pod("gateway", replica) for replica in range(2)]
        release.settle(release.pod("topics"), site.worker, *site.gateways)
        gateway = site.gateways[0]
        site.kafka = load_config(gateway.path("/etc/turnout/config.yaml"), gateway.prepare()).settings.kafka
        with prometheus(
            folder, release, {"gateway": site.gateways, "worker": [site.worker]}
        ) as site.prometheus:
            yield site


def soon(probe):
    return eventually(lambda: probe() or time.sleep(0.25), DEADLINE_SEC)


def send_rated_traffic(site, count, model="auto"):
    draw = random.Random(7)
    for number in range(count):
        gateway = site.gateways[number % 2]
        answer = chat(
            gateway, f"What is the capital of country {number}?", stream=number % 5 == 0, model=model
        )
        rating = {"trace_id": answer.headers["x-router-trace-id"], "quality_score": draw.choice([1, 5, 5, 5])}
        call(gateway, None, "/feedback", rating).raise_for_status()


def test_every_dashboard_query_returns_data(site):
    judge = judging(defaultdict(lambda: 9))
    site.provider.script("small", Script(status=500), Script(text="Another answer."))
    site.provider.script("large", lambda received: judge(received) if shown_to_judge(received) else Script())
    send_rated_traffic(site, 300)
    send_rated_traffic(site, 40, "auto:trial")
    assert {request.headers["authorization"] for request in site.provider.received} == {
        "Bearer small-provider-key",
        "Bearer large-provider-key",
    }
    chat(site.gateways[0], model="no-such-model")
    call(site.gateways[0], None, "/feedback", {"trace_id": "forged", "quality_score": 5})
    with_cluster(site.kafka, lambda cluster: cluster.write([Message("feedback", 0, None, b"not JSON")]))

    empty = dict(QUERIES)

    def all_have_data():
        send_rated_traffic(site, 2)
        send_rated_traffic(site, 2, "auto:trial")
        for panel, expression in list(empty.items()):
            application = "trial" if re.search("shadow|audit|judge_agreement", expression) else "default"
            if any(map(math.isfinite, site.prometheus.values(expression, application))):
                del empty[panel]
        return not empty

    try:
        soon(all_have_data)
    finally:
        print("Without data:", *empty, sep="\n")
    assert [
        site.prometheus.stat("gateway", "Gateways up"),
        site.prometheus.stat("pipeline", "Workers up"),
    ] == [2, 1]
    soon(lambda: site.prometheus.values(QUERIES["pipeline", "timeseries", "Dead letters", "A"]) == [1])

    (group,) = site.prometheus.get("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    for selector in re.findall(r"\w+\{.*?\}", " ".join(rule["query"] for rule in group["rules"])):
        assert site.prometheus.values(selector.replace('status="error"', 'status="ok"')), selector


def test_a_panel_shows_the_chosen_application_alone(site):
    floor = QUERIES[
        "cost-and-quality", "timeseries", "Quality kept, with its 95% interval: $application", "B"
    ]
    assert [site.prometheus.values(floor, name) for name in ("default", "batch")] == [[0.995], [0.9]]
    assert site.prometheus.stat("cost-and-quality", "Saved today by tokens: $application", "batch") == 0


def test_lag_rises_when_the_workers_stop_and_is_counted_once(site):
    def lag():
        return site.prometheus.stat("pipeline", "Lag")

    assert site.worker.terminate() == 0
    send_rated_traffic(site, 50)  # a request, a response and a rating each
    soon(lambda: len(site.prometheus.values("sum by (instance) (router_consumer_lag) >= 150")) == 2)
    assert 150 <= lag() < 200
    soon(lambda: site.prometheus.stat("pipeline", "Workers up") == 0)

    site.first.settle(site.worker)
    soon(lambda: lag() in range(10))


def test_the_critics_cron_job_runs_and_shows_on_the_dashboard(site):
    if not find_spec("torch"):
        missing("torch is not installed")
    site.first.pod("critic").run()
    soon(lambda: site.prometheus.stat("cost-and-quality", "Critic's last run") == 1)


def test_the_daily_report_lands_on_the_claim(site):
    send_rated_traffic(site, 2)
    soon(lambda: site.prometheus.values("router_today_cost_usd > 0"))
    site.first.pod("reports").run()
    assert "$" in (site.first.folder / "turnout-reports" / "daily-cost-breakdown.md").read_text()


def test_a_reload_that_reaches_an_old_pod_does_not_undo_an_upgrade(site):
    def floor(gateway):
        return call(gateway, "admin-token", "/api/v1/evidence?application=default").json()["quality_floor"]

    with site.release("second", quality_floor=0.9) as upgraded:
        old, new = site.gateways[0], upgraded.pod("gateway")
        upgraded.settle(new)
        call(old, "admin-token", "/reload", {}).raise_for_status()
        # The answer to a later command shows that the new pod has read the reload.
        call(new, "admin-token", "/api/v1/policy/mode", {"mode": "learning"}).raise_for_status()
        assert (floor(old), floor(new)) == (0.995, 0.9)


def test_a_stopping_gateway_leaves_the_service_and_finishes_its_stream(site):
    gateway = site.gateways[1]
    site.provider.script("large", Script(first_token_delay_sec=6))
    asked = len(site.provider.received)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(chat, gateway, model="large", stream=True)
        soon(lambda: len(site.provider.received) > asked)
        code = pool.submit(gateway.terminate)
        soon(lambda: not gateway.passes("readinessProbe"))
        assert answer.result().text.endswith("data: [DONE]\n\n")
        assert code.result() == 0
