"""Unstreamed responses."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from turnout_gateway.dialects import openai
from turnout_gateway.dialects.dialect import Audience, inexpressible
from turnout_gateway.dialects.errors import BadAnswer, Json, Reported
from turnout_gateway.dialects.fields import as_object, as_objects, as_text, encode
from turnout_gateway.dialects.finishes import finish_named
from turnout_gateway.dialects.form import Answer, Opaque, Part, Reasoning, Refusal, Text, ToolCall
from turnout_gateway.dialects.marks import Slot, add_marks, seal
from turnout_gateway.dialects.responses.tools import KINDS, call_fields
from turnout_gateway.dialects.tokens import opaque

# A response repeats these from its request. The values are what it says of a request that set none.
_ECHOED: Json = {
    "instructions": None,
    "max_output_tokens": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "reasoning": None,
    "temperature": None,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
    "top_p": None,
    "truncation": "disabled",
    "user": None,
}
ANSWER_FIELDS = openai.COMMON_FIELDS - {"moderation"} | {
    *_ECHOED,
    *(
        "id",
        "object",
        "created_at",
        "completed_at",
        "status",
        "error",
        "incomplete_details",
        "output",
        "usage",
    ),
    *("background", "billing", "conversation", "max_tool_calls", "prompt", "tool_usage", "top_logprobs"),
}
_BILLED_TOOLS = {
    "web_search_call": "web_searches",
    "file_search_call": "file_searches",
    "code_interpreter_call": "other_tool_calls",
    "image_generation_call": "other_tool_calls",
}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def read(payload: Json) -> Answer:
    answer = Answer()
    read_outcome(payload, answer)
    if not isinstance(payload.get("output"), list) or payload.get("status") in ("queued", "in_progress"):
        raise BadAnswer("it has no finished `output`")
    answer.parts = [part for item in as_objects(payload["output"]) for part in parts_of(item)]
    answer.unknown = {key: value for key, value in payload.items() if key not in ANSWER_FIELDS}
    return answer.settle()


def read_outcome(response: Json, answer: Answer, streamed_fees: Counter[str] | None = None) -> None:
    """Takes in all that a response says besides its output. Raises Reported if it has failed.

    `streamed_fees` counts the items of a stream, whose last event may not repeat them.
    """
    answer.id, answer.model = as_text(response.get("id")), as_text(response.get("model"))
    answer.usage = openai.read_usage(response, "input", "output")
    fees = streamed_fees or fees_of(as_objects(response.get("output")))
    if answer.usage and fees:
        answer.usage = replace(answer.usage, **fees)
    if response.get("status") in ("failed", "cancelled"):
        raise Reported({"error": response.get("error")})
    if response.get("status") == "incomplete":
        reason = as_text(as_object(response.get("incomplete_details")).get("reason"))
        answer.finish = finish_named(reason, answer.usage, otherwise="length")


def fees_of(items: Iterable[Json]) -> Counter[str]:
    """The tool calls that the provider bills, by their field in `Usage`. Reading a found page is free."""
    return Counter(
        field
        for item in items
        if (field := _BILLED_TOOLS.get(as_text(item.get("type"))))
        and item.get("status") != "failed"
        and as_object(item.get("action")).get("type") not in ("open_page", "find_in_page")
    )


def parts_of(item: Json) -> list[Text | Refusal | Reasoning | ToolCall | Opaque]:
    match kind := as_text(item.get("type")):
        case "message":
            return [
                Refusal(text) if part.get("refusal") else Text(text)
                for part in as_objects(item.get("content"))
                if (text := as_text(part.get("refusal") or part.get("text")))
            ]
        case "function_call":
            arguments = as_text(item.get("arguments"))
            return [ToolCall(as_text(item.get("call_id")), as_text(item.get("name")), arguments)]
        case "reasoning":
            text, signature = thought_in(item), as_text(item.get("encrypted_content"))
            return (
                [Reasoning(text, "responses", as_text(item.get("id")), signature)]
                if text or signature
                else []
            )
    return [opaque(kind, item)]


def thought_in(item: Json) -> str:
    pieces = as_objects(item.get("summary")) or as_objects(item.get("content"))
    return "\n\n".join(as_text(piece.get("text")) for piece in pieces)


def forward(_: bytes, response: Json, audience: Audience) -> bytes:
    mark(response, audience)
    return encode(response)


def mark(response: Json, audience: Audience) -> None:
    response["id"] = id_for(response.get("id"), audience)
    if previous := audience.request.get("previous_response_id"):
        response["previous_response_id"] = previous
    for item in as_objects(response.get("output")):
        add_marks(item_state(item), audience.marker)


def id_for(own: object, audience: Audience) -> str:
    """It names the answer in feedback, and also comes back as `previous_response_id`."""
    return audience.marker.marked(audience.answer_id(own, "resp_"))


def item_state(item: Json) -> list[Slot]:
    return [(item, "id"), (item, "call_id"), (item, "encrypted_content")]


def write(answer: Answer, audience: Audience) -> Json:
    reason = _INCOMPLETE.get(answer.finish)
    response = begun(answer, audience) | {
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": [item_of(part, index, audience) for index, part in enumerate(answer.parts)],
        "usage": openai.write_usage(answer.usage, "input", "output"),
    }
    if audience.keep:
        audience.keep(response)
    return response


def begun(answer: Answer, audience: Audience) -> Json:
    echoed = {
        key: unset if (given := audience.request.get(key)) is None else given
        for key, unset in _ECHOED.items()
    }
    return {
        "id": id_for(None, audience),
        "object": "response",
        "created_at": audience.time_sec,
        "model": answer.model,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "usage": None,
        "store": audience.keep is not None,
    } | echoed


def item_of(part: Part, index: int, audience: Audience) -> Json:
    match part:
        case Text() | Refusal():
            message = {"type": "message", "id": audience.new_id("msg_", index), "role": "assistant"}
            return message | {"status": "completed", "content": [content_of(part)]}
        case ToolCall():
            own = audience.own_tool(part)
            ids = {
                "id": audience.new_id(KINDS[own.kind].id_prefix, index),
                "call_id": audience.call_id(part, index),
            }
            return call_fields(part, own) | ids | {"status": "completed"}
        case Reasoning():
            reasoning = {
                "type": "reasoning",
                "id": audience.new_id("rs_", index),
                "summary": summary_of(part),
            }
            return reasoning | {"encrypted_content": seal(part, audience.marker)}
    raise inexpressible(part)


def content_of(part: Text | Refusal) -> Json:
    if isinstance(part, Refusal):
        return {"type": "refusal", "refusal": part.text}
    return {"type": "output_text", "text": part.text, "annotations": [], "logprobs": []}


def summary_of(reasoning: Reasoning) -> list[Json]:
    return [{"type": "summary_text", "text": reasoning.text}] if reasoning.text else []
