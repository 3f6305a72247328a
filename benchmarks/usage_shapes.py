"""Providers' answers, by what they say was used, each with its cost worked out from the list prices.

It imports nothing of Turnout's, since it is also read in LiteLLM's environment.
"""

from typing import Any, NamedTuple

Json = dict[str, Any]


class Shape(NamedTuple):
    name: str
    api: str
    price_as: str
    micro_usd: float
    """Tokens times dollars for a million. A search at $10 a thousand is 10,000."""
    usage: Json
    service_tier: str = "default"
    tool_calls: tuple[Json, ...] = ()

    @property
    def answer(self) -> Json:
        head = {"id": "answer_1", "model": self.price_as.partition("/")[2], "usage": self.usage}
        if self.api == "messages":
            content = [{"type": "text", "text": "Hi"}]
            return head | {
                "type": "message",
                "role": "assistant",
                "content": content,
                "stop_reason": "end_turn",
            }
        head["service_tier"] = self.service_tier
        if self.api == "chat":
            choice = {"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
            return head | {"object": "chat.completion", "created": 1, "choices": [choice]}
        text = {"type": "output_text", "text": "Hi", "annotations": []}
        said = {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "content": [text],
        }
        echoed = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "created_at": 1}
        return (
            head | echoed | {"object": "response", "status": "completed", "output": [*self.tool_calls, said]}
        )


def _messages(fresh: int, output: int, read: int = 0, minutes: int = 0, hour: int = 0, **more: Any) -> Json:
    return {
        "input_tokens": fresh,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": minutes + hour,
        "cache_creation": {"ephemeral_5m_input_tokens": minutes, "ephemeral_1h_input_tokens": hour},
        **more,
    }


def _chat(prompt: int, output: int, read: Json | None = None, said: Json | None = None, **more: Any) -> Json:
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": read,
        "completion_tokens_details": said,
        **more,
    }


def _responses(prompt: int, output: int, cached: int = 0, written: int = 0) -> Json:
    return {
        "input_tokens": prompt,
        "output_tokens": output,
        "total_tokens": prompt + output,
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
        "output_tokens_details": {"reasoning_tokens": 0},
    }


def _web(**action: str) -> Json:
    return {"id": "ws_1", "type": "web_search_call", "status": "completed", "action": action}


SONNET, GPT = "anthropic/claude-sonnet-4-5", "openai/gpt-5"
_COMPACTED = [_messages(180_000, 3500, type="compaction"), _messages(23_000, 1000, type="message")]
_ADVISED = [
    _messages(1000, 100, type="message"),
    _messages(2000, 1000, type="advisor_message", model="claude-opus-4-8"),
    _messages(1500, 200, type="message"),
]
_FALLEN_BACK = [
    _messages(1000, 20, type="message", model="claude-opus-4-8"),
    _messages(1000, 300, type="fallback_message", model="claude-haiku-4-5-20251001"),
]
_SEARCHED = (*[_web(type="search", query="tides")] * 2, _web(type="open_page", url="https://example.com"))
_FILE_SEARCH = {"id": "fs_1", "type": "file_search_call", "status": "completed", "queries": ["tides"]}

