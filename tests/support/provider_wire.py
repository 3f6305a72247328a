"""What the simulated provider says in each API. It shares no code with the gateway that it tests."""

import json


def pieces(text, count):
    size = max(1, -(-len(text) // count))
    return [text[start : start + size] for start in range(0, len(text), size)]


def event(payload, name=None):
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {json.dumps(payload, ensure_ascii=False)}\n\n".encode()


def error(api, message, kind="server_error"):
    if api == "messages":
        return {"type": "error", "error": {"type": kind, "message": message}}
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


class Wire:
    """One answer. `events` yields (whether it is content, its bytes)."""

    def __init__(self, script, request, serial, ways=None):
        self.script = script
        self.ways = ways
        self.request = request
        self.serial = serial
        self.model = request.get("model", "")
        self.signature = f"signed/{self.model}/{serial}=="
        self.calls = [
            (
                f"{serial:06}x{number:02}" if ways == "mistral" else f"{self.call_prefix}{serial}x{number}",
                name,
                given if isinstance(given, str) else json.dumps(given),
            )
            for number, (name, given) in enumerate(script.tool_calls)
        ]

    def stored_ids(self):
        return set()

    def pieces(self, text):
        return pieces(text, self.script.chunks)

    def openai_usage(self, asked, answered):
        tokens = self.script.usage
        return tokens and {
            f"{asked}_tokens": tokens.input,
            f"{answered}_tokens": tokens.output,
            "total_tokens": tokens.input + tokens.output,
            f"{asked}_tokens_details": {
                "cached_tokens": tokens.cached,
                "cache_write_tokens": tokens.cache_write,
            },
            f"{answered}_tokens_details": {"reasoning_tokens": tokens.reasoning},
        }


class Chat(Wire):
    call_prefix = "call_"

    def head(self, kind):
        head = {"id": f"chatcmpl-{self.serial}", "object": kind, "created": 1, "model": self.model}
        return head | self.script.extra

    def finish(self):
        return self.script.finish or ("tool_calls" if self.calls else "stop")

    def signed(self, index):
        signature = {"extra_content": {"google": {"thought_signature": self.signature}}}
        return signature if self.ways == "gemini" and index == 0 else {}

    def whole(self):
        message = {"role": "assistant", "content": self.script.said or (None if self.calls else "")}
        if self.script.reasoning:
            message["reasoning_content"] = self.script.reasoning
        if self.calls:
            message["tool_calls"] = [
                {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}
                | self.signed(index)
                for index, (id_, name, arguments) in enumerate(self.calls)
            ]
        body = self.head("chat.completion")
        body["choices"] = [{"index": 0, "message": message, "finish_reason": self.finish()}]
        return body | ({"usage": self.openai_usage("prompt", "completion")} if self.script.usage else {})

    def events(self):
        head = self.head("chat.completion.chunk")

        def chunk(delta, finish=None):
            return event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

        yield False, chunk({"role": "assistant", "content": ""})
        for piece in self.pieces(self.script.reasoning):
            yield True, chunk({"reasoning_content": piece})
        for piece in self.pieces(self.script.said):
            yield True, chunk({"content": piece})
        for index, (id_, name, arguments) in enumerate(self.calls):
            call = {
                "index": index,
                "id": id_,
                "type": "function",
                "function": {"name": name, "arguments": ""},
            }
            yield True, chunk({"tool_calls": [call | self.signed(index)]})
            for piece in self.pieces(arguments):
                yield True, chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        yield False, chunk({}, self.finish())
        if self.script.usage and (self.request.get("stream_options") or {}).get("include_usage"):
            yield False, event(head | {"choices": [], "usage": self.openai_usage("prompt", "completion")})
        yield False, b"data: [DONE]\n\n"

    def failure(self, message):
        return event(error("chat", message))


class Responses(Wire):
    call_prefix = "call_"
    sequence = -1

    def items(self):
        items = []
        if self.script.reasoning:
            summary = [{"type": "summary_text", "text": self.script.reasoning}]
            items.append({"type": "reasoning", "id": f"rs_{self.serial}", "summary": summary})
            if "reasoning.encrypted_content" in (self.request.get("include") or ()):
                items[0]["encrypted_content"] = self.signature
        if self.script.said:
            content = [{"type": "output_text", "text": self.script.said, "annotations": []}]
            message = {"type": "message", "id": f"msg_{self.serial}", "role": "assistant"}
            items.append(message | {"status": "completed", "content": content})
        for id_, name, arguments in self.calls:
            tool = next((tool for tool in self.tools() if tool.get("name") == name), {})
            call = {"type": "function_call", "id": f"fc_{id_}", "call_id": id_, "name": name}
            if tool.get("type") == "custom":
                call |= {"type": "custom_tool_call", "id": f"ctc_{id_}", **json.loads(arguments)}
            else:
                call["arguments"] = arguments
            within = {"namespace": tool["namespace"]} if "namespace" in tool else {}
            items.append(call | within | {"status": "completed"})
        return items

    def tools(self):
        """A call to a `custom` one is scripted with the arguments `{"input": text}`."""
        items = self.request["input"] if isinstance(self.request.get("input"), list) else ()
        for tool in (tool for holder in (self.request, *items) for tool in holder.get("tools") or ()):
            yield tool
            yield from (inner | {"namespace": tool["name"]} for inner in tool.get("tools", ()))

    def stored_ids(self):
        ids = {f"resp_{self.serial}", *(item["id"] for item in self.items())}
        return set() if self.request.get("store") is False else ids

    def whole(self):
        reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(self.script.finish)
        return {
            "id": f"resp_{self.serial}",
            "object": "response",
            "created_at": 1,
            "model": self.model,
            "status": "incomplete" if reason else "completed",
            "error": None,
            "incomplete_details": reason and {"reason": reason},
            "output": self.items(),
            "parallel_tool_calls": True,
            "previous_response_id": self.request.get("previous_response_id"),
            "tool_choice": "auto",
            "tools": [],
            "usage": self.openai_usage("input", "output"),
        } | self.script.extra

    def event(self, kind, **fields):
        self.sequence += 1
        return event({"type": kind, "sequence_number": self.sequence, **fields}, kind)

    def events(self):
        whole = self.whole()
        begun = whole | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        yield False, self.event("response.created", response=begun)
        yield False, self.event("response.in_progress", response=begun)
        for index, item in enumerate(whole["output"]):
            yield from self.item_events(item, index)
            yield False, self.event("response.output_item.done", output_index=index, item=item)
        yield False, self.event(f"response.{whole['status']}", response=whole)

    def item_events(self, item, index):
        at = {"item_id": item["id"], "output_index": index}
        if "call_id" in item:
            key = "arguments" if item["type"] == "function_call" else "input"
            yield True, self.event("response.output_item.added", output_index=index, item=item | {key: ""})
            for piece in self.pieces(item[key]):
                yield True, self.event(f"response.{item['type']}_{key}.delta", delta=piece, **at)
            yield False, self.event(f"response.{item['type']}_{key}.done", **{key: item[key]}, **at)
            return
        if item["type"] == "message":
            key, part_kind, text_kind, more = "content", "content_part", "output_text", {"logprobs": []}
        else:
            key, part_kind, text_kind, more = (
                "summary",
                "reasoning_summary_part",
                "reasoning_summary_text",
                {},
            )
        part = item[key][0]
        at[f"{key}_index"] = 0
        yield False, self.event("response.output_item.added", output_index=index, item=item | {key: []})
        yield False, self.event(f"response.{part_kind}.added", part=part | {"text": ""}, **at)
        for piece in self.pieces(part["text"]):
            yield True, self.event(f"response.{text_kind}.delta", delta=piece, **at, **more)
        yield False, self.event(f"response.{text_kind}.done", text=part["text"], **at, **more)
        yield False, self.event(f"response.{part_kind}.done", part=part, **at)

    def failure(self, message):
        failed = {"status": "failed", "output": [], "usage": None}
        failed["error"] = {"code": "server_error", "message": message}
        return self.event("response.failed", response=self.whole() | failed)


class Messages(Wire):
    call_prefix = "toolu_"

    def whole(self):
        blocks = []
        if self.script.reasoning:
            blocks.append(
                {"type": "thinking", "thinking": self.script.reasoning, "signature": self.signature}
            )
        if self.script.said:
            blocks.append({"type": "text", "text": self.script.said})
        for id_, name, arguments in self.calls:
            blocks.append({"type": "tool_use", "id": id_, "name": name, "input": json.loads(arguments)})
        stop = {"length": "max_tokens", "content_filter": "refusal"}.get(self.script.finish)
        body = {
            "id": f"msg_{self.serial}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": blocks,
            "stop_reason": stop or ("tool_use" if self.calls else "end_turn"),
            "stop_sequence": None,
        }
        if tokens := self.script.usage:
            body["usage"] = {
                "input_tokens": tokens.input - tokens.cached - tokens.cache_write,
                "cache_read_input_tokens": tokens.cached,
                "cache_creation_input_tokens": tokens.cache_write,
                "output_tokens": tokens.output,
                "output_tokens_details": {"thinking_tokens": tokens.reasoning},
            }
        return body | self.script.extra

    def event(self, kind, **fields):
        return event({"type": kind, **fields}, kind)

    def events(self):
        whole = self.whole()
        begun, last = whole | {"content": [], "stop_reason": None}, {}
        if usage := whole.get("usage"):
            begun["usage"] = usage | {"output_tokens": 1, "output_tokens_details": None}
            last = {"usage": {key: usage[key] for key in ("output_tokens", "output_tokens_details")}}
        yield False, self.event("message_start", message=begun)
        yield False, self.event("ping")
        for index, block in enumerate(whole["content"]):
            if block["type"] == "tool_use":
                empty, kind, key, text = (
                    {"input": {}},
                    "input_json",
                    "partial_json",
                    json.dumps(block["input"]),
                )
            else:
                kind = key = block["type"]
                empty, text = {key: ""} | ({"signature": ""} if kind == "thinking" else {}), block[key]
            yield (
                kind == "input_json",
                self.event("content_block_start", index=index, content_block=block | empty),
            )
            for piece in self.pieces(text):
                delta = {"type": f"{kind}_delta", key: piece}
                yield True, self.event("content_block_delta", index=index, delta=delta)
            if kind == "thinking":
                delta = {"type": "signature_delta", "signature": self.signature}
                yield False, self.event("content_block_delta", index=index, delta=delta)
            yield False, self.event("content_block_stop", index=index)
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield False, self.event("message_delta", delta=stop, **last)
        yield False, self.event("message_stop")

    def failure(self, message):
        return event(error("messages", message, "overloaded_error"), "error")


class Embeddings(Wire):
    call_prefix = ""

    def whole(self):
        given = self.request["input"]
        texts = [given] if isinstance(given, str) or isinstance(given[0], int) else given
        data = [
            {"object": "embedding", "index": index, "embedding": [len(text), 0.5, -0.25]}
            for index, text in enumerate(texts)
        ]
        body = {"object": "list", "data": data, "model": self.model} | self.script.extra
        tokens = self.script.usage
        return body | (
            {"usage": {"prompt_tokens": tokens.input, "total_tokens": tokens.input}} if tokens else {}
        )


WIRES = {"chat": Chat, "responses": Responses, "messages": Messages, "embeddings": Embeddings}
