"""What real providers refuse. It shares no code with the gateway that it tests.

Each check raises `Rejected` as the provider would. A `House` says whose ways a simulated model has.
"""

import json
import re
from dataclasses import dataclass
from itertools import pairwise

NAME = r"[A-Za-z0-9_-]{1,64}"
SKIP_SIGNATURE = "skip_thought_signature_validator"


def words(text):
    return set(text.split())


_OPENAI = words(
    "model stream stream_options temperature top_p tools tool_choice parallel_tool_calls user metadata store "
    "service_tier safety_identifier prompt_cache_key prompt_cache_retention prompt_cache_options moderation"
)
_CHAT = _OPENAI | words(
    "messages max_tokens max_completion_tokens n stop seed response_format reasoning_effort verbosity "
    "frequency_penalty presence_penalty logit_bias logprobs top_logprobs prediction modalities audio"
)
_MISTRAL = words(
    "model messages stream stream_options temperature top_p max_tokens stop random_seed response_format "
    "tools tool_choice parallel_tool_calls presence_penalty frequency_penalty n prediction"
)
_RESPONSES = _OPENAI | words(
    "input instructions include reasoning text max_output_tokens previous_response_id truncation "
    "context_management max_tool_calls top_logprobs conversation prompt"
)
_MESSAGES = words(
    "model messages system max_tokens metadata stop_sequences stream temperature top_p top_k tools "
    "tool_choice thinking output_config cache_control service_tier context_management diagnostics speed "
    "safeguards"
)
_CHAT_MESSAGE = {
    "system": words("role content name"),
    "developer": words("role content name"),
    "user": words("role content name"),
    "assistant": words("role content name refusal tool_calls annotations audio function_call"),
    "tool": words("role content name tool_call_id"),
}
_ITEM_PREFIXES = {"message": "msg", "function_call": "fc", "custom_tool_call": "ctc", "reasoning": "rs"}


@dataclass(frozen=True)
class House:
    """`ways` is `openai`, `mistral`, `deepseek`, `gemini` or `template` (a self-hosted chat template).

    Those differ in chat completions. Responses is always OpenAI's, and Messages Anthropic's.
    """

    ways: str = "openai"
    max_output_tokens: int = 128_000
    thinking_types: tuple = ("adaptive", "enabled", "disabled")
    late_system: bool = False
    """Whether Messages takes the role `system`, as the newest models do."""


