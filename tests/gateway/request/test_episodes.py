"""What belongs to one episode, and feedback by an answer's id or a session's."""

import base64
import time
from contextlib import ExitStack, closing

import pytest
from msgspec.structs import replace

from tests.support.billing import await_updates, change, choice_of, read
from tests.support.clients import SDKS, Chat
from tests.support.dialects import APIS, PAIRS
from tests.support.gateway import SECRET, eventually, in_thread, model, trace_id_of, two_models
from tests.support.provider import Provider, Script
from tests.support.provider_wire import WIRES
from turnout.domain.ids import Keyring

KEY, OTHER_KEY = "the key that runs the task", "the key of someone else"
SETTINGS = {
    "secret": SECRET,
    "rule_engine": {"rule_update_interval_sec": 0.05},
    "auth": {
        "admin_token": "the admin token",
        "api_keys": [{"name": "agent", "key": KEY}, {"name": "other", "key": OTHER_KEY}],
    },
}
CALL = Script(tool_calls=[("weather", {"city": "Oslo"})])
TO_SMALL = [{"id": "all", "action": {"model": "small"}}]


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    """Two gateways that share their secret and nothing else. Each application has the model of one API."""
    applications = [{"name": api, "baseline_model": api, "models": [api]} for api in APIS]
    with ExitStack() as stack:
        provider = stack.enter_context(Provider())
        models = [model(api, provider, api=api) for api in APIS]
        settings = SETTINGS | {"applications": applications}
        yield (
            provider,
            *(
                stack.enter_context(in_thread(tmp_path_factory.mktemp("replica"), models, settings))
                for _ in range(2)
            ),
        )


def use_tool(client, model="auto", **options):
    calls = client.answer(model, tools=True, **options).calls
    client.report((id_, "Sunny") for id_, _ in calls)
    return calls[0][0]


def call_a_tool_first(provider):
    for name in ("small", "large"):
        provider.script(name, lambda received: CALL if len(received.body["messages"]) == 1 else Script())


def rate(gateway, key=KEY, **fields):
    return gateway.http.post("/feedback", json=fields, headers={"x-api-key": key} if key else {})


def reward(gateway, answer):
    return gateway.trace(answer, until=lambda trace: trace["signals"])["reward"]


def turn(gateway, session="job", **headers):
    return gateway.chat(key=KEY, headers={"x-session-id": session} | headers)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("api", "upstream"), PAIRS)
def test_a_tool_loop_over_two_replicas_is_one_episode_and_each_answers_id_takes_feedback(
    replicas, api, upstream, stream
):
    provider, one, two = replicas
    provider.reset()
    provider.script(upstream, CALL, Script())
    with closing(SDKS[api](one.url, KEY)) as here, closing(SDKS[api](two.url, KEY)) as there:
        here.say("What is the weather?")
        there.history = here.history
        use_tool(here, f"auto:{upstream}", stream=stream)
        there.answer(f"auto:{upstream}", tools=True, stream=stream)
    first, second = one.trace(here.answer_id), two.trace(there.answer_id)
    assert first["episode"] == second["episode"] == first["trace_id"] != second["trace_id"]
    assert b"_tn" not in provider.received[-1].raw
    assert rate(two, None, trace_id=there.answer_id, quality_score=4).status_code == 202
    assert reward(two, second["trace_id"]) == 0.5


@pytest.mark.parametrize("stream", [False, True])
def test_a_responses_id_reaches_its_provider_as_its_own_and_carries_the_episode(replicas, stream):
    provider, one, two = replicas
    provider.reset()

    def respond(gateway, **fields):
        sdk = gateway.openai.with_options(api_key=KEY).responses
        answer = sdk.create(model="auto:responses", input="Hi", store=True, stream=stream, **fields)
        return list(answer)[-1].response if stream else answer

    first = respond(one)
    second = respond(two, previous_response_id=first.id)
    assert provider.received[1].body["previous_response_id"] == "resp_1"
    assert second.previous_response_id == first.id
    assert two.trace(second.id)["episode"] == one.trace(first.id)["trace_id"]


@pytest.mark.parametrize(
    ("upstream", "own_id_chars"), [("responses", 29), ("messages", 30), ("chat", 29), ("chat", 46)]
)
def test_ids_for_a_responses_client_keep_within_64_characters(replicas, monkeypatch, upstream, own_id_chars):
    provider, one, _ = replicas
    provider.reset()
    provider.script(upstream, CALL, Script())
    monkeypatch.setattr(WIRES[upstream], "call_prefix", "c" * (own_id_chars - len("1x0")))
    with closing(SDKS["responses"](one.url, KEY)) as client:
        client.say("What is the weather?")
        call_id = use_tool(client, f"auto:{upstream}")
        first_id, item_id = client.answer_id, client.history[1].id
        client.answer(f"auto:{upstream}", tools=True)
    assert max(len(call_id), len(item_id)) <= 64
    assert one.trace(client.answer_id)["episode"] == one.trace(first_id)["trace_id"]


