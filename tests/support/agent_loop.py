"""A tool loop in each API, shaped as coding agents send it, against strict models and with no sockets."""

import json

from tests.support.dialects import KEY, WEATHER, model, parse, payloads, relayed, sent
from tests.support.provider_rules import House, check
from tests.support.provider_wire import WIRES

MANUAL = "Keep the house rules. " * 300
MARKER = {"cache_control": {"type": "ephemeral"}}
BUDGETS_ONLY = ("enabled", "disabled")
STRICT = {
    "gpt-5.5": ("chat", House()),
    "gpt-4o-mini": ("chat", House(max_output_tokens=16_384)),
    "mistral-small": ("chat", House("mistral")),
    "deepseek-chat": ("chat", House("deepseek", max_output_tokens=8192)),
    "gemini-3-flash": ("chat", House("gemini")),
    "home-made": ("chat", House("template")),
    "gpt-5-mini": ("responses", House()),
    "gpt-6": ("responses", House()),
    "claude-haiku-4-5": ("messages", House(max_output_tokens=8192, thinking_types=BUDGETS_ONLY)),
    "claude-opus-5-5": ("messages", House(thinking_types=("adaptive",), late_system=True)),
}
"""By upstream name: its API and its ways."""


def strict_model(name):
    api, house = STRICT[name]
    return model(api, name=name, supports=["reasoning"], max_output_tokens=house.max_output_tokens)


def opening(api):
    if api == "messages":
        return {
            "max_tokens": 32_000,
            "system": [
                {"type": "text", "text": "x-anthropic-billing-header: cc_version=1; cch=00000;"},
                {"type": "text", "text": MANUAL, **MARKER},
            ],
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "Weather?"}]},
                {"role": "system", "content": "It is May.", "output_config": {"effort": "high"}},
            ],
            "tools": [
                {"name": "weather", "input_schema": WEATHER},
                {"name": "mcp__a__" + "long" * 20, "input_schema": {"type": "object"}, "defer_loading": True},
            ],
            "metadata": {"user_id": "u" * 180},
            "thinking": {"type": "adaptive", "display": "omitted"},
            "output_config": {"effort": "max"},
            "safeguards": [{"type": "dangerous_tool_use"}],
            "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        }
    said = [
        {"role": "developer", "content": MANUAL},
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": "It is May."},
        {"role": "user", "content": "Weather?"},
    ]
    weather = {"name": "weather", "parameters": WEATHER}
    if api == "chat":
        said[-1]["name"] = "Ann Lee"
        tools = [{"type": "function", "function": weather}]
        return {"messages": said, "tools": tools, "user": "ann@example.com", "metadata": {"tags": ["a"]}}
    said[-1]["internal_chat_message_metadata_passthrough"] = {"turn_id": "1"}
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
    return {
        "input": said,
        "tools": [
            {"type": "function", "strict": False, **weather},
            {"type": "custom", "name": "patch", "format": grammar},
            {
                "type": "namespace",
                "name": "notes",
                "description": "Notes.",
                "tools": [{"type": "function", "name": "list"}],
            },
        ],
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "reasoning": {"effort": "xhigh", "summary": "auto", "context": "all_turns"},
        "text": {"verbosity": "low"},
        "prompt_cache_key": "thread",
        "client_metadata": {"turn_id": "1"},
    }


class Loop:
    """Each step is parsed anew, as on another replica, and must pass its model's checks."""

    def __init__(self, api, body=None):
        self.api = api
        self.body = {"model": "auto"} | (body or opening(api))
        self.history = self.body["input" if api == "responses" else "messages"]
        self.calls = []

    def step(self, name, script, *, stream=False):
        """Returns the answer, or a stream's events. An unstreamed answer joins the history, with results."""
        upstream, house = STRICT[name]
        call = parse(self.api, self.body | {"stream": stream}, STRICT).call(strict_model(name), KEY)
        self.calls.append(call)
        check(upstream, sent(call), house, ())
        wire = WIRES[upstream](script, sent(call), len(self.calls), house.ways)
        if stream:
            return payloads(relayed(call, *(data for _, data in wire.events()))[0])
        answer = json.loads(call.reply(json.dumps(wire.whole()).encode()).body)
        self.history += going_on(self.api, answer)
        return answer


def going_on(api, answer):
    if api == "chat":
        said = answer["choices"][0]["message"]
        calls = said.get("tool_calls", ())
        return [said, *({"role": "tool", "tool_call_id": call["id"], "content": "Rain"} for call in calls)]
    if api == "responses":
        calls = [item for item in answer["output"] if "call_id" in item]
        results = [
            {"type": f"{call['type']}_output", "call_id": call["call_id"], "output": "Rain"} for call in calls
        ]
        return [*answer["output"], *results]
    results = [
        {"type": "tool_result", "tool_use_id": each["id"], "content": "Rain"}
        for each in answer["content"]
        if "id" in each
    ]
    reminded = (
        [{"role": "user", "content": [*results, {"type": "text", "text": "Go on."}]}] if results else []
    )
    return [{"role": "assistant", "content": answer["content"]}, *reminded]
