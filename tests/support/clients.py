"""The official SDKs and a generated gRPC client, each holding one conversation as its own docs show."""

import base64
import importlib
import json
import sys
from importlib.resources import files
from typing import NamedTuple

import anthropic
import grpc
import openai
from grpc_tools import protoc

from tests.support.dialects import WEATHER

TOOL = {"name": "weather", "description": "Looks outside."}


class Said(NamedTuple):
    text: str
    calls: list
    """Each call's id and arguments."""
    tokens: tuple
    """Input and output."""


class Conversation:
    """`answer` takes: stream, tools, schema, think. Streamed text is also gathered in `pieces`."""

    def __init__(self):
        self.answer_id = None
        """The `id` in the latest answer's body."""
        self.history = []
        self.pieces = []

    def say(self, text, png=None):
        content = [self.text_part(text), self.image_part(base64.b64encode(png).decode())] if png else text
        self.history.append({"role": "user", "content": content})

    def text_part(self, text):
        return {"type": "text", "text": text}

    def status_of(self, error):
        return error.status_code

    def close(self):
        self.sdk.close()


class Chat(Conversation):
    error = openai.APIError

    def __init__(self, url, key):
        super().__init__()
        self.sdk = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)

    def image_part(self, data):
        return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}

    def report(self, results):
        self.history += [{"role": "tool", "tool_call_id": id_, "content": text} for id_, text in results]

    def answer(self, model, stream=False, tools=False, schema=None, think=False):
        request = {"model": model, "messages": self.history}
        if tools:
            request["tools"] = [
                {"type": "function", "function": TOOL | {"parameters": WEATHER, "strict": True}}
            ]
        if schema:
            request["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "w", "schema": schema},
            }
        if think:
            request["reasoning_effort"] = "low"
        if stream:
            with self.sdk.chat.completions.stream(
                **request, stream_options={"include_usage": True}
            ) as events:
                for event in events:
                    self.pieces += [event.delta] if event.type == "content.delta" and event.delta else []
                whole = events.get_final_completion()
        else:
            whole = self.sdk.chat.completions.create(**request)
        message, self.answer_id = whole.choices[0].message, whole.id
        self.history.append(message)
        calls = [(call.id, json.loads(call.function.arguments)) for call in message.tool_calls or ()]
        return Said(message.content or "", calls, (whole.usage.prompt_tokens, whole.usage.completion_tokens))

    def leave_at_first_text(self, model):
        with self.sdk.chat.completions.create(model=model, messages=self.history, stream=True) as chunks:
            next(chunk for chunk in chunks if chunk.choices[0].delta.content)


class Responses(Chat):
    def text_part(self, text):
        return {"type": "input_text", "text": text}

    def image_part(self, data):
        return {"type": "input_image", "image_url": f"data:image/png;base64,{data}", "detail": "auto"}

    def report(self, results):
        self.history += [
            {"type": "function_call_output", "call_id": id_, "output": text} for id_, text in results
        ]

    def answer(self, model, stream=False, tools=False, schema=None, think=False):
        request = {"model": model, "input": self.history}
        if tools:
            request["tools"] = [TOOL | {"type": "function", "parameters": WEATHER, "strict": True}]
        if schema:
            request["text"] = {"format": {"type": "json_schema", "name": "w", "schema": schema}}
        if think:
            request |= {"reasoning": {"effort": "low"}, "include": ["reasoning.encrypted_content"]}
        if stream:
            with self.sdk.responses.stream(**request) as events:
                for event in events:
                    self.pieces += [event.delta] if event.type == "response.output_text.delta" else []
                whole = events.get_final_response()
        else:
            whole = self.sdk.responses.create(**request)
        self.history += whole.output
        self.answer_id = whole.id
        calls = [
            (item.call_id, json.loads(item.arguments))
            for item in whole.output
            if item.type == "function_call"
        ]
        return Said(whole.output_text, calls, (whole.usage.input_tokens, whole.usage.output_tokens))

    def leave_at_first_text(self, model):
        with self.sdk.responses.create(model=model, input=self.history, stream=True) as events:
            next(event for event in events if event.type == "response.output_text.delta")


