"""Simulated models that use the tools that they are offered. Each goes only by what its request shows it."""

import json

from tests.support.provider import COUNTED, Script

MOST_CALLS = 8
PATCH = "*** Begin Patch\n*** Update File: note.txt\n@@\n-colour: red\n+colour: blue\n*** End Patch\n"


def forecaster(received):
    """Looks the weather up once, and from then on answers."""
    if results := results_in(received.body):
        return Script(text=f"I was told: {results[-1]}", usage=COUNTED)
    return _calling(received.body, "weather", {"city": "Oslo"})


def editor(note):
    """Reads `note`, changes red to blue, and reads it again."""

    def answer(received):
        body, results = received.body, results_in(received.body)
        last = results[-1] if results else ""
        if "colour: blue" in last or len(results) >= MOST_CALLS:
            return Script(text="That is all.", usage=COUNTED)
        return _editing(body, note) if "colour: red" in last else _reading(body, note)

    return answer


def rereader(note):
    """Never gets past reading `note`."""

    def answer(received):
        is_tired = len(results_in(received.body)) >= MOST_CALLS
        return Script(text="I give up.", usage=COUNTED) if is_tired else _reading(received.body, note)

    return answer


def results_in(body):
    """The tool results of a request in any API, each as JSON."""
    turns = body.get("messages") or body["input"]
    turns = turns if isinstance(turns, list) else []
    blocks = [block for turn in turns if isinstance(turn.get("content"), list) for block in turn["content"]]
    return [
        json.dumps(each.get("output") or each.get("content"))
        for each in (*turns, *blocks)
        if each.get("role") == "tool" or each.get("type", "").endswith(("_call_output", "tool_result"))
    ]


def _reading(body, note):
    if _offered(body, "Read"):
        return _calling(body, "Read", {"file_path": str(note)})
    return _running(body, f"cat {note.name}")


def _editing(body, note):
    if _offered(body, "Edit"):
        return _calling(body, "Edit", {"file_path": str(note), "old_string": "red", "new_string": "blue"})
    if _offered(body, "apply_patch"):
        return _calling(body, "apply_patch", {"input": PATCH})
    return _running(body, f"sed -i.old s/red/blue/ {note.name}")


def _running(body, command):
    if _offered(body, "exec_command"):
        return _calling(body, "exec_command", {"cmd": command})
    return _calling(body, "exec", {"input": f"text(await tools.exec_command({{cmd: '{command}'}}))"})


def _calling(body, name, arguments):
    call = (_offered(body, name), arguments)
    return Script(reasoning=f"This calls for {name}.", tool_calls=[call], usage=COUNTED)


def _offered(body, name):
    """The name that a tool has in this request, which may begin with its namespace."""
    items = body["input"] if isinstance(body.get("input"), list) else ()
    tools = [tool for holder in (body, *items) for tool in holder.get("tools") or ()]
    tools += [inner for tool in tools for inner in tool.get("tools", ())]
    names = [tool.get(tool.get("type"), tool).get("name", "") for tool in tools]
    return next((each for each in names if each == name or each.endswith(f"__{name}")), None)
