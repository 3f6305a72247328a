"""Two gateways on the real broker."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.support.clients import Chat
from tests.support.gateway import eventually, in_thread, two_models, write_config
from tests.support.kafka import deployment
from tests.support.provider import Script

RULES = "/api/v1/rules"


def rule(rule_id, **more):
    return {
        "id": rule_id,
        "condition": {"intent": rule_id},
        "action": {"model": "small"},
        "pinned": True,
        **more,
    }


def floor(gateway):
    return gateway.admin.get("/api/v1/config").json()["routing"]["quality_floor"]


def assert_a_task_spans(one, two, provider):
    """A tool loop with no session id is one episode, and a session is rated where it did not run."""
    for name in ("small", "large"):
        provider.script(name, Script(tool_calls=[("weather", {"city": "Oslo"})]))
    with closing(Chat(one.url, "unused")) as here, closing(Chat(two.url, "unused")) as there:
        here.say("What is the weather?")
        there.history = here.history
        for client in (here, there):
            client.report((id_, "Sunny") for id_, _ in client.answer("auto", tools=True).calls)
    assert one.trace(there.answer_id)["episode"] == two.trace(here.answer_id)["trace_id"]

    answer = one.chat(headers={"x-session-id": "job"})
    result = {"session_id": "job", "event": "downstream_success"}
    eventually(lambda: two.http.post("/feedback", json=result).status_code == 202)
    assert one.trace(answer, until=lambda trace: trace["signals"])["reward"] == 1


def test_a_change_on_one_reaches_the_other_and_both_serve_one_report(provider, tmp_path):
    with (
        deployment(tmp_path, two_models(provider)) as site,
        in_thread(tmp_path / "one", site.models, site.settings) as one,
        in_thread(tmp_path / "two", site.models, site.settings) as two,
    ):
        worker = site.worker()
        one.admin.post(RULES, json=[rule("a"), rule("b")]).raise_for_status()
        eventually(lambda: two.admin.get(f"{RULES}/b").is_success)
        with ThreadPoolExecutor(2) as pool:  # each half of a cycle, at once
            halves = [(one, "a", "b"), (two, "b", "a")]
            answers = pool.map(
                lambda h: h[0].admin.put(f"{RULES}/{h[1]}", json=rule(h[1], parent=h[2])), halves
            )
        assert sorted(answer.status_code for answer in answers) == [200, 400]

        write_config(
            tmp_path / "one", site.models, site.settings | {"routing": {"quality_floor": 0.9}}, [rule("c")]
        )
        one.admin.post("/reload").raise_for_status()
        eventually(lambda: floor(two) == 0.9)
        worker.ready()
        eventually(lambda: '"followed":true' in worker.log)

        for gateway in (one, two, two):
            assert gateway.chat(headers={"x-user-intent": "c"}).headers["x-router-reason"] == "pinned-rule"
        for gateway in (one, two):
            eventually(
                lambda g=gateway: (
                    g.admin.get("/api/v1/reports/routing").json()["savings"]["pinned"]["requests"] == 3
                )
            )
        path = "/reports/daily-cost-breakdown.md"
        report = eventually(lambda: (text := one.admin.get(path).text) == two.admin.get(path).text and text)
        assert "3 requests cost $0.000060" in report
        assert one.metric("router_today_cost_usd") == two.metric("router_today_cost_usd") == 0.00006
        assert site.json("report", "ledger")["total_usd"] == 0.00006

        assert_a_task_spans(one, two, provider)

        worker.kill()
        version = one.admin.get("/api/v1/policy/versions").json()[-1]["version"]
        two.admin.post("/api/v1/policy/rollback", json={"version": version}).raise_for_status()
        eventually(lambda: (one.status()["mode"], one.status()["policy_version"]) == ("frozen", version))
        assert one.admin.get("/api/v1/changes").json() == two.admin.get("/api/v1/changes").json()