class Rejected(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def need(condition, message, status=400):
    if not condition:
        raise Rejected(message, status)


def only(given, known, where):
    extra = {key for key, value in given.items() if value is not None} - known
    need(not extra, f"{where}: unknown parameter {sorted(extra)}")


def check(api, body, house, stored):
    """`stored` holds the ids of the responses and items that the model has stored."""
    limit = body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens") or 0
    need(limit <= house.max_output_tokens, f"the output limit is above {house.max_output_tokens}")
    {"chat": _chat, "responses": _responses, "messages": _messages}[api](body, house, stored)


def _openai_settings(body):
    for key in ("user", "safety_identifier", "prompt_cache_key"):
        need(len(body.get(key) or "") <= 64, f"{key}: string too long")
    need(all(isinstance(each, str) for each in (body.get("metadata") or {}).values()), "metadata: not text")
    need(body.get("tools") or body.get("tool_choice") in (None, "auto", "none"), "tool_choice needs tools")


def _function(function, where):
    need(re.fullmatch(NAME, function["name"]), f"{where}.name does not match {NAME}")
    schema = function.get("parameters")
    need(not schema or "properties" in schema, f"{where}: object schema missing properties")


def _chat(body, house, _):
    only(body, _MISTRAL if house.ways == "mistral" else _CHAT, "body")
    _openai_settings(body)
    need(body.get("store") or not body.get("metadata"), "metadata is only allowed when store is enabled")
    need(body.get("tools") or "parallel_tool_calls" not in body, "parallel_tool_calls needs tools")
    need(len(body.get("tools") or ()) <= 128, "tools: array too long")
    if house.ways != "openai":
        need(body.get("reasoning_effort") in (None, "low", "medium", "high"), "reasoning_effort: bad value")
    for tool in body.get("tools") or ():
        if not (house.ways == "openai" and tool["type"] == "custom"):
            only(tool, {"type", "function"}, "tools")
            only(tool["function"], words("name description parameters strict"), "tools.function")
            _function(tool["function"], "tools.function")
    unanswered = set()
    for index, message in enumerate(body["messages"]):
        _chat_message(message, f"messages[{index}]", house)
        if message["role"] == "tool":
            need(message["tool_call_id"] in unanswered, "a tool message must follow its call")
            unanswered.remove(message["tool_call_id"])
            continue
        need(not unanswered, "tool_calls must be followed by a tool message for each")
        if calls := message.get("tool_calls"):
            unanswered = {call["id"] for call in calls}
            _chat_calls(message, calls, body["model"], house)
    need(not unanswered, "tool_calls must be followed by a tool message for each")
    _chat_order([message["role"] for message in body["messages"]], house)


def _chat_message(message, where, house):
    known = _CHAT_MESSAGE[message["role"]]
    if message["role"] == "assistant" and house.ways in ("deepseek", "template"):
        known = known | {"reasoning_content"}
    only(message, known - {"name"} if house.ways == "mistral" else known, where)
    need(re.fullmatch(r"[^\s<|\\/>]{1,64}", message.get("name") or "x"), f"{where}.name: bad pattern")
    need(message.get("content") is not None or message.get("tool_calls"), f"{where}.content is required")
    for part in message["content"] if isinstance(message.get("content"), list) else ():
        need(part["type"] == "text" or message["role"] == "user", f"{where}: only a user sends images")
        need(house.ways != "mistral" or "cache_control" not in part, f"{where}: cache_control", 422)


def _chat_calls(message, calls, model, house):
    for call in calls:
        only(
            call,
            words("id type function custom index") | {house.ways == "gemini" and "extra_content"},
            "call",
        )
        pattern = "[A-Za-z0-9]{9}" if house.ways == "mistral" else ".{1,40}"
        need(re.fullmatch(pattern, call["id"]), f"a tool call's id must match {pattern}")
        need(re.fullmatch(NAME, call[call["type"]]["name"]), f"a tool call's name must match {NAME}")
    if house.ways == "deepseek":
        need(message.get("reasoning_content"), "reasoning_content must be passed back")
    if house.ways == "gemini":
        signature = calls[0].get("extra_content", {}).get("google", {}).get("thought_signature", "")
        need(signature == SKIP_SIGNATURE or _is_signed_by(model, signature), "missing a thought_signature")


def _chat_order(roles, house):
    if house.ways != "openai":
        need("developer" not in roles, "unknown role: developer")
    if house.ways in ("mistral", "template"):
        status = 500 if house.ways == "template" else 400
        need("system" not in roles[1:], "System message must be at the beginning.", status)
        repeats = any(one == other != "tool" for one, other in pairwise(roles))
        need(not repeats, "Conversation roles must alternate.", status)
    if house.ways == "mistral":
        need(("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'")


def _is_signed_by(model, signature):
    return re.fullmatch(rf"signed/{re.escape(model)}/\d+==", signature)


def _responses(body, _, stored):
    only(body, _RESPONSES, "body")
    _openai_settings(body)
    need((body.get("max_output_tokens") or 16) >= 16, "max_output_tokens: below the minimum of 16")
    previous = body.get("previous_response_id")
    need(not previous or previous in stored, "Previous response not found.")
    for tool in body.get("tools") or ():
        if tool["type"] == "function":
            known = "type name description parameters strict defer_loading output_schema allowed_callers"
            only(tool, words(known), "tools")
            _function(tool, "tools")
    items = body["input"] if isinstance(body.get("input"), list) else []
    for item in items:
        _item(item, body["model"], stored)
    if not previous and all(item.get("type") != "item_reference" for item in items):
        ends = [(item["type"].endswith("_output"), item["call_id"]) for item in items if item.get("call_id")]
        calls, outputs = ({id_ for end, id_ in ends if end == side} for side in (False, True))
        need(calls == outputs, "each tool call needs its output, and each output its call")


def _item(item, model, stored):
    kind, id_ = item.get("type", "message"), item.get("id") or ""
    need(len(id_) <= 64 and len(item.get("call_id") or "") <= 64, "input: an id is too long")
    need(not id_ or id_.startswith(_ITEM_PREFIXES.get(kind, "")), f"input: a bad id for a {kind}")
    if kind == "reasoning" and item.get("encrypted_content"):
        need(_is_signed_by(model, item["encrypted_content"]), "The encrypted content could not be verified.")
    elif kind in ("reasoning", "item_reference"):
        need(id_ in stored, "Item not found. Items are not persisted when `store` is set to false.", 404)
    elif kind == "function_call":
        need(re.fullmatch(r"[A-Za-z0-9_-]+", item["name"]), "input: a function's name has a bad pattern")
    elif kind == "message":
        only(item, words("type id status role content phase"), "input")
        text = "output_text" if item["role"] == "assistant" else "input_text"
        for part in item["content"] if isinstance(item["content"], list) else ():
            need("text" not in part or part["type"] == text, f"input: expected {text}")
            need("cache_control" not in part, "input: unknown parameter cache_control")


def _messages(body, house, _):
    only(body, _MESSAGES, "body")
    need(body.get("max_tokens") is not None, "max_tokens: Field required")
    only(body.get("metadata") or {}, {"user_id"}, "metadata")
    user = (body.get("metadata") or {}).get("user_id") or ""
    need(len(user) <= 256 and "@" not in user, "metadata.user_id is too long, or is an e-mail address")
    need(len(re.findall(r'(?<!\\)"cache_control": {', json.dumps(body))) <= 4, "at most 4 cache_control")
    names = [tool["name"] for tool in body.get("tools") or ()]
    need(len(set(names)) == len(names), "tools: names must be unique")
    for tool in body.get("tools") or ():
        need(re.fullmatch(r"[A-Za-z0-9_-]{1,128}", tool["name"]), "tools: a name has a bad pattern")
        is_typed = tool.get("type", "custom") != "custom"
        need(is_typed or tool["input_schema"].get("type") == "object", "tools: input_schema.type")
    unanswered, seen = [], set()
    for message in body["messages"]:
        if message["role"] == "system":
            need(house.late_system and not unanswered, "messages: unexpected role system")
            continue
        only(message, {"role", "content"}, "messages")
        need(message["content"], "messages: content must not be empty")
        blocks = blocks_of(message["content"])
        results = [block.get("tool_use_id") for block in blocks[: len(unanswered)]]
        need(set(results) == set(unanswered), "tool_use ids need tool_result blocks immediately after")
        need(all(each["type"] != "tool_result" for each in blocks[len(results) :]), "unexpected tool_result")
        unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            _block(block, body["model"], seen)
    need(not unanswered, "tool_use ids need tool_result blocks immediately after")
    _thinking(body, house)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _block(block, model, seen):
    if block["type"] == "text":
        need(block["text"].strip(), "text content blocks must not be blank")
    elif block["type"] == "thinking":
        need(_is_signed_by(model, block["signature"]), "Invalid `signature` in `thinking` block")
        need("cache_control" not in block, "thinking.cache_control: Extra inputs are not permitted")
    elif block["type"] == "tool_use":
        need(re.fullmatch(r"[A-Za-z0-9_-]+", block["id"]), "tool_use.id has a bad pattern")
        need(block["id"] not in seen, "tool_use ids must be unique")
        seen.add(block["id"])


def _thinking(body, house):
    thinking = body.get("thinking") or {}
    kind = thinking.get("type")
    need(kind in (None, *house.thinking_types), f"thinking.type.{kind} is not supported for this model")
    if kind not in ("enabled", "adaptive"):
        need("clear_thinking" not in json.dumps(body.get("context_management")), "clear_thinking needs it on")
    if kind != "enabled":
        return
    need(1024 <= thinking["budget_tokens"] < body["max_tokens"], "budget_tokens must be under max_tokens")
    need((body.get("tool_choice") or {}).get("type") not in ("any", "tool"), "thinking with a forced tool")
    opening = None
    for message in body["messages"]:
        first = blocks_of(message["content"])[0]["type"]
        if message["role"] == "assistant":
            opening = opening or first
        elif message["role"] == "user" and first != "tool_result":
            opening = None
    need(opening in (None, "thinking", "redacted_thinking"), "the turn must start with a thinking block")
