"""An agent that makes the same call with the same result three times running moves to the baseline."""

import json
from contextlib import closing

import pytest

from tests.support.clients import SDKS
from tests.support.dialects import APIS, PAIRS
from tests.support.gateway import SECRET, in_thread, model
from tests.support.provider import Provider, Script
from tests.support.provider_rules import House
from turnout_gateway.dialects import parse_request

CALL = Script(tool_calls=[("weather", {"city": "Oslo"})])
SIGNED_CALL = Script(tool_calls=CALL.tool_calls, reasoning="It may have changed.")
OTHER_CALL = Script(tool_calls=[("weather", {"city": "Bergen"})])
ACROSS = [(small, large) for small, large in PAIRS if small != large]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """An application for each pair of APIs. Its rule sends all that is not held out to the small model."""
    houses = {f"{size}-{api}": House() for size in ("small", "large") for api in APIS}
    applications = [
        {
            "name": f"{small}-{large}",
            "baseline_model": f"large-{large}",
            "models": [f"small-{small}", f"large-{large}"],
        }
        for small, large in ACROSS
    ]
    rules = [{"id": api, "action": {"model": f"small-{api}"}} for api in APIS]
    rules.append(
        {
            "id": "secret",
            "pinned": True,
            "condition": {"contains_keywords": ["secret"]},
            "action": {"model": "small-chat"},
        }
    )
    with Provider(strict=houses) as provider:
        models = [
            model(f"{size}-{api}", provider, price, api=api, supports=["tools"])
            for size, price in (("small", 0.001), ("large", 0.01))
            for api in APIS
        ]
        settings = {"secret": SECRET, "applications": applications, "routing": {"holdout_rate": 0}}
        with in_thread(tmp_path_factory.mktemp("stuck"), models, settings, rules) as gateway:
            yield provider, gateway


def run(served, api, name, question="What is the weather?", calls=5, stream=False):
    """The traces of a task that began on a small model, and of one more turn of its conversation."""
    provider, gateway = served
    with closing(SDKS[api](gateway.url, "unused")) as client:
        for _ in range(20):
            provider.reset()
            for each in APIS:
                provider.script(f"small-{each}", CALL if each == "chat" else SIGNED_CALL)
                provider.script(f"large-{each}", OTHER_CALL, Script())
            client.history = []
            client.say(question)
            said = client.answer(name, tools=True, stream=stream)
            if provider.models_called[0].startswith("small"):
                break
        ids = [client.answer_id]
        while said.calls and len(ids) < calls:
            client.report((id_, "Try again later") for id_, _ in said.calls)
            said = client.answer(name, tools=True, stream=stream)
            ids.append(client.answer_id)
        if not said.calls:
            client.say("Thanks.")
            client.answer(name, tools=True)
            ids.append(client.answer_id)
    assert provider.rejections == []
    return [gateway.trace(each) for each in reversed(ids)][::-1]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("small", "large"), ACROSS)
def test_a_stuck_agent_moves_to_the_baseline_in_mid_task_finishes_and_stays_there(served, api, small, large):
    traces = run(served, api, f"auto:{small}-{large}", stream=api == small)
    assert [trace["model"] for trace in traces] == [f"small-{small}"] * 3 + [f"large-{large}"] * 3
    assert [trace["reason"] for trace in traces[1:]] == ["bound", "bound", "stuck", "bound", "sticky"]
    assert {trace["episode"] for trace in traces} == {traces[0]["trace_id"]}
    assert [trace["reward"] for trace in traces] == [-1, None, None, None, None, None]
    assert [signal["kind"] for signal in traces[0]["signals"]] == ["stuck"]


@pytest.mark.parametrize(
    ("name", "question"), [("small-chat", "What is the weather?"), ("auto:chat-messages", "A secret")]
)
def test_a_named_model_and_a_pinned_rule_keep_a_stuck_agent(served, name, question):
    assert [trace["model"] for trace in run(served, "chat", name, question)] == ["small-chat"] * 5


def history(*steps):
    """A step is the user's text, or the arguments and the result of each call of one answer."""
    messages = [{"role": "user", "content": "Mend the build"}]
    for step in steps:
        if isinstance(step, str):
            messages.append({"role": "user", "content": step})
            continue
        ids = [f"call_{len(messages)}_{n}" for n in range(len(step))]
        calls = [
            {"id": id_, "type": "function", "function": {"name": "run", "arguments": arguments}}
            for id_, (arguments, _) in zip(ids, step, strict=True)
        ]
        messages.append({"role": "assistant", "tool_calls": calls})
        messages += [
            {"role": "tool", "tool_call_id": id_, "content": result}
            for id_, (_, result) in zip(ids, step, strict=True)
        ]
    return json.dumps({"model": "auto", "messages": messages}).encode()


MAKE, LIST = ('{"cmd": "make", "dir": "."}', "Error 2"), ('{"cmd": "ls"}', "Makefile")
TIMED = "Chunk ID: {0}f{0}\nWall time: 0.{0}1 seconds\nOutput:\n" + "Error 2\n" * 200


@pytest.mark.parametrize(
    ("steps", "stuck"),
    [
        ([[MAKE]] * 3, True),
        ([[LIST], [MAKE], [('{"dir":".","cmd":"make"}', "Error 2")], [MAKE]], True),
        ([[MAKE, LIST], [LIST, MAKE], [MAKE, LIST]], True),
        ([[(MAKE[0], TIMED.format(n))] for n in (7, 42, 913)], True),
        (
            [
                [(MAKE[0], f'{{"chunk_id":"a{n}","wall_time_seconds":0.0{n},"exit_code":2}}')]
                for n in range(3)
            ],
            True,
        ),
        ([[MAKE], [MAKE], "<system-reminder>The task list is empty.</system-reminder>", [MAKE]], True),
        ([[MAKE]] * 2, False),
        ([[MAKE] * 3], False),
        ([[MAKE], [MAKE], [LIST], [MAKE]], False),
        ([[MAKE], [MAKE], "Try once more", [MAKE]], False),
        ([[MAKE], [MAKE], [MAKE], "Leave it"], False),
        ([[(MAKE[0], f"{n} tests fail")] for n in (3, 2, 1)], False),
        ([[MAKE, (f'{{"edit": {n}}}', "ok")] for n in range(3)], False),
    ],
)
def test_what_counts_as_the_same_call_with_the_same_result(steps, stuck):
    assert parse_request("chat", history(*steps), ()).ask.stuck == stuck
