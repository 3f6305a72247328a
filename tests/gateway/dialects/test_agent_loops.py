"""Tool loops on models that refuse what their real providers do."""

import json
from itertools import permutations

import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.agent_loop import STRICT, Loop, opening, strict_model
from tests.support.dialects import APIS, KEY, chat_chunks, hello, model, parse, payloads, relayed, sent
from tests.support.provider import Script
from tests.support.provider_cache import PromptCache

CALLS = Script(reasoning="Hm, 雨?", tool_calls=[("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})])
EVENT = TypeAdapter(ResponseStreamEvent)
DONE = Script(reasoning="So.", text="Wet.")


@pytest.mark.parametrize("client", APIS)
def test_a_loop_that_any_model_began_can_be_finished_by_any_other_and_then_go_back(client):
    for first, second in permutations(STRICT, 2):
        loop = Loop(client)
        loop.step(first, CALLS)
        loop.step(first, CALLS)
        assert parse(client, loop.body, STRICT).ask.bound_model == first
        loop.step(second, CALLS)
        moved = loop.calls[-1].body.decode()
        assert (moved.count("Rain"), "Hm," in moved, "signed/" in moved) == (4, False, False), (first, second)
        loop.step(second, DONE)
        loop.history.append({"role": "user", "content": "And tomorrow?"})
        assert parse(client, loop.body, STRICT).ask.bound_model is None
        loop.step(first, DONE)
        assert not any(b"_tn" in call.body or b"turnout" in call.body for call in loop.calls)


@pytest.mark.parametrize("name", STRICT)
@pytest.mark.parametrize("client", APIS)
def test_the_providers_cache_is_hit_from_the_second_call_on(client, name):
    loop, cache, reads = Loop(client), PromptCache([name]), []
    for number in range(3):
        if client == "messages":
            loop.body["system"][0]["text"] = f"x-anthropic-billing-header: cc_version=1; cch={number:05};"
        loop.step(name, CALLS)
        body = sent(loop.calls[-1])
        reads.append(cache.read_marked(body) if STRICT[name][0] == "messages" else cache.read(body, ""))
    assert [cached >= 1536 for _, cached, *_ in reads] == [False, True, True]
    if STRICT[name][0] != "messages":
        key = "input" if "input" in body else "messages"
        before = sent(loop.calls[-2])[key]
        assert body[key][: len(before)] == before
    elif client != "messages":
        assert reads[2][1] == reads[1][0]


@pytest.mark.parametrize("name", ["deepseek-chat", "home-made"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_model_gets_its_reasoning_back_from_a_messages_client_that_is_not_shown_it(name, stream):
    loop = Loop("messages", hello("messages", tools=opening("messages")["tools"]))
    answer = loop.step(name, CALLS, stream=stream)
    blocks = (
        [each["content_block"] for each in answer if "content_block" in each] if stream else answer["content"]
    )
    assert [block["type"] for block in blocks] == ["tool_use", "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": block["id"]} for block in blocks]
    loop.history[1:] = [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    loop.step(name, DONE)
    said = sent(loop.calls[-1])["messages"][1]
    assert (said["reasoning_content"], said["tool_calls"][0]["id"]) == ("Hm, 雨?", "call_1x0")


@pytest.mark.parametrize("stream", [False, True])
def test_a_model_that_demands_its_reasoning_gets_it_from_a_chat_client_that_keeps_only_ids(stream):
    loop = Loop("chat", hello("chat"))
    answer = loop.step("deepseek-chat", CALLS, stream=stream)
    said = (
        [each["choices"][0]["delta"] for each in answer[:-1]] if stream else [answer["choices"][0]["message"]]
    )
    ids = [call["id"] for each in said for call in each.get("tool_calls", ()) if "id" in call]
    calls = [
        {"id": id_, "type": "function", "function": {"name": "weather", "arguments": "{}"}} for id_ in ids
    ]
    results = [{"role": "tool", "tool_call_id": id_, "content": "Rain"} for id_ in ids]
    loop.history[1:] = [{"role": "assistant", "tool_calls": calls}, *results]
    loop.step("deepseek-chat", DONE)
    assert sent(loop.calls[-1])["messages"][1]["reasoning_content"] == "Hm, 雨?"


def test_reasoning_goes_back_in_the_fields_that_it_came_in():
    piece = {"type": "reasoning.text", "index": 0}
    stream = chat_chunks(
        {"reasoning": "H", "reasoning_details": [piece | {"text": "H"}]},
        {"reasoning": "m", "reasoning_details": [piece | {"text": "m", "signature": "sig"}]},
        {"tool_calls": [{"index": 0, "id": "c1", "function": {"name": "f", "arguments": "{}"}}]},
    )
    call = parse("responses", hello("responses", stream=True)).call(model(), KEY)
    output = payloads(relayed(call, stream)[0])[-1]["response"]["output"]
    result = {"type": "function_call_output", "call_id": output[-1]["call_id"], "output": "Rain"}
    said = sent(parse("responses", hello("responses", input=[*output, result])).call(model(), KEY))[
        "messages"
    ][0]
    assert said.keys() == {"role", "content", "tool_calls", "reasoning", "reasoning_details"}
    assert (said["reasoning"], said["reasoning_details"]) == (
        "Hm",
        [piece | {"text": "Hm", "signature": "sig"}],
    )


PATCH = '*** Begin\n+ "雨" \\ \n*** End'
SEARCH = {"type": "tool_search", "execution": "client"}
CHANGE = {"type": "update_file", "path": "a", "diff": "@@"}
CARRIED = [
    (None, "patch", {"input": PATCH}, {"type": "custom_tool_call", "name": "patch", "input": PATCH}),
    (
        None,
        "notes__list",
        {},
        {"type": "function_call", "name": "list", "namespace": "notes", "arguments": "{}"},
    ),
    (
        SEARCH,
        "tool_search",
        {"query": "x"},
        {"type": "tool_search_call", "execution": "client", "arguments": {"query": "x"}},
    ),
    (
        {"type": "local_shell"},
        "local_shell",
        {"command": ["ls"]},
        {"type": "local_shell_call", "action": {"type": "exec", "env": {}, "command": ["ls"]}},
    ),
    (
        {"type": "shell"},
        "shell",
        {"commands": ["ls"]},
        {"type": "shell_call", "action": {"commands": ["ls"]}},
    ),
    ({"type": "apply_patch"}, "apply_patch", CHANGE, {"type": "apply_patch_call", "operation": CHANGE}),
]


@pytest.mark.parametrize("name", ["mistral-small", "claude-opus-5-5"])
@pytest.mark.parametrize(
    ("tool", "function", "arguments", "item"), CARRIED, ids=[each[1] for each in CARRIED]
)
def test_a_type_of_tool_is_carried_as_a_function_and_turned_back(name, tool, function, arguments, item):
    loop, script = Loop("responses"), Script(tool_calls=[(function, arguments)])
    loop.body["tools"] += [tool] if tool else []
    events = loop.step(name, script, stream=True)
    assert function in [each.get("function", each)["name"] for each in sent(loop.calls[0])["tools"]]
    for event in events:
        EVENT.validate_python(event)
    added, done = (each["item"] for each in events if "item" in each)
    assert (added["id"], added["type"]) == (done["id"], item["type"])
    assert "".join(each.get("delta", "") for each in events) == done.get(
        "input", "{}" * ("namespace" in done)
    )
    answer = loop.step(name, script)
    Response.model_validate(answer)
    for given in (done, events[-1]["response"]["output"][0], answer["output"][0]):
        assert given | item == given
    loop.history[-1]["type"] = loop.history[-1]["type"].replace("search_call", "search")
    assert parse("responses", loop.body, STRICT).ask.bound_model == name
    loop.step(name, DONE)
    said = sent(loop.calls[-1])["messages"][-2]
    called = said["tool_calls"][0]["function"] if "tool_calls" in said else said["content"][0]
    given = json.loads(called["arguments"]) if "arguments" in called else called["input"]
    assert (called["name"], given | arguments) == (function, given)


@pytest.mark.parametrize("arguments", ['{"patch": "+a"}', "+a"])
def test_free_text_is_found_where_a_model_strays_from_the_schema(arguments):
    answer = Loop("responses").step("home-made", Script(tool_calls=[("patch", arguments)]))
    assert answer["output"][0]["input"] == "+a"


@pytest.mark.parametrize("stream", [False, True])
def test_a_chat_clients_custom_tool_is_turned_back_too(stream):
    tool = {"type": "custom", "custom": {"name": "patch"}}
    loop = Loop("chat", hello("chat", tools=[tool], tool_choice=tool))
    answer = loop.step("claude-opus-5-5", Script(tool_calls=[("patch", {"input": PATCH})]), stream=stream)
    said = answer[1]["choices"][0]["delta"] if stream else answer["choices"][0]["message"]
    assert said["tool_calls"][0]["custom"] == {"name": "patch", "input": PATCH}
    assert sent(loop.calls[0])["tool_choice"] == {"type": "tool", "name": "patch"}


def test_tools_that_the_history_adds_are_offered_once_each():
    found = {"type": "namespace", "name": "notes", "tools": [{"type": "function", "name": "add"}]}
    search = {"call_id": "s1", "execution": "client"}
    items = [
        {
            "type": "additional_tools",
            "role": "developer",
            "tools": [SEARCH, {"type": "function", "name": "notes__add"}],
        },
        {"role": "user", "content": "Note it."},
        {"type": "tool_search_call", "arguments": {"query": "notes"}, **search},
        {"type": "tool_search_output", "tools": [found, found], **search},
    ]
    body = sent(parse("responses", hello("responses", input=items)).call(model(), KEY))
    _, plain, namespaced = (tool["function"]["name"] for tool in body["tools"])
    assert plain == "notes__add" != namespaced
    assert namespaced in body["messages"][-1]["content"]


def test_a_name_that_is_too_long_is_shortened_and_turned_back():
    loop = Loop("messages")
    fitted = sent(parse("messages", loop.body).call(strict_model("gpt-6"), KEY))["tools"][1]["name"]
    answer = loop.step("gpt-6", Script(tool_calls=[(fitted, {})]))
    assert answer["content"][0]["name"] == loop.body["tools"][1]["name"] != fitted
    loop.step("gpt-6", DONE)


def test_anthropics_own_client_tools_and_tool_references_reach_a_chat_model():
    loaded = [{"type": "tool_reference", "tool_name": "weather"}]
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "bash", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": loaded}]},
    ]
    tools = [
        {"type": "bash_20250124", "name": "bash"},
        {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"},
        {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"},
    ]
    call = parse("messages", hello("messages", messages=messages, tools=tools)).call(model(), KEY)
    assert [tool["function"]["name"] for tool in sent(call)["tools"]] == [
        "bash",
        "str_replace_based_edit_tool",
    ]
    assert "weather" in sent(call)["messages"][-1]["content"]
    assert call.changes["tools[].type=tool_search"] == "dropped"


def test_a_server_with_only_the_basics_gets_functions_from_a_client_of_its_own_api():
    request = parse("responses", Loop("responses").body)
    kinds = [
        [
            tool["type"]
            for tool in sent(request.call(model("responses", quirks={"rewrite": rewrite}), KEY))["tools"]
        ]
        for rewrite in (False, True)
    ]
    assert kinds == [["function", "custom", "namespace"], ["function"] * 3]