def continued(gateway, call_id, **options):
    call = {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "What is the weather?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": "Sunny"},
    ]
    return gateway.chat(key=KEY, messages=messages, **options)


SMALLS_MARK = "_tn14db58"
OF_THE_FUTURE = "xxx" + base64.urlsafe_b64encode(b"\xff" * 13).decode()[:18]


@pytest.mark.parametrize("token", ["", OF_THE_FUTURE, "xxx" + "A" * 18], ids=["none", "future", "ancient"])
def test_a_mark_with_no_open_episode_still_binds_its_model(start, provider, token):
    gateway = start(SETTINGS, models=two_models(provider, supports=["tools"]), rules=None)
    answer = continued(gateway, f"call_1{SMALLS_MARK}{token}")
    assert choice_of(answer) == ("small", "bound")
    assert gateway.trace(answer)["episode"] is None
    assert provider.received[-1].body["messages"][-1]["tool_call_id"] == "call_1"


@pytest.mark.usefixtures("seeded")
def test_a_conversation_that_began_with_a_tool_call_keeps_its_model_its_arm_and_its_episode(start, provider):
    settings = SETTINGS | {"routing": {"holdout_rate": 0.5}}
    gateway = start(settings, models=two_models(provider, supports=["tools"]), rules=TO_SMALL)
    call_a_tool_first(provider)
    with closing(Chat(gateway.url, KEY)) as client:
        for _ in range(12):
            client.history = []
            client.say("What is the weather?")
            use_tool(client)
            ids = [client.answer_id]
            for _ in range(2):
                client.answer("auto", tools=True)
                ids.append(client.answer_id)
                client.say("Thanks.")
            traces = [gateway.trace(each) for each in ids]
            assert len({(trace["model"], trace["arm"], trace["episode"]) for trace in traces}) == 1


def test_turns_under_the_kill_switch_or_an_override_are_no_part_of_the_episode_that_was_drawn(start):
    gateway = start(SETTINGS | {"routing": {"holdout_rate": 0}}, rules=TO_SMALL)
    drawn = turn(gateway)
    change(gateway, "policy/mode", mode="baseline")
    switched = [turn(gateway), turn(gateway)]
    change(gateway, "policy/mode", mode="learning")
    change(gateway, "intent/override", intent="legal", model="large")
    pinned, resumed = turn(gateway, **{"x-user-intent": "legal"}), turn(gateway)
    assert [choice_of(each) for each in (drawn, pinned, resumed)] == [
        ("small", "rule"),
        ("large", "override"),
        ("small", "sticky"),
    ]
    assert [gateway.trace(each)["episode"] for each in (drawn, *switched, pinned, resumed)] == [
        trace_id_of(each) for each in (drawn, switched[0], switched[0], pinned, drawn)
    ]


def test_a_move_up_stays_in_the_episode_whose_draw_it_mends(start):
    hard = {"id": "hard", "condition": {"intent": "hard"}, "action": {"model": "large"}}
    gateway = start(SETTINGS | {"routing": {"holdout_rate": 0}}, rules=[hard, *TO_SMALL])
    answers = [turn(gateway), turn(gateway, **{"x-user-intent": "hard"}), turn(gateway)]
    assert [choice_of(each)[0] for each in answers] == ["small", "large", "large"]
    assert {gateway.trace(each)["episode"] for each in answers} == {trace_id_of(answers[0])}


@pytest.mark.usefixtures("seeded")
def test_a_rating_of_the_answer_after_a_tool_result_is_evidence_on_the_model_that_was_drawn(start, provider):
    gateway = start(SETTINGS, models=two_models(provider, supports=["tools"]), rules=TO_SMALL)
    call_a_tool_first(provider)
    with closing(Chat(gateway.url, KEY)) as client:
        for _ in range(10):
            client.history = []
            client.say("What is the weather?")
            use_tool(client)
            client.answer("auto", tools=True)
            rate(gateway, trace_id=client.answer_id, quality_score=5).raise_for_status()
    eventually(lambda: read(gateway, "evidence")["ratings"] == 10)
    drawn = provider.models_called[::2]
    assert {
        each["model"]: (each["episodes"], each["ratings"]) for each in read(gateway, "evidence")["models"]
    } == {name: (drawn.count(name),) * 2 for name in ("small", "large")}


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_from_the_cache_has_the_id_of_its_own_trace(start, stream):
    gateway = start({"cache": {"enabled": True}})
    _, again = gateway.chat(stream=stream), gateway.chat(stream=stream)
    assert choice_of(again) == ("small", "cache")
    assert f'"chatcmpl-1_tn{trace_id_of(again)}"' in again.text


