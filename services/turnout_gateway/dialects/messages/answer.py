"""Unstreamed messages."""

from turnout.domain.events import Usage
from turnout_gateway.dialects.dialect import Audience, forwarded, inexpressible
from turnout_gateway.dialects.errors import BadAnswer, Json
from turnout_gateway.dialects.fields import (
    as_count,
    as_object,
    as_objects,
    as_text,
    decode_arguments,
    to_text,
)
from turnout_gateway.dialects.form import Answer, Finish, Opaque, Part, Reasoning, Refusal, Text, ToolCall
from turnout_gateway.dialects.marks import Slot, seal
from turnout_gateway.dialects.tokens import opaque

ID_PREFIX = "msg_"
REDACTED = "redacted"
"""The id of reasoning that came as a `redacted_thinking` block."""

ANSWER_FIELDS = frozenset(
    {"id", "type", "role", "model", "content", "usage", "container", "diagnostics"}
    | {"stop_reason", "stop_sequence", "stop_details"}
)
_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "content_filter",
}
_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}
_STATE_KEYS = {
    "tool_use": "id",
    "thinking": "signature",
    "signature_delta": "signature",
    "redacted_thinking": "data",
}


def read(payload: Json) -> Answer:
    if not isinstance(payload.get("content"), list):
        raise BadAnswer("it has no `content`")
    return Answer(
        id=as_text(payload.get("id")),
        model=as_text(payload.get("model")),
        parts=[part_of(block) for block in as_objects(payload["content"])],
        finish=finish_of(payload),
        usage=read_usage(as_object(payload.get("usage"))),
        unknown={key: value for key, value in payload.items() if key not in ANSWER_FIELDS},
    ).settle()


def finish_of(message: Json) -> Finish:
    return _FINISHES.get(as_text(message.get("stop_reason")), "stop")


def part_of(block: Json) -> Text | Reasoning | ToolCall | Opaque:
    match kind := as_text(block.get("type")):
        case "text":
            return Text(as_text(block.get("text")))
        case "thinking" | "redacted_thinking":
            return reasoning_in(block)
        case "tool_use":
            arguments = to_text(as_object(block.get("input")))
            return ToolCall(as_text(block.get("id")), as_text(block.get("name")), arguments)
    return opaque(kind, block)


def reasoning_in(block: Json) -> Reasoning:
    if block["type"] == "redacted_thinking":
        return Reasoning("", "messages", REDACTED, as_text(block.get("data")))
    return Reasoning(as_text(block.get("thinking")), "messages", "", as_text(block.get("signature")))


def read_usage(counts: Json) -> Usage | None:
    """This API's `input_tokens` leaves out what was read from the cache or written to it."""
    cached_tokens = as_count(counts.get("cache_read_input_tokens"))
    written_tokens = as_count(counts.get("cache_creation_input_tokens"))
    usage = Usage(
        input_tokens=as_count(counts.get("input_tokens")) + cached_tokens + written_tokens,
        cached_tokens=cached_tokens,
        cache_write_tokens=written_tokens,
        output_tokens=as_count(counts.get("output_tokens")),
        reasoning_tokens=as_count(as_object(counts.get("output_tokens_details")).get("thinking_tokens")),
    )
    return usage if usage.input_tokens or usage.output_tokens else None


def write_usage(usage: Usage | None) -> Json:
    usage = usage or Usage()
    return {
        "input_tokens": max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens),
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    } | ({"estimated": True} if usage.estimated else {})


def forward(raw: bytes, payload: Json, audience: Audience) -> bytes:
    state = [slot for block in as_objects(payload.get("content")) for slot in block_state(block)]
    return forwarded(raw, payload, state, audience, ID_PREFIX)


def block_state(block: Json) -> list[Slot]:
    key = _STATE_KEYS.get(as_text(block.get("type")))
    return [(block, key)] if key else []


def write(answer: Answer, audience: Audience) -> Json:
    shown = [(index, part) for index, part in enumerate(answer.parts) if is_shown(part, audience)]
    content = [block_of(part, index, audience, cut_off=answer.finish == "length") for index, part in shown]
    return begun(answer, audience) | {
        "content": content,
        **stop_of(answer),
        "usage": write_usage(answer.usage),
    }


def begun(answer: Answer, audience: Audience) -> Json:
    return {
        "id": audience.answer_id(None, ID_PREFIX),
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": write_usage(None),
    }


def stop_of(answer: Answer) -> Json:
    refused = any(isinstance(part, Refusal) for part in answer.parts)
    return {"stop_reason": "refusal" if refused else _STOP_REASONS[answer.finish], "stop_sequence": None}


def is_shown(part: object, audience: Audience) -> bool:
    """A client that did not ask for thinking counts on the first block being the answer."""
    return not (audience.prompt.hides_reasoning and isinstance(part, Reasoning))


def block_of(part: Part, index: int, audience: Audience, *, cut_off: bool = False) -> Json:
    match part:
        case Text() | Refusal():
            return {"type": "text", "text": part.text}
        case Reasoning():
            return {"type": "thinking", "thinking": part.text, "signature": seal(part, audience.marker)}
        case ToolCall():
            arguments = decode_arguments(part.arguments)
            if arguments is None and not cut_off:
                raise BadAnswer("the arguments of a tool call are not a JSON object")
            return {
                "type": "tool_use",
                "id": audience.call_id(part, index),
                "name": audience.own_tool(part).name,
                "input": arguments or {},
            }
    raise inexpressible(part)
