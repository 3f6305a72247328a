"""A model with two deployments, each a server of its own."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier

import pytest

from tests.support.agent_loop import going_on, opening
from tests.support.audits import audits, judging
from tests.support.gateway import SECRET, eventually, in_thread, model, trace_id_of, write_config
from tests.support.provider import Provider, Script
from tests.support.provider_rules import House
from tests.support.sink import sink
from turnout.feedback.episode import step_of
from turnout_gateway.audit import auditor

EASY = [{"id": "easy", "pinned": True, "action": {"model": "small", "fallback_chain": ["large"]}}]
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
ENDS = {"chat": "data: [DONE]", "responses": "event: response.completed", "messages": "event: message_stop"}
CALLING = Script(reasoning="Hm.", tool_calls=[("weather", {"city": "Oslo"})])


def twins(east, west, /, api="chat", **own):
    """Each has its own upstream name, and a strict one takes only the reasoning that it signed itself."""
    listed = [
        {"name": name, "endpoint": at.endpoint(api), "upstream_model": name, **own.get(name, {})}
        for name, at in {"east": east, "west": west}.items()
    ]
    small = model("small", east, endpoint=None, deployments=listed, supports=["tools", "reasoning"])
    return [small, model("large", west, 0.01)]


def outcome(gateway, answer, until=lambda found: found.response):
    def ended():
        found = gateway.on_loop(lambda inside: inside.transport.trace(trace_id_of(answer)))
        return found and until(found) and found

    return eventually(ended)


def tried(gateway, answer):
    return [each.deployment for each in outcome(gateway, answer).response.attempts]


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_with_one_of_two_killed_under_load_no_agent_fails_and_the_evidence_is_whole(tmp_path, api):
    agents, steps, answers = 12, 5, []
    settings = {"secret": SECRET, "feedback": {"max_ratings_per_user_hour": 100}}
    with Provider(strict={"west": House()}) as west, ExitStack() as alive:
        east = alive.enter_context(Provider(strict={"east": House()}))
        west.script("west", CALLING)
        east.script("east", CALLING)
        halfway = Barrier(agents + 1, lambda: east.script("east", Script(fault="stall")))

        def agent(number):
            client = list(PATHS)[number % 3]
            body = opening(client) | {"model": "auto"}
            history, headers = body.get("input") or body["messages"], {"x-session-id": f"agent-{number}"}
            for step in range(steps):
                if step == 2:
                    halfway.wait(30)
                    streamed = gateway.http.post(PATHS[client], json=body | {"stream": True}, headers=headers)
                    assert ENDS[client] in streamed.text
                    answers.append(streamed)
                answer = gateway.http.post(PATHS[client], json=body, headers=headers).raise_for_status()
                answers.append(answer)
                history += json.loads(
                    json.dumps(going_on(client, answer.json())).replace("Rain", f"{step} mm")
                )

        with in_thread(tmp_path, twins(east, west, api), settings, EASY) as gateway:
            with ThreadPoolExecutor(agents) as pool:
                running = [pool.submit(agent, number) for number in range(agents)]
                halfway.wait(30)
                eventually(lambda: any(call.body.get("stream") for call in east.received))
                alive.close()  # with calls open
                for each in running:
                    each.result()
            for answer in answers:
                gateway.feedback(answer, quality_score=5).raise_for_status()
            rated = [
                outcome(gateway, answer, lambda found: found.response and found.signals) for answer in answers
            ]

    moved = [each for each in rated if len(each.response.attempts) == 2]
    assert {each.request.reason for each in moved} == {"bound"}
    assert {(step.model, step.rating is not None) for step in map(step_of, rated)} == {("small", True)}
    assert (len(rated), east.rejections, west.rejections, west.calls_to("large")) == (
        agents * (steps + 1),
        [],
        [],
        [],
    )


@pytest.fixture(scope="module")
def pair():
    with Provider() as east, Provider() as west:
        yield east, west


@pytest.fixture
def east(pair):
    pair[0].reset()
    return pair[0]


@pytest.fixture
def west(pair):
    pair[1].reset()
    return pair[1]


def test_a_conversation_stays_on_one_deployment_on_every_replica(tmp_path, east, west):
    one, other = (in_thread(tmp_path / name, twins(east, west), {"secret": SECRET}, EASY) for name in "ab")
    with one as first, other as second:
        homes = []
        for number in range(12):
            said = [{"role": "user", "content": f"Question {number}"}]
            headers = {"x-user-id": "ann"} if number % 2 else {}
            answer = first.chat(messages=said, headers=headers).json()["choices"][0]["message"]
            said += [answer, {"role": "user", "content": "And then?"}]
            assert second.chat(messages=said, headers=headers).json()["choices"][0]["message"] == answer
            homes.append(answer["content"])
    assert set(homes) == {"Answer from east.", "Answer from west."}


def test_stored_state_goes_only_to_the_deployment_that_holds_it(start, east, west):
    gateway = start(models=twins(east, west, "responses", west={"weight": 0}))

    def respond(**fields):
        return gateway.http.post("/v1/responses", json={"model": "auto", "input": "Hi", **fields})

    at_east = respond().json()["id"]
    east.script("east", Script(status=503))
    assert (respond(previous_response_id=at_east).status_code, west.received) == (503, [])
    at_west = respond().json()["id"]
    east.script("east", Script())
    assert tried(gateway, respond(previous_response_id=at_west)) == ["west"]
    assert west.received[-1].body["previous_response_id"] == "resp_1"


def test_each_deployment_has_its_own_headers_time_outs_prices_and_health(start, east, west, tmp_path):
    own = {
        "east": {"headers": {"x-team": "${TEAM}"}, "timeouts": {"answer_sec": 0.05}},
        "west": {"weight": 0, "cost_per_1k_input": 1, "cost_per_1k_output": 2},
    }
    models = twins(east, west, **own)
    with sink() as hook:
        settings = {"observability": {"webhook_url": hook.url}}
        gateway = start(settings, models=models, env={"TEAM": "hush-team"})
        east.script("east", Script(fault="stall"), Script(status=402))
        answer = gateway.chat(model="small")
        attempts = gateway.trace(answer)["attempts"]
        assert [(each["deployment"], each["error"]) for each in attempts] == [
            ("east", "timeout"),
            ("west", None),
        ]
        assert (answer.headers["x-router-reason"], attempts[1]["cost_usd"]) == ("named", pytest.approx(0.02))
        assert [each.received[0].headers.get("x-team") for each in (east, west)] == ["hush-team", None]
        assert [tried(gateway, gateway.chat()) for _ in range(2)] == [["east", "west"], ["west"]]
        assert json.loads(eventually(lambda: hook.bodies)[0])["event"] == "deployment_unhealthy"

        models[0]["deployments"].reverse()
        models[0]["deployments"][1]["weight"] = 5
        write_config(tmp_path, models, settings, EASY)
        gateway.admin.post("/reload").raise_for_status()
    small = gateway.status()["models"]["small"]
    assert (small["healthy"], small["deployments"]["west"]["healthy"]) == (True, True)
    assert small["deployments"]["east"]["cause"] == "its account with the provider has no credit left"
    assert [gateway.metric("router_deployment_healthy", deployment=name) for name in own] == [0, 1]
    assert "hush-team" not in gateway.admin.get("/api/v1/config").text


def test_a_twins_answer_is_audited(start, east, west, monkeypatch, seeded):
    monkeypatch.setattr(auditor, "audited_model", lambda *_: "small")
    settings = {
        "secret": SECRET,
        "routing": {"holdout_rate": 0},
        "audit": {"enabled": True, "judge_model": "large"},
    }
    rules = [{"id": "easy", "action": {"model": "small"}}]
    gateway = start(settings, models=twins(east, west, west={"weight": 0}), rules=rules)
    east.script("east", Script(status=503))
    west.script("large", Script(), judging({"Answer from west.": 6, "Answer from large.": 8}))
    answer = gateway.chat()
    assert audits(gateway, 1) == {"judged": 1}
    audited = outcome(gateway, answer, lambda found: found.response and found.response.shadow).response
    assert [each.deployment for each in audited.attempts[:2]] == ["east", "west"]


@pytest.mark.parametrize("last", ["east", "west"])
def test_an_empty_account_is_told_rather_than_its_twins_outage(start, east, last):
    with Provider() as dead:
        models = twins(east, dead, **{last: {"weight": 0}})
    error = {"error": {"message": "You exceeded your current quota", "code": "insufficient_quota"}}
    east.script("east", Script(status=429, raw=json.dumps(error).encode()))
    gateway = start(models=models)
    for _ in range(3):
        answer = gateway.chat(model="small")
        assert (answer.status_code, "quota" in answer.json()["error"]["message"]) == (502, True)
