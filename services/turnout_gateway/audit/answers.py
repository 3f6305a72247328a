"""What an answer says, and what can be told of two answers without a judge."""

import re
from collections.abc import Sequence

import msgspec

from turnout_gateway.dialects.form import Part, Reasoning, Refusal, Text, ToolCall, ToolResult

CLEARLY_LONGER = 1.2

_THINKING = re.compile(r"<(think|thinking)>.*?(</\1>|\Z)", re.DOTALL)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def answer_text(parts: Sequence[Part]) -> str:
    """What an answer says and which tools it calls, without its reasoning."""
    lines = []
    for part in parts:
        match part:
            case Text(text) | Refusal(text):
                lines.append(text)
            case ToolCall(name=name, arguments=arguments):
                lines.append(f"{name}({arguments})")
            case ToolResult(parts=result):
                lines.append(f"Tool result: {answer_text(result)}")
    return "\n".join(filter(None, lines))


def without_thinking(text: str) -> str:
    """Open models write their reasoning into the answer itself, between tags."""
    return _THINKING.sub("", text).rpartition("</think>")[2].strip()


def said(parts: Sequence[Part]) -> str:
    return without_thinking(answer_text(parts))


def is_comparable(parts: Sequence[Part]) -> bool:
    """False for an answer with audio, an image or anything else that has no text."""
    return all(isinstance(part, Text | Refusal | ToolCall | Reasoning) for part in parts)


def are_same(one: Sequence[Part], other: Sequence[Part]) -> bool:
    """Equal tool calls, whatever is said beside them; with none, equal JSON or equal text."""
    return _substance(one) == _substance(other)


def is_longer(one: Sequence[Part], other: Sequence[Part]) -> bool | None:
    """None if they are about as long."""
    own, others = len(said(one)), len(said(other))
    return own > others if max(own, others) > CLEARLY_LONGER * min(own, others) else None


def _substance(parts: Sequence[Part]) -> object:
    calls = [part for part in parts if isinstance(part, ToolCall)]
    return sorted((call.name, _canonical(call.arguments or "{}")) for call in calls) or _canonical(
        said(parts)
    )


def _canonical(text: str) -> str:
    fenced = _FENCED.fullmatch(text)
    try:
        return msgspec.json.encode(
            msgspec.json.decode(fenced[1] if fenced else text), order="sorted"
        ).decode()
    except (ValueError, RecursionError):
        return text
