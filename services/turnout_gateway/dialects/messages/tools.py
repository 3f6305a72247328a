"""Reading a Messages request's tools. Those that Anthropic defines and the client runs become functions."""

from turnout_gateway.dialects.fields import Fields, to_text
from turnout_gateway.dialects.form import Prompt, Tool
from turnout_gateway.dialects.markers import marker_in
from turnout_gateway.dialects.names import OwnTool
from turnout_gateway.dialects.tools import TEXT, WHOLE_NUMBER, arguments_schema, one_of

_HINTS = ("defer_loading", "eager_input_streaming")
_FIELDS = {
    "type",
    "name",
    "description",
    "input_schema",
    "strict",
    "input_examples",
    "cache_control",
    *_HINTS,
}
_EDITS = ("view", "create", "str_replace", "insert")
_EDIT_ARGUMENTS = {
    **dict.fromkeys(("path", "file_text", "old_str", "new_str", "insert_text"), TEXT),
    "insert_line": WHOLE_NUMBER,
    "view_range": {"type": "array", "items": WHOLE_NUMBER},
}
_HOW_TO_EDIT = (
    "`view` shows a folder or a file, `create` writes `file_text`, `str_replace` puts `new_str` in place of "
    "the one match of `old_str`, and `insert` puts `insert_text` after `insert_line`."
)
_DEFINED = {
    "bash": (
        "Runs a command in a bash shell that lasts from call to call.",
        arguments_schema(command=TEXT, restart={"type": "boolean"}),
    ),
    "text_editor": (
        f"Views and edits text files. {_HOW_TO_EDIT}",
        arguments_schema("command", "path", command=one_of(*_EDITS), **_EDIT_ARGUMENTS),
    ),
    "memory": (
        f"Keeps notes between conversations, in files under /memories. {_HOW_TO_EDIT}",
        arguments_schema(
            "command",
            command=one_of(*_EDITS, "delete", "rename"),
            **_EDIT_ARGUMENTS,
            old_path=TEXT,
            new_path=TEXT,
        ),
    ),
}
SEARCH = "tool_search_tool"
"""Begins the type and the name of the provider's own search among deferred tools."""


def read_tool(tool: Fields, prompt: Prompt) -> None:
    kind = tool.text("type") or "custom"
    family = kind.rpartition("_")[0]
    prompt.tools_cache = marker_in(tool, prompt) or prompt.tools_cache
    if kind == "custom":
        name, description = tool.required_text("name"), tool.text("description")
        if examples := tool.json.get("input_examples"):
            prompt.changes["tools[].input_examples"] = "folded"
            description = f"{description or ''}\n\nExamples of its input: {to_text(examples)}".strip()
        prompt.add_tool(
            OwnTool(name), Tool(name, description, tool.schema("input_schema"), tool.flag("strict"))
        )
        prompt.drop(tool.json, _HINTS, "tools[].")
        is_direct = "direct" in tool.texts("allowed_callers")
        prompt.native += tool.others(_FIELDS | {"allowed_callers"} if is_direct else _FIELDS)
    elif family in _DEFINED:
        name = tool.required_text("name")
        prompt.add_tool(OwnTool(name), Tool(name, *_DEFINED[family]))
        prompt.changes[f"tools[].type={family}"] = "carried"
    elif kind.startswith(SEARCH):
        prompt.changes["tools[].type=tool_search"] = "dropped"  # every tool is offered at once
    else:
        prompt.add_builtin_tool(tool.path, kind)
