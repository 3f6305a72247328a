"""gRPC requests as the JSON that the HTTP API takes."""

from base64 import b64encode
from math import isfinite

from google.protobuf.message import Message as Proto

from turnout.domain.errors import Refused
from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.fields import decode_body, encode
from turnout_gateway.rpc import turnout_pb2 as pb


def chat_body(request: pb.CompleteRequest, *, stream: bool) -> bytes:
    """Raises Refused for what only this API can get wrong. The HTTP app checks the rest."""
    schema = _object(request.json_schema, "json_schema")
    body = _given(
        messages=[_message(message, f"messages[{index}]") for index, message in enumerate(request.messages)],
        tools=[_tool(tool, f"tools[{index}]") for index, tool in enumerate(request.tools)],
        tool_choice=_tool_choice(request.tool_choice),
        stop=list(request.stop),
        response_format=schema
        and {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}},
        reasoning_effort=request.reasoning_effort,
        user=request.user,
    )
    body |= _set_fields(request, "max_tokens", "temperature", "top_p")
    body["model"] = request.model or "auto"
    extra = _object(request.extra_json, "extra_json")
    if clashes := extra.keys() & {*body, "stream", "stream_options", "n"}:
        raise _invalid("extra_json", f"may not set `{min(clashes)}`")
    streaming = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    return encode(body | extra | streaming)


def feedback_body(request: pb.FeedbackRequest) -> bytes:
    names = [name for name in request.DESCRIPTOR.fields_by_name if name != "trace_id"]
    return encode(_given(trace_id=request.trace_id) | _set_fields(request, *names))


def _message(message: pb.Message, path: str) -> Json:
    content: object = message.content or (None if message.tool_calls else "")
    if message.images:
        text = [{"type": "text", "text": message.content}] if message.content else []
        content = text + [
            _image(image, f"{path}.images[{index}]") for index, image in enumerate(message.images)
        ]
    return {"role": message.role, "content": content} | _given(
        tool_calls=[
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments_json},
            }
            for call in message.tool_calls
        ],
        tool_call_id=message.tool_call_id,
        refusal=message.refusal,
        reasoning_content=message.reasoning,
        thinking_blocks=[
            {"type": "thinking", "thinking": signed.text, "signature": signed.signature}
            for signed in message.signed_reasoning
        ],
    )


def _image(image: pb.Image, path: str) -> Json:
    if not (image.url or (image.data and image.media_type)):
        raise _invalid(path, "needs a `url`, or `data` with its `media_type`")
    url = image.url or f"data:{image.media_type};base64,{b64encode(image.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _tool(tool: pb.Tool, path: str) -> Json:
    parameters = _object(tool.parameters_json, f"{path}.parameters_json")
    return {
        "type": "function",
        "function": _given(name=tool.name, description=tool.description, parameters=parameters),
    }


def _tool_choice(choice: str) -> str | Json:
    return (
        choice
        if choice in ("", "auto", "none", "required")
        else {"type": "function", "function": {"name": choice}}
    )


def _object(text: str, path: str) -> Json:
    try:
        return decode_body(text.encode()) if text else {}
    except Refused as error:
        raise _invalid(path, "must be the JSON text of an object, within the limits on a body") from error


def _set_fields(request: Proto, *names: str) -> Json:
    values = {name: getattr(request, name) for name in names if request.HasField(name)}
    for name, value in values.items():
        if isinstance(value, float) and not isfinite(value):
            raise _invalid(name, "must be a finite number")
    return values


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}


def _invalid(path: str, rule: str) -> Refused:
    return Refused(f"`{path}` {rule}.", code="invalid_field", field=path)
