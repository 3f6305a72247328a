"""How providers and models depart from their API, as data. A model's `quirks` override the table."""

from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import PositiveInt, field_validator

from turnout.config.section import Names, Section

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
REQUEST_FIELDS = frozenset({"model", "messages", "input", "stream"})


class Quirks(Section):
    """The defaults are for a server of which nothing is known."""

    system_messages: Literal["anywhere", "first", "none"] = "first"
    """Where it takes them. Elsewhere they become the user's. Only `anywhere` keeps the role `developer`."""
    alternating_roles: bool = True
    """Whether chat messages of one role that follow each other must be one."""
    answer_after_results: bool = False
    """Whether an assistant message must stand between a tool's result and the user's next words."""
    message_names: bool = True
    short_call_ids: bool = False
    """Whether it takes only nine letters or digits as a tool call's id."""
    max_tools: PositiveInt | None = None
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    reasoning_field: Literal["reasoning_content", "reasoning", "none"] | None = None
    """Where a chat model takes its reasoning back. Unset, where it gave it."""
    demands_reasoning: bool = False
    """Whether each chat message with tool calls must have that field."""
    stand_in_signature: str | None = None
    """What Gemini accepts on a tool call in place of its own `thought_signature`."""
    efforts: tuple[Effort, ...] | None = None
    """The reasoning efforts that it takes."""
    thinking_types: Names | None = None
    """The values of `thinking.type` that a Messages model takes."""
    sampling: Literal["always", "without_reasoning", "never"] = "always"
    """When it takes `temperature`, `top_p` and `top_k`."""
    cache_markers: Literal["needed", "ignored", "refused"] | None = None
    """Unset, a Messages model needs `cache_control` and the others ignore it."""
    billing_header: bool = True
    """Whether a Messages model is sent the line with which Claude Code begins its system prompt."""
    rewrite: bool = False
    """Whether it has only its API's basics, so that even a client of that API is translated for it."""
    drop: Names = ()
    """Top-level fields that it is never sent. These add to the table's."""

    @field_validator("drop")
    @classmethod
    def _leave_the_request(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if taken := REQUEST_FIELDS.intersection(names):
            raise ValueError(f"no call can do without {min(taken)}")
        return names


class Row(NamedTuple):
    quirks: dict[str, Any]
    models: str = ""
    """Patterns for the upstream model's name after its last slash, with dashes for its dots."""
    hosts: str = ""


_OPENAI_HINTS = (
    *("metadata", "store", "service_tier", "safety_identifier", "verbosity"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
)
_THREE_EFFORTS = ("low", "medium", "high")
_OPENAI = {
    "system_messages": "anywhere",
    "alternating_roles": False,
    "reasoning_field": "none",
    "max_tools": 128,
}
_MISTRAL = {
    "short_call_ids": True,
    "answer_after_results": True,
    "message_names": False,
    "reasoning_field": "none",
    "efforts": (),
    "cache_markers": "refused",
    "max_tokens_field": "max_tokens",
    "drop": (*_OPENAI_HINTS, "user"),
}
_MISTRAL_MODELS = "*mistral* *ministral* *magistral* *devstral* *codestral* *mixtral* *pixtral*"
_GEMINI = {
    "stand_in_signature": "skip_thought_signature_validator",
    "reasoning_field": "none",
    "drop": _OPENAI_HINTS,
}
_REASONS_IN_LOOPS = {"reasoning_field": "reasoning_content", "demands_reasoning": True}
_CLOSED_HOST = {
    "reasoning_field": "reasoning",
    "demands_reasoning": False,
    "message_names": False,
    "cache_markers": "refused",
    "drop": _OPENAI_HINTS,
}
_CLAUDE_5 = "*claude-*-5 *claude-*-5-*"
_CLAUDE_WITH_BUDGETS = "*claude-3* *claude-*-4 *claude-*-4-[0-5]*"

TABLE = (
    Row({"drop": ("client_metadata",)}, models="*"),
    Row(_OPENAI, models="gpt-[3-9]* o[1-9] o[1-9]-*", hosts="api.openai.com *.openai.azure.com"),
    Row({"efforts": (), "drop": ("verbosity",)}, models="gpt-[34]*"),
    Row(
        {"max_tokens_field": "max_completion_tokens", "sampling": "without_reasoning"},
        models="gpt-[5-9]* o[1-9] o[1-9]-*",
    ),
    Row({"efforts": _THREE_EFFORTS, "sampling": "never", "drop": ("verbosity",)}, models="o[1-9] o[1-9]-*"),
    Row(
        {"efforts": ("minimal", *_THREE_EFFORTS), "sampling": "never"},
        models="gpt-5 gpt-5-mini* gpt-5-nano* gpt-5-20*",
    ),
    Row({"cache_markers": "needed"}, models="*claude*"),
    Row(
        {"thinking_types": ("adaptive",), "sampling": "never", "system_messages": "anywhere"},
        models=_CLAUDE_5,
    ),
    Row(
        {"thinking_types": ("adaptive", "disabled"), "sampling": "never"},
        models="*claude-*-4-[78]* *claude-haiku-5* *claude-opus-5 *claude-sonnet-5",
    ),
    Row({"efforts": (*_THREE_EFFORTS, "max"), "sampling": "without_reasoning"}, models="*claude-*-4-6*"),
    Row(
        {
            "thinking_types": ("enabled", "disabled"),
            "efforts": (),
            "sampling": "without_reasoning",
            "system_messages": "first",
        },
        models=_CLAUDE_WITH_BUDGETS,
    ),
    Row({"efforts": _THREE_EFFORTS}, models="*claude-opus-4-5*"),
    Row(_MISTRAL, models=_MISTRAL_MODELS, hosts="*.mistral.ai"),
    Row(_GEMINI, models="gemini*", hosts="generativelanguage.googleapis.com"),
    Row(_REASONS_IN_LOOPS, models="deepseek* kimi*", hosts="api.deepseek.com api.moonshot.*"),
    Row({"system_messages": "none"}, models="gemma-2* gemma2*"),
    Row({"billing_header": False}, models="deepseek* kimi* qwen* glm* minimax* *llama* gemma* gpt-oss*"),
    Row(_CLOSED_HOST, hosts="api.groq.com api.cerebras.ai"),
)
"""Each row that matches is laid over those before it."""


def quirks_of(endpoint: str | None, upstream_model: str, written: Quirks) -> Quirks:
    host = urlsplit(endpoint or "").hostname or ""
    name = upstream_model.rpartition("/")[2].lower().replace(".", "-")
    layers = [row.quirks for row in TABLE if _matches(name, row.models) or _matches(host, row.hosts)]
    layers.append(written.model_dump(exclude_unset=True))
    dropped = dict.fromkeys(field for layer in layers for field in layer.get("drop", ()))
    merged = {key: value for layer in layers for key, value in layer.items()}
    return Quirks.model_validate(merged | {"drop": (*dropped,)})


def _matches(name: str, patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())
