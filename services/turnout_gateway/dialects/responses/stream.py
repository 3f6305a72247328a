"""Streamed responses."""

from collections import Counter

from turnout.domain.errors import Refused
from turnout_gateway.dialects.dialect import Audience, StreamReader, StreamWriter
from turnout_gateway.dialects.errors import Json, error_json
from turnout_gateway.dialects.fields import as_count, as_object, as_objects, as_text
from turnout_gateway.dialects.form import (
    Answer,
    Arguments,
    Delta,
    Opaque,
    Part,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
)
from turnout_gateway.dialects.marks import add_marks
from turnout_gateway.dialects.responses import answer as whole
from turnout_gateway.dialects.sse import Event, frame

_FINAL = ("response.completed", "response.incomplete")
_TEXT_OF_CALL = {"function_call": "arguments", "custom_tool_call": "input"}
_ORDINARY_ITEMS = ("message", "reasoning", "function_call")


class Reader(StreamReader):
    """The events of several items may be mixed. One item streams, and those beside it follow whole."""

    def __init__(self, audience: Audience) -> None:
        super().__init__(audience)
        self._live: int | None = None
        self._live_has_spoken = False
        self._waiting: list[Delta] = []
        self._any_item_done = False
        self._fees: Counter[str] = Counter()
        self._sequence = -1

    def read(self, payload: Json) -> list[Delta]:
        kind, index = as_text(payload.get("type")), as_count(payload.get("output_index"))
        if kind.endswith(".delta"):
            return self._read_delta(kind, as_text(payload.get("delta")), index)
        if kind == "response.output_item.added":
            return self._begin(as_object(payload.get("item")), index)
        if kind == "response.output_item.done":
            item = as_object(payload.get("item"))
            self._fees += whole.fees_of([item])
            return self._end(item, index)
        if kind == "response.reasoning_summary_part.added" and payload.get("summary_index"):
            return self._read_delta("response.reasoning_text.delta", "\n\n", index)
        if response := as_object(payload.get("response")):
            return self._read_response(kind, response)
        return []

    def _read_delta(self, kind: str, text: str, index: int) -> list[Delta]:
        if self._live is None and not self._any_item_done:
            self._live = index  # not every server announces its items
        if index != self._live or not text:
            return []
        delta: Delta
        match kind:
            case "response.output_text.delta":
                delta = Text(text)
            case "response.function_call_arguments.delta":
                delta = Arguments(text)
            case "response.refusal.delta":
                delta = Refusal(text)
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                delta = Reasoning(text, "responses")
            case _:
                return []
        self._live_has_spoken = True
        return [delta]

    def _begin(self, item: Json, index: int) -> list[Delta]:
        if self._live is not None:
            return []
        self._live, self._live_has_spoken = index, False
        if (kind := as_text(item.get("type"))) == "function_call":
            return [ToolCall(as_text(item.get("call_id")), as_text(item.get("name")))]
        return [] if kind in _ORDINARY_ITEMS else [Opaque(kind)]

    def _end(self, item: Json, index: int) -> list[Delta]:
        self._any_item_done = True
        deltas = _whole_item(item)
        if self._live is None:
            return deltas
        if index != self._live:
            self.hold(len(str(item)))
            self._waiting += deltas
            return []
        if self._live_has_spoken:
            signed = [each for each in deltas if isinstance(each, Reasoning) and each.signature]
            deltas = [Reasoning("", each.origin, each.id, each.signature) for each in signed]
        elif item.get("type") == "function_call":
            deltas = deltas[1:]
        self._live = None
        return deltas + self.rest()

    def _read_response(self, kind: str, response: Json) -> list[Delta]:
        whole.read_outcome(
            response | {"status": "failed"} if kind == "response.failed" else response,
            self.answer,
            self._fees,
        )
        if kind not in _FINAL:
            return []
        self.complete = self.ended = True
        self.keep_unknown(response, whole.ANSWER_FIELDS)
        items = as_objects(response.get("output"))
        if self._live is not None:
            return self._end(items[self._live], self._live) if self._live < len(items) else []
        return [] if self._any_item_done else [delta for item in items for delta in _whole_item(item)]

    def rest(self) -> list[Delta]:
        waiting, self._waiting = self._waiting, []
        return waiting

    def forward(self, event: Event, payload: Json) -> bytes:
        self._sequence = as_count(payload.get("sequence_number"))
        slots, names_it = [(payload, "item_id")], False
        if "delta" not in payload:
            slots += [(payload, "call_id"), *whole.item_state(as_object(payload.get("item")))]
        if response := as_object(payload.get("response")):
            whole.mark(response, self.audience)
            names_it = True
        if own := payload.get("response_id"):
            payload["response_id"], names_it = whole.id_for(own, self.audience), True
        return frame(payload, event.name) if add_marks(slots, self.audience.marker) or names_it else event.raw

    def forward_finish(self) -> bytes:
        return b""

    def forward_failure(self, error: Refused) -> bytes:
        response = whole.begun(self.answer, self.audience) | {
            "id": whole.id_for(self.answer.id, self.audience)
        }
        return _failure(error, response, self._sequence + 1)