def test_an_id_with_a_slash_finds_its_trace_and_one_of_no_answer_is_refused(gateway, provider):
    provider.script("small", Script(extra={"id": "runs/7"}))
    answer = gateway.chat()
    assert gateway.trace(answer.json()["id"])["trace_id"] == trace_id_of(answer)
    for given, code in (("runs/7", "malformed_trace_id"), (f"runs/7_tn01{'0' * 62}", "forged_trace_id")):
        assert gateway.feedback(given, quality_score=5).json()["error"]["code"] == code


@pytest.mark.parametrize(("stickiness", "rewards"), [(True, [1, None, None]), (False, [1, 1, 1])])
def test_a_sessions_result_rates_each_of_its_episodes_once(start, stickiness, rewards):
    gateway = start(SETTINGS | {"session_stickiness": stickiness}, rules=TO_SMALL)
    answers = [turn(gateway, **{"x-user-id": "ann"}) for _ in range(3)]
    assert rate(gateway, session_id="job", event="downstream_success").json() == {"accepted": 1}
    assert [gateway.trace(each)["reward"] for each in answers] == rewards


def test_a_sessions_result_is_evidence_though_its_first_call_failed(start, provider):
    gateway = start(SETTINGS, rules=None)
    for name in ("small", "large"):
        provider.script(name, Script(status=500), Script())
    assert [turn(gateway).is_success for _ in range(2)] == [False, True]
    rate(gateway, session_id="job", event="downstream_failure").raise_for_status()
    eventually(lambda: read(gateway, "evidence")["ratings"] == 1)


def test_a_session_is_known_to_its_own_key_for_six_hours_and_over_a_restart(tmp_path, provider):
    ahead_sec = 0

    def running():
        return in_thread(tmp_path, two_models(provider), SETTINGS, clock=lambda: time.time() + ahead_sec)

    def refusal(key=KEY, session_id="job"):
        answer = rate(gateway, key, session_id=session_id, quality_score=5)
        return answer.status_code, answer.json().get("error", {}).get("code")

    with running() as gateway:
        turn(gateway)
    with running() as gateway:
        assert refusal(OTHER_KEY) == refusal(session_id="another job") == (404, "session_not_found")
        assert refusal(None) == (401, "invalid_api_key")
        assert refusal(session_id=7) == (400, "invalid_feedback")
        batch = [{"session_id": "another job", "quality_score": 5}]
        assert gateway.http.post("/feedback", json=batch, headers={"x-api-key": KEY}).status_code == 404
        ahead_sec = 5.9 * 3600
        assert refusal() == (202, None)
        ahead_sec = 6.1 * 3600
        assert refusal() == (404, "session_not_found")


def test_a_session_id_beside_a_trace_id_is_dropped(gateway):
    assert gateway.feedback(gateway.chat(), quality_score=5, session_id=7).status_code == 202


def test_an_event_that_names_an_impossible_episode_adds_to_no_other(start):
    gateway = start(SETTINGS | {"applications": [{"name": "other", "baseline_model": "large"}]}, rules=None)
    elsewhere, first = (
        gateway.trace(turn(gateway, session))["trace_id"] for session in ("another job", "job")
    )
    known = gateway.on_loop(lambda it: it.transport.trace(first))
    keyring, in_the_future = Keyring(SECRET.encode()), f"01{'f' * 12}{first[14:]}"
    named = ["no id", "01", "01" + "g" * 62, elsewhere, in_the_future]
    ids = [keyring.new_trace_id(known.time_ms, first[14:30], bytes([n]) * 7) for n in range(len(named) + 1)]
    changes = [*({"episode": each} for each in named), {"application": "other"}]

    def send(inner):
        for id_, changed in zip(ids, changes, strict=True):
            request = replace(known.request, id=id_, sticky=True, **changed)
            inner.transport.emit(request)
            inner.transport.emit(replace(known.response, id=id_, application=request.application))

    gateway.on_loop(send)
    assert [gateway.trace(each)["episode"] for each in ids] == [*[None] * len(named), first]
    await_updates(gateway)
    evidence = read(gateway, "evidence", application="default")
    assert (evidence["requests"], sum(each["answers"] for each in evidence["models"])) == (7, 2)