class Messages(Conversation):
    error = anthropic.APIError

    def __init__(self, url, key):
        super().__init__()
        self.sdk = anthropic.Anthropic(base_url=url, api_key=key, max_retries=0)

    def image_part(self, data):
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}

    def report(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": id_, "content": text} for id_, text in results]
        self.history.append({"role": "user", "content": blocks})

    def answer(self, model, stream=False, tools=False, schema=None, think=False):
        request = {"model": model, "messages": self.history, "max_tokens": 2000}
        if tools:
            request["tools"] = [TOOL | {"input_schema": WEATHER}]
        if schema:
            request["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        if think:
            request["thinking"] = {"type": "adaptive"}
        if stream:
            with self.sdk.messages.stream(**request) as events:
                for text in events.text_stream:
                    self.pieces.append(text)
                whole = events.get_final_message()
        else:
            whole = self.sdk.messages.create(**request)
        self.history.append({"role": "assistant", "content": whole.content})
        self.answer_id = whole.id
        text = "".join(block.text for block in whole.content if block.type == "text")
        calls = [(block.id, block.input) for block in whole.content if block.type == "tool_use"]
        return Said(text, calls, (whole.usage.input_tokens, whole.usage.output_tokens))

    def leave_at_first_text(self, model):
        with self.sdk.messages.stream(model=model, messages=self.history, max_tokens=100) as events:
            next(events.text_stream)


def generate_grpc_client(folder):
    """The two modules that a user gets from the published `.proto`.

    Protobuf refuses to load them beside the gateway's own module unless that was made from the same file.
    """
    source = files("turnout_gateway.rpc")
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    assert protoc.main(["protoc", f"-I{source}", *outputs, "turnout.proto"]) == 0
    sys.path.insert(0, str(folder))
    try:
        return importlib.import_module("turnout_pb2"), importlib.import_module("turnout_pb2_grpc")
    finally:
        sys.path.remove(str(folder))


class Grpc(Conversation):
    error = grpc.RpcError

    def __init__(self, modules, port, key):
        super().__init__()
        self.pb, stubs = modules
        self.sdk = grpc.insecure_channel(f"127.0.0.1:{port}", options=[("grpc.enable_http_proxy", 0)])
        self.router = stubs.RouterStub(self.sdk)
        self.metadata = [("authorization", f"Bearer {key}")]

    def say(self, text, png=None):
        images = [self.pb.Image(data=png, media_type="image/png")] if png else []
        self.history.append(self.pb.Message(role="user", content=text, images=images))

    def report(self, results):
        self.history += [
            self.pb.Message(role="tool", tool_call_id=id_, content=text) for id_, text in results
        ]

    def answer(self, model, stream=False, tools=False, schema=None, think=False):
        request = self.pb.CompleteRequest(
            model=model,
            messages=self.history,
            tools=[TOOL | {"parameters_json": json.dumps(WEATHER)}] if tools else [],
            json_schema=schema and json.dumps(schema),
            reasoning_effort="low" if think else None,
        )
        if stream:
            for chunk in self.router.Stream(request, metadata=self.metadata):
                self.pieces += [chunk.text] if chunk.text else []
            whole = chunk.completion
        else:
            whole = self.router.Complete(request, metadata=self.metadata)
        self.history.append(whole.message)
        calls = [(call.id, json.loads(call.arguments_json)) for call in whole.message.tool_calls]
        return Said(whole.message.content, calls, (whole.usage.input_tokens, whole.usage.output_tokens))

    def leave_at_first_text(self, model):
        chunks = self.router.Stream(
            self.pb.CompleteRequest(model=model, messages=self.history), metadata=self.metadata
        )
        next(chunk for chunk in chunks if chunk.text)
        chunks.cancel()

    def status_of(self, error):
        statuses = {
            "INVALID_ARGUMENT": 400,
            "UNAUTHENTICATED": 401,
            "NOT_FOUND": 404,
            "RESOURCE_EXHAUSTED": 429,
        }
        return statuses[error.code().name]


SDKS = {"chat": Chat, "responses": Responses, "messages": Messages}