def _whole_item(item: Json) -> list[Delta]:
    match parts := whole.parts_of(item):
        case [ToolCall() as call]:
            return [ToolCall(call.id, call.name), Arguments(call.arguments or "{}")]
    return [*parts]


class Writer(StreamWriter):
    def __init__(self, audience: Audience, answer: Answer) -> None:
        super().__init__(audience, answer)
        self._sequence = -1
        self._index = -1
        self._at: Json = {}
        self._call_type = ""

    def _event(self, kind: str, **fields: object) -> bytes:
        self._sequence += 1
        kind = f"response.{kind}"
        return frame({"type": kind, "sequence_number": self._sequence, **fields}, kind)

    def start(self) -> bytes:
        response = whole.begun(self.answer, self.audience)
        return self._event("created", response=response) + self._event("in_progress", response=response)

    def open(self, first: Delta) -> bytes:
        assert not isinstance(first, Arguments)
        self._index += 1
        item = whole.item_of(first, self._index, self.audience) | {"status": "in_progress"}
        self._at = {"item_id": item["id"], "output_index": self._index}
        if isinstance(first, ToolCall):
            self._call_type = item["type"]
            key = _TEXT_OF_CALL.get(self._call_type)
            return self._added(item | {key: ""}) if key else b""
        if isinstance(first, Text | Refusal):
            self._at["content_index"] = 0
            empty = whole.content_of(type(first)(""))
            return self._added(item | {"content": []}) + self._event(
                "content_part.added", part=empty, **self._at
            )
        return self._added({"type": "reasoning", "id": item["id"], "summary": []})

    def _added(self, item: Json) -> bytes:
        return self._event("output_item.added", output_index=self._index, item=item)

    def write(self, delta: Delta) -> bytes:
        match delta:
            case Text():
                return self._event("output_text.delta", delta=delta.text, logprobs=[], **self._at)
            case Arguments() if self._call_type == "function_call":
                return self._event("function_call_arguments.delta", delta=delta.text, **self._at)
            case Refusal():
                return self._event("refusal.delta", delta=delta.text, **self._at)
            case Reasoning() if delta.text:
                return self._begin_summary() + self._event(
                    "reasoning_summary_text.delta", delta=delta.text, **self._at
                )
        return b""

    def _begin_summary(self) -> bytes:
        if "summary_index" in self._at:
            return b""
        self._at["summary_index"] = 0
        return self._event(
            "reasoning_summary_part.added", part={"type": "summary_text", "text": ""}, **self._at
        )

    def close(self, part: Part) -> bytes:
        item, at = whole.item_of(part, self._index, self.audience), self._at
        out = b""
        match part:
            case Text():
                out = self._event("output_text.done", text=part.text, logprobs=[], **at)
            case Refusal():
                out = self._event("refusal.done", refusal=part.text, **at)
            case ToolCall():
                out = self._end_call(item)
            case Reasoning() if part.text:
                out = self._event("reasoning_summary_text.done", text=part.text, **at)
                out += self._event("reasoning_summary_part.done", part=item["summary"][0], **at)
        if "content" in item:
            out += self._event("content_part.done", part=item["content"][0], **at)
        return out + self._event("output_item.done", output_index=self._index, item=item)

    def _end_call(self, item: Json) -> bytes:
        """A call that was carried as a function is known only once its arguments are whole."""
        at = self._at
        if self._call_type == "function_call":
            return self._event(
                "function_call_arguments.done", name=item["name"], arguments=item["arguments"], **at
            )
        if self._call_type == "custom_tool_call":
            out = self._event("custom_tool_call_input.delta", delta=item["input"], **at)
            return out + self._event("custom_tool_call_input.done", input=item["input"], **at)
        return self._added(item | {"status": "in_progress"})

    def finish(self) -> bytes:
        response = self.answer.unknown | whole.write(self.answer, self.audience)
        return self._event(response["status"], response=response)

    def fail(self, error: Refused) -> bytes:
        return _failure(error, whole.begun(self.answer, self.audience), self._sequence + 1)


def _failure(error: Refused, response: Json, sequence: int) -> bytes:
    """The official SDK raises only for an event with an `error` object. Others wait for `response.failed`."""
    detail = {"code": error.code, "message": str(error), "param": error.field}
    first = {
        "type": "error",
        "sequence_number": sequence,
        **detail,
        "error": error_json("chat", error)["error"],
    }
    failed = response | {"status": "failed", "error": {"code": "server_error", "message": str(error)}}
    last = {"type": "response.failed", "sequence_number": sequence + 1, "response": failed}
    return frame(first, "error") + frame(last, "response.failed")
