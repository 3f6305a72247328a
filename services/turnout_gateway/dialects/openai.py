"""What OpenAI's two APIs, chat completions and Responses, have in common."""

from turnout.domain.events import Usage
from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.fields import Fields, as_count, as_object, without_nulls
from turnout_gateway.dialects.form import Format, Prompt, Role, Text, Tool, ToolResult, text_of

CACHE_HINTS = frozenset({"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"})
_ALIKE = CACHE_HINTS | {"metadata", "moderation", "safety_identifier", "service_tier"}
COMMON_FIELDS = _ALIKE | {
    "model",
    "parallel_tool_calls",
    "store",
    "stream",
    "stream_options",
    "temperature",
    "tool_choice",
    "tools",
    "top_p",
    "user",
}
ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
PART_HINTS = frozenset({"type", "cache_control", "prompt_cache_breakpoint"})
FUNCTION_FIELDS = frozenset({"type", "name", "description", "parameters", "strict"})


def read_settings(body: Fields) -> Prompt:
    body.schema("stream_options")
    return Prompt(
        temperature=body.number("temperature"),
        top_p=body.number("top_p"),
        parallel_tools=body.flag("parallel_tool_calls"),
        user=body.text("user"),
        openai={key: body.json[key] for key in sorted(_ALIKE & body.json.keys()) if body.json[key]},
        native=["store"] if body.flag("store") else [],
    )


def write_settings(prompt: Prompt) -> Json:
    return prompt.openai | without_nulls(
        temperature=prompt.temperature,
        top_p=prompt.top_p,
        parallel_tool_calls=prompt.parallel_tools if prompt.tools else None,
        user=prompt.user,
    )


def read_function(function: Fields, prompt: Prompt) -> None:
    name = function.required_text("name")
    prompt.tools.append(
        Tool(name, function.text("description"), function.schema("parameters"), function.flag("strict"))
    )
    prompt.native += function.others(FUNCTION_FIELDS)


def write_function(tool: Tool) -> Json:
    return without_nulls(
        name=tool.name, description=tool.description, parameters=tool.parameters, strict=tool.strict
    )


def read_tool_choice(body: Fields, prompt: Prompt, name_under: str | None) -> None:
    if isinstance(choice := body.json.get("tool_choice"), str):
        prompt.tool_choice = choice
        if choice not in ("auto", "none", "required"):
            prompt.native.append("tool_choice")
    elif (forced := body.child("tool_choice")).text("type") == "function":
        prompt.forced_tool = (forced.child(name_under) if name_under else forced).required_text("name")
    elif forced.json:
        prompt.native.append("tool_choice")


def read_format(wanted: Fields, details: Fields, prompt: Prompt) -> None:
    kind = wanted.text("type")
    if kind == "json_schema":
        name = details.text("name") or "answer"
        prompt.format = Format(
            details.schema("schema"), name, details.text("description"), details.flag("strict")
        )
    elif kind == "json_object":
        prompt.format = Format()
    elif kind not in (None, "text"):
        prompt.native.append(wanted.path)


def write_schema(wanted: Format) -> Json:
    return without_nulls(
        name=wanted.name, description=wanted.description, schema=wanted.schema, strict=wanted.strict
    )


def result_text(result: ToolResult) -> str:
    """Neither API has a flag for a tool that failed, so the text says it."""
    text = text_of([part for part in result.parts if isinstance(part, Text)])
    return f"Error: {text}" if result.failed else text


def read_usage(value: object, input_name: str, output_name: str) -> Usage | None:
    counts = as_object(value)
    input_tokens = as_count(counts.get(f"{input_name}_tokens"))
    output_tokens = as_count(counts.get(f"{output_name}_tokens"))
    if not (input_tokens or output_tokens):
        return None
    if input_tokens:
        # Some providers leave reasoning out of the output, yet bill it and count it in the total.
        output_tokens = max(output_tokens, as_count(counts.get("total_tokens")) - input_tokens)
    cache = as_object(counts.get(f"{input_name}_tokens_details"))
    cached_tokens = as_count(cache.get("cached_tokens") or counts.get("prompt_cache_hit_tokens"))
    return Usage(
        input_tokens=input_tokens,
        cached_tokens=min(cached_tokens, input_tokens),
        cache_write_tokens=min(as_count(cache.get("cache_write_tokens")), input_tokens),
        output_tokens=output_tokens,
        reasoning_tokens=as_count(
            as_object(counts.get(f"{output_name}_tokens_details")).get("reasoning_tokens")
        ),
    )


def write_usage(usage: Usage | None, input_name: str, output_name: str) -> Json | None:
    if usage is None:
        return None
    return {
        f"{input_name}_tokens": usage.input_tokens,
        f"{output_name}_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        f"{input_name}_tokens_details": {
            "cached_tokens": usage.cached_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        f"{output_name}_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    } | ({"estimated": True} if usage.estimated else {})
