"""Reading a Messages request."""

from typing import cast

from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.fields import Fields, as_object, as_objects, to_text
from turnout_gateway.dialects.form import (
    Document,
    Format,
    Image,
    Part,
    Prompt,
    Role,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from turnout_gateway.dialects.marks import is_sealed, remove_marks, restore_call_ids, unseal
from turnout_gateway.dialects.messages.answer import reasoning_in
from turnout_gateway.dialects.tokens import opaque

_NATIVE = ("container", "context_management", "diagnostics", "inference_geo", "mcp_servers", "top_k")
_KNOWN = {
    *_NATIVE,
    *(
        "model",
        "messages",
        "system",
        "max_tokens",
        "metadata",
        "stop_sequences",
        "stream",
        "temperature",
        "top_p",
    ),
    *(
        "tools",
        "tool_choice",
        "thinking",
        "output_config",
        "output_format",
        "cache_control",
        "service_tier",
        "speed",
    ),
}
_HINTS = {"type", "cache_control"}
_BLOCK_FIELDS = {
    "text": _HINTS | {"text", "citations", "parsed_output"},
    "image": _HINTS | {"source"},
    "document": _HINTS | {"source", "title"},
    "tool_use": _HINTS | {"id", "name", "input", "caller"},
    "tool_result": _HINTS | {"tool_use_id", "content", "is_error"},
}
_TOOL_FIELDS = _HINTS | {"name", "description", "input_schema", "strict", "eager_input_streaming"}
_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_EFFORT_BY_BUDGET_TOKENS = ((4096, "low"), (16384, "medium"))


def read(body: Fields) -> Prompt:
    prompt = Prompt(
        max_output_tokens=body.count("max_tokens", least=0),
        temperature=body.number("temperature"),
        top_p=body.number("top_p"),
        stop=body.texts("stop_sequences"),
        user=body.child("metadata").text("user_id"),
        unknown=body.unknown(_KNOWN),
        native=[key for key in _NATIVE if body.json.get(key)] + body.child("metadata").others({"user_id"}),
    )
    if prompt.max_output_tokens is None:
        raise body.refuse("max_tokens", "is required")
    if prompt.max_output_tokens == 0:
        prompt.native.append("max_tokens")
    if body.text("speed") == "fast":
        prompt.native.append("speed")
    _read_messages(body, prompt)
    _read_tools(body, prompt)
    _read_output(body, prompt)
    return prompt


def _read_messages(body: Fields, prompt: Prompt) -> None:
    if body.json.get("system"):
        prompt.add("system", _read_content(body, "system", prompt))
    message = None
    for message in body.children("messages"):
        role = message.required_text("role")
        if role not in ("user", "assistant", "system"):
            raise message.refuse("role", "must be user or assistant")
        if text := message.plain_text():
            prompt.add(cast(Role, role), [Text(text)])
            continue
        if message.json.get("content") is None:
            raise message.refuse("content", "is required")
        prompt.add(cast(Role, role), _read_content(message, "content", prompt))
        prompt.native += message.others({"role", "content"})
    if message is None:
        raise body.refuse("messages", "must hold at least one message")
    if prompt.turns[-1].role == "assistant":
        prompt.native.append(message.path)  # only this API continues an answer that the client began


def _read_content(holder: Fields, key: str, prompt: Prompt) -> list[Part]:
    return [_read_block(block, prompt) for block in holder.content(key, "text")]


def _read_block(block: Fields, prompt: Prompt) -> Part:
    kind = block.required_text("type")
    if kind in _BLOCK_FIELDS:
        prompt.native += block.others(_BLOCK_FIELDS[kind])
    match kind:
        case "text":
            return Text(block.required_text("text"))
        case "tool_use":
            prompt.requires.add("tools")
            arguments = to_text(block.schema("input") or {})
            return ToolCall(block.required_text("id"), block.required_text("name"), arguments)
        case "tool_result":
            prompt.requires.add("tools")
            parts = _read_content(block, "content", prompt)
            return ToolResult(block.required_text("tool_use_id"), parts, bool(block.flag("is_error")))
        case "thinking" | "redacted_thinking":
            reasoning = reasoning_in(block.json)
            prompt.state.append(reasoning.signature)
            return unseal(reasoning)
        case "image" | "document":
            prompt.require_for(kind)
            if url := _url_of(block.child("source")):
                return Image(url) if kind == "image" else Document(url, block.text("title"))
    prompt.native.append(block.path)
    return opaque(kind, block.json)


def _url_of(source: Fields) -> str | None:
    match source.required_text("type"):
        case "base64":
            return f"data:{source.required_text('media_type')};base64,{source.required_text('data')}"
        case "url":
            return source.required_text("url")
    return None


def _read_tools(body: Fields, prompt: Prompt) -> None:
    for tool in body.children("tools"):
        if tool.text("type") in (None, "custom"):
            name, schema = tool.required_text("name"), tool.schema("input_schema")
            prompt.tools.append(Tool(name, tool.text("description"), schema, tool.flag("strict")))
            prompt.native += tool.others(_TOOL_FIELDS)
        else:
            prompt.add_builtin_tool(tool.path)
    choice = body.child("tool_choice")
    if (kind := choice.text("type")) == "tool":
        prompt.forced_tool = choice.required_text("name")
    elif kind in _TOOL_CHOICES:
        prompt.tool_choice = _TOOL_CHOICES[kind]
    elif choice.json:
        prompt.native.append(choice.path)
    if choice.flag("disable_parallel_tool_use"):
        prompt.parallel_tools = False


def _read_output(body: Fields, prompt: Prompt) -> None:
    config, thinking = body.child("output_config"), body.child("thinking")
    wanted = config.child("format") if config.json.get("format") else body.child("output_format")
    if wanted.json:
        schema = wanted.schema("schema")
        prompt.format = Format(schema, strict=_fits_strict_mode(schema) or None)
    prompt.effort = config.text("effort")
    prompt.native += config.others({"format", "effort"})
    if (kind := thinking.text("type")) in ("enabled", "adaptive"):
        budget_tokens = thinking.count("budget_tokens") or _EFFORT_BY_BUDGET_TOKENS[1][0]
        fitting = (effort for most, effort in _EFFORT_BY_BUDGET_TOKENS if budget_tokens <= most)
        prompt.effort = prompt.effort or next(fitting, "high")
        prompt.wants_summary = thinking.text("display") != "omitted"
    elif kind not in (None, "disabled"):
        prompt.native.append(thinking.path)


def _fits_strict_mode(schema: object) -> bool:
    """This API always enforces a schema. OpenAI's can only if its objects are closed and fully required."""
    if isinstance(schema, list):
        return all(map(_fits_strict_mode, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object":
        required = schema.get("required")
        named = set(map(str, required)) if isinstance(required, list) else set()
        if (
            schema.get("additionalProperties") is not False
            or as_object(schema.get("properties")).keys() - named
        ):
            return False
    return all(map(_fits_strict_mode, schema.values()))


def restore(body: Json, model: str) -> None:
    remove_marks([(as_object(body.get("diagnostics")), "previous_message_id")])
    messages, body["messages"] = body["messages"], []
    for message in messages:
        if isinstance(message["content"], list):
            blocks = [
                block for block in as_objects(message["content"]) if not is_sealed(block.get("signature"))
            ]
            if message["content"] and not blocks:
                continue  # another model only thought, and this API refuses an empty message
            message["content"] = blocks
            for block in blocks:
                if block["type"] in ("tool_use", "tool_result"):
                    restore_call_ids([(block, "id"), (block, "tool_use_id")], model)
                elif block["type"] in ("thinking", "redacted_thinking"):
                    remove_marks([(block, "signature"), (block, "data")])
        body["messages"].append(message)
