"""Unstreamed messages."""

from turnout_gateway.dialects.dialect import Audience, forwarded, inexpressible
from turnout_gateway.dialects.errors import BadAnswer, Json
from turnout_gateway.dialects.fields import (
    as_object,
    as_objects,
    as_text,
    decode_arguments,
    to_text,
)
from turnout_gateway.dialects.finishes import finish_named
from turnout_gateway.dialects.form import Answer, Opaque, Part, Reasoning, Refusal, Text, ToolCall
from turnout_gateway.dialects.marks import Slot, seal
from turnout_gateway.dialects.messages import usage
from turnout_gateway.dialects.tokens import opaque

ID_PREFIX = "msg_"
REDACTED = "redacted"
"""The id of reasoning that came as a `redacted_thinking` block."""

ANSWER_FIELDS = frozenset(
    {"id", "type", "role", "model", "content", "usage", "container", "diagnostics"}
    | {"stop_reason", "stop_sequence", "stop_details"}
)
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
    used = usage.read(as_object(payload.get("usage")))
    return Answer(
        id=as_text(payload.get("id")),
        model=as_text(payload.get("model")),
        parts=[part_of(block) for block in as_objects(payload["content"])],
        finish=finish_named(as_text(payload.get("stop_reason")), used),
        usage=used,
        unknown={key: value for key, value in payload.items() if key not in ANSWER_FIELDS},
    ).settle()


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
        "usage": usage.write(answer.usage),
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
        "usage": usage.write(None),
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
