"""Writing a chat-completions request."""

from turnout.config.model import Deployment, Model
from turnout_gateway.dialects import openai
from turnout_gateway.dialects.chat.answer import tool_call_json
from turnout_gateway.dialects.errors import Json, Untranslatable
from turnout_gateway.dialects.fields import without_nulls
from turnout_gateway.dialects.form import (
    Document,
    Format,
    Image,
    Part,
    Prompt,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
    Turn,
    text_of,
)
from turnout_gateway.dialects.marks import call_id_for, luggage_for

_MAX_STOPS = 4


def write(prompt: Prompt, model: Model, deployment: Deployment) -> Json:
    if len(prompt.stop) > _MAX_STOPS:
        raise Untranslatable(f"more than {_MAX_STOPS} stop sequences")
    tools = [{"type": "function", "function": openai.write_function(tool)} for tool in prompt.tools]
    forced = prompt.forced_tool and {"type": "function", "function": {"name": prompt.forced_tool}}
    return openai.write_settings(prompt) | without_nulls(
        messages=[message for turn in prompt.turns for message in _messages(turn, model.name)],
        tools=tools or None,
        tool_choice=(forced or prompt.tool_choice) if tools else None,
        response_format=prompt.format and _format(prompt.format),
        stop=prompt.stop or None,
        reasoning_effort=prompt.effort,
        verbosity=prompt.verbosity,
        **{deployment.max_tokens_field or "max_tokens": prompt.max_output_tokens},
    )


def _format(wanted: Format) -> Json:
    if wanted.schema is None:
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": openai.write_schema(wanted)}


def _messages(turn: Turn, model: str) -> list[Json]:
    if turn.role == "assistant":
        return [_answer(turn, model)]
    results = turn.having(ToolResult)
    messages: list[Json] = [
        {
            "role": "tool",
            "tool_call_id": call_id_for(model, each.call_id),
            "content": openai.result_text(each),
        }
        for each in results
    ]
    # A tool message holds only text, so its images and files follow in a user message.
    parts = [part for result in results for part in result.parts if not isinstance(part, Text)]
    content = [_part(part) for part in (*parts, *turn.parts) if not isinstance(part, ToolResult)]
    if content or not results:
        plain = len(content) == 1 and content[0]["type"] == "text"
        messages.append({"role": turn.role, "content": content[0]["text"] if plain else content or ""})
    return messages


def _answer(turn: Turn, model: str) -> Json:
    if any(isinstance(part, Image | Document | ToolResult) for part in turn.parts):
        raise Untranslatable("an image, a file or a tool result in an assistant message")
    calls = [
        tool_call_json(call, call_id_for(model, call.id))
        | without_nulls(extra_content=luggage_for(model, call.id))
        for call in turn.having(ToolCall)
    ]
    thought = "".join(part.text for part in turn.having(Reasoning) if part.origin == "chat")
    text = text_of(turn.parts, "")
    return {"role": "assistant", "content": text or (None if calls else "")} | without_nulls(
        tool_calls=calls or None, reasoning_content=thought or None
    )


def _part(part: Part) -> Json:
    match part:
        case Text() | Refusal():
            return {"type": "text", "text": part.text}
        case Image():
            return {"type": "image_url", "image_url": without_nulls(url=part.url, detail=part.detail)}
        case Document() if part.url.startswith("data:"):
            return {"type": "file", "file": {"file_data": part.url, "filename": part.name or "document.pdf"}}
        case Document():
            raise Untranslatable("a document given by its URL")
    raise Untranslatable("reasoning or a tool call outside an assistant message")
