"""With no feedback and no header, audits alone move traffic, on both transports."""

from contextlib import contextmanager

import pytest

from tests.support.audits import judging, shown_to_judge
from tests.support.billing import PRICES, USAGE, assert_ledger_reaches, dollars, read, report
from tests.support.gateway import SECRET, eventually, in_thread, model
from tests.support.kafka import DEADLINE_SEC, deployment
from tests.support.provider import Provider, Script

ANSWERS = {"small": "Five.", "medium": "It is four.", "large": "Four."}
SETTINGS = {
    "secret": SECRET,
    "applications": [{"name": "sums", "baseline_model": "large", "quality_floor": 0.95}],
    "audit": {"enabled": True},
    "rule_engine": {"rule_update_interval_sec": 0.5},
    "evolution_agent": {"silent_period_sec": 0},
}
QUESTION = {"model": "auto:sums", "messages": [{"role": "user", "content": "What is two and two?"}]}


def answering(received):
    if shown_to_judge(received):
        return judging({"Five.": 1, "It is four.": 9, "Four.": 9}, usage=USAGE)(received)
    return Script(text=ANSWERS[received.model], usage=USAGE)


@contextmanager
def on_kafka(folder, models, settings):
    with deployment(folder, models, settings) as site:
        worker = site.worker()
        with in_thread(folder / "gateway", models, site.settings) as gateway:
            worker.ready()
            yield gateway


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("seeded")
@pytest.mark.parametrize("running", [in_thread, on_kafka], ids=["sqlite", "kafka"])
def test_traffic_moves_to_a_model_that_is_as_good_and_not_to_a_bad_one(tmp_path, running):
    with Provider(PRICES) as provider:
        for name in ANSWERS:
            provider.script(name, answering)
        models = [model(name, provider, PRICES[name].input / 1000) for name in ANSWERS]
        with running(tmp_path, models, SETTINGS) as gateway:

            def chances_once_moved():
                for _ in range(25):
                    gateway.chat(**QUESTION).raise_for_status()
                chances = gateway.http.post("/api/v1/route", json=QUESTION).json()["probabilities"]
                return chances.get("medium", 0) > 0.8 and gateway.status()["quality"] and chances

            assert eventually(chances_once_moved, DEADLINE_SEC).get("small", 0) < 0.05
            eventually(lambda: report(gateway, "ledger")["total_usd"] == dollars(provider.bill()))
            assert_ledger_reaches(gateway, provider.bill())

            status, (_, summary) = gateway.status(), read(gateway, "applications")
            assert (status["quality_basis"], summary["quality_basis"]) == ("judge", "judge")
            assert summary["audits"]["verdicts"] == sum(b"answer_a" in call.raw for call in provider.received)
            assert ", judged" in gateway.admin.get("/reports/daily-cost-breakdown.md").text
            assert gateway.metric("router_quality_judged", application="sums") == 1
