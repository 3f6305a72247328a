"""The Responses API's types of tool that the client runs: read as functions, and their calls turned back."""

from typing import NamedTuple

from turnout_gateway.dialects import openai
from turnout_gateway.dialects.errors import BadAnswer, Json
from turnout_gateway.dialects.fields import Fields, as_object, decode_arguments, to_text, without_nulls
from turnout_gateway.dialects.form import Prompt, Tool, ToolCall
from turnout_gateway.dialects.names import OwnTool
from turnout_gateway.dialects.tools import (
    TEXT,
    TEXTS,
    WHOLE_NUMBER,
    arguments_schema,
    as_arguments,
    free_text_in,
    one_of,
)


class Kind(NamedTuple):
    call: str
    """The type of the item that calls it."""
    output: str
    id_prefix: str
    key: str
    """Where the call has its arguments."""
    description: str | None = None
    parameters: Json | None = None
    defaults: Json | None = None


KINDS = {
    "function": Kind("function_call", "function_call_output", "fc_", "arguments"),
    "custom": Kind("custom_tool_call", "custom_tool_call_output", "ctc_", "input"),
    "tool_search": Kind(
        "tool_search_call",
        "tool_search_output",
        "tsc_",
        "arguments",
        "Finds further tools, which can then be called.",
        arguments_schema("query", query=TEXT),
    ),
    "local_shell": Kind(
        "local_shell_call",
        "local_shell_call_output",
        "lsh_",
        "action",
        "Runs a program, given with its arguments, and returns its output.",
        arguments_schema("command", command=TEXTS, working_directory=TEXT, timeout_ms=WHOLE_NUMBER),
        {"type": "exec", "env": {}},
    ),
    "shell": Kind(
        "shell_call",
        "shell_call_output",
        "sh_",
        "action",
        "Runs shell commands in order, and returns their output.",
        arguments_schema("commands", commands=TEXTS, timeout_ms=WHOLE_NUMBER, max_output_length=WHOLE_NUMBER),
    ),
    "apply_patch": Kind(
        "apply_patch_call",
        "apply_patch_call_output",
        "apc_",
        "operation",
        "Creates, updates or deletes one file. In `diff`, each line of a new file starts with +. An update "
        "has hunks that start with a line @@, and in them each line starts with a space, - or +.",
        arguments_schema(
            "type", "path", type=one_of("create_file", "update_file", "delete_file"), path=TEXT, diff=TEXT
        ),
    ),
}
KIND_OF_CALL = {kind.call: name for name, kind in KINDS.items()}
OUTPUTS = frozenset(kind.output for kind in KINDS.values())


def read_tools(holder: Fields, prompt: Prompt, within: str | None = None) -> None:
    for tool in holder.children("tools"):
        kind = tool.required_text("type")
        if kind == "namespace" and within is None:
            _read_namespace(tool, prompt)
        elif kind == "function":
            openai.read_function(tool, prompt, within)
        elif kind == "custom":
            openai.read_custom(tool, tool.child("format"), prompt, within)
        elif kind == "tool_search" and tool.text("execution") != "client":
            prompt.changes["tools[].type=tool_search"] = "dropped"  # every tool is offered at once
        elif kind in KINDS and tool.child("environment").text("type") in (None, "local"):
            description = tool.text("description") or KINDS[kind].description
            parameters = tool.schema("parameters") or KINDS[kind].parameters
            prompt.add_tool(OwnTool(kind, kind), Tool(kind, description, parameters))
        else:
            prompt.add_builtin_tool(tool.path, kind)


def _read_namespace(namespace: Fields, prompt: Prompt) -> None:
    """What it says of all its tools is said once, by the first."""
    known = len(prompt.tools)
    prompt.changes["tools[].type=namespace"] = "carried"
    read_tools(namespace, prompt, namespace.required_text("name"))
    if (description := namespace.text("description")) and len(prompt.tools) > known:
        first = prompt.tools[known]
        first.description = f"{description}\n\n{first.description or ''}".strip()


def read_call(item: Fields, kind: str, prompt: Prompt) -> ToolCall:
    key = KINDS[kind].key
    if kind in ("function", "custom"):
        own = OwnTool(item.required_text("name"), kind, item.text("namespace"))
        arguments = as_arguments(item.text(key) or "") if kind == "custom" else item.text(key) or ""
    else:
        own, arguments = OwnTool(kind, kind), to_text(without_nulls(**as_object(item.json.get(key))))
    return ToolCall(item.required_text("call_id"), prompt.names.of(own), arguments)


def call_fields(call: ToolCall, own: OwnTool) -> Json:
    """What the item that calls a tool of this kind has, besides its ids and its status."""
    kind = KINDS[own.kind]
    if own.kind in ("function", "custom"):
        given = free_text_in(call.arguments) if own.kind == "custom" else call.arguments or "{}"
        return {"type": kind.call, "name": own.name, kind.key: given} | without_nulls(namespace=own.namespace)
    if (arguments := decode_arguments(call.arguments)) is None:
        raise BadAnswer("the arguments of a tool call are not a JSON object")
    execution = {"execution": "client"} if own.kind == "tool_search" else {}
    return {"type": kind.call, kind.key: (kind.defaults or {}) | arguments} | execution