# fmt: off
SHAPES = [
    Shape("plain", "messages", SONNET, 1000 * 3 + 500 * 15, _messages(1000, 500, service_tier="standard")),
    Shape("cache-read-and-write", "messages", SONNET, 100 * 3 + 10_000 * 0.3 + 2000 * 3.75 + 200 * 15,
          _messages(100, 200, read=10_000, minutes=2000)),
    Shape("one-hour-cache", "messages", SONNET, 10 * 3 + 100_000 * 6 + 10 * 15,
          _messages(10, 10, hour=100_000)),
    Shape("both-lifetimes", "messages", SONNET, 100 * 3 + 1000 * 3.75 + 3000 * 6 + 100 * 15,
          _messages(100, 100, minutes=1000, hour=3000)),
    Shape("at-the-threshold", "messages", SONNET, 200_000 * 3 + 100 * 15, _messages(200_000, 100)),
    Shape("long-prompt", "messages", SONNET, 250_000 * 6 + 1000 * 22.5, _messages(250_000, 1000)),
    Shape("long-by-its-cache", "messages", SONNET, 1000 * 6 + 200_000 * 0.6 + 500 * 12 + 100 * 22.5,
          _messages(1000, 100, read=200_000, hour=500)),
    Shape("web-searches", "messages", SONNET, 5000 * 3 + 400 * 15 + 3 * 10_000,
          _messages(5000, 400, server_tool_use={"web_search_requests": 3, "web_fetch_requests": 2})),
    Shape("compaction", "messages", SONNET, (180_000 + 23_000) * 3 + (3500 + 1000) * 15,
          _messages(23_000, 1000, iterations=_COMPACTED)),
    Shape("advisor", "messages", "anthropic/claude-sonnet-4-6", 2500 * 3 + 300 * 15 + 2000 * 5 + 1000 * 25,
          _messages(2500, 300, iterations=_ADVISED)),
    Shape("providers-fallback", "messages", "anthropic/claude-opus-4-8", 1000 * 5 + 20 * 25 + 1000 + 300 * 5,
          _messages(1000, 300, iterations=_FALLEN_BACK)),
    Shape("us-only", "messages", "anthropic/claude-opus-4-8", (1000 * 5 + 500 * 25) * 1.1,
          _messages(1000, 500, inference_geo="us")),
    Shape("fast", "messages", "anthropic/claude-opus-5-5", 1000 * 8 + 500 * 40,
          _messages(1000, 500, speed="fast", service_tier="standard")),
    Shape("cached-and-reasoning", "chat", GPT, 2000 * 1.25 + 8000 * 0.125 + 1000 * 10,
          _chat(10_000, 1000, {"cached_tokens": 8000}, {"reasoning_tokens": 700})),
    Shape("priority", "chat", GPT, 1000 * 2.5 + 500 * 20, _chat(1000, 500), "priority"),
    Shape("flex", "chat", GPT, 1000 * 0.625 + 500 * 5, _chat(1000, 500), "flex"),
    Shape("long-chat", "chat", "openai/gpt-5.4", 300_000 * 5 + 1000 * 22.5, _chat(300_000, 1000)),
    Shape("audio", "chat", "openai/gpt-audio", 200 * 2.5 + 800 * 32 + 100 * 10 + 400 * 64,
          _chat(1000, 500, {"audio_tokens": 800}, {"audio_tokens": 400})),
    Shape("rejected-prediction", "chat", "openai/gpt-4o", 1000 * 2.5 + 300 * 10,
          _chat(1000, 300, said={"accepted_prediction_tokens": 50, "rejected_prediction_tokens": 120})),
    Shape("reported", "chat", "openrouter/openai/gpt-4o", 42_100,
          _chat(1000, 500, cost=0.0421, is_byok=False, cost_details={"upstream_inference_cost": 0.04})),
    Shape("reported-own-key", "chat", "openrouter/openai/gpt-4o", 1000 + 20_000,
          _chat(1000, 500, cost=0.001, is_byok=True, cost_details={"upstream_inference_cost": 0.02})),
    Shape("reported-in-ticks", "chat", "x-ai/grok-4", 3775.6, _chat(1000, 10, cost_in_usd_ticks=37_756_000)),
    Shape("searches-and-a-page", "responses", GPT, 8000 * 1.25 + 600 * 10 + 2 * 10_000,
          _responses(8000, 600), tool_calls=_SEARCHED),
    Shape("file-search", "responses", GPT, 2000 * 1.25 + 100 * 10 + 2500,
          _responses(2000, 100), tool_calls=(_FILE_SEARCH,)),
    Shape("cache-write", "responses", "openai/gpt-5.6-terra", 1000 * 2 + 4000 * 0.2 + 5000 * 2.5 + 200 * 12,
          _responses(10_000, 200, cached=4000, written=5000)),
    Shape("long-and-flex", "responses", "openai/gpt-5.4", 300_000 * 2.5 + 1000 * 11.25,
          _responses(300_000, 1000), "flex"),
]
# fmt: on
