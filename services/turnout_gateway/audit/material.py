"""The part of a request and its answers that a judge is shown, which is bounded however large they are."""

from collections.abc import Mapping, Sequence

from turnout.config.model import Model
from turnout_gateway.audit.answers import answer_text
from turnout_gateway.dialects.errors import Json
from turnout_gateway.dialects.fields import to_text
from turnout_gateway.dialects.form import Image, Prompt, Text, Tool, Turn
from turnout_gateway.dialects.tokens import text_tokens

MAX_TOKENS = 16_000
ANSWERS_SHARE, TOOLS_SHARE = 1 / 2, 1 / 8
"""The most of that room which each may take. The conversation has the rest."""
MAX_TURNS = 12
MAX_IMAGES = 4


def room_in(judge: Model) -> int:
    """In tokens. A third of a small context is left for the instructions and the verdict."""
    return min(MAX_TOKENS, judge.window_tokens * 2 // 3) if judge.window_tokens else MAX_TOKENS


def most_added_tokens(prompt: Prompt, answer_tokens: int, room_tokens: int) -> int:
    """By which an answer that is still to come, and the tools that it calls, can make the material grow."""
    tools_tokens = min(text_tokens(to_text(prompt.tools)), TOOLS_SHARE * room_tokens) if prompt.tools else 0
    return int(min(answer_tokens, ANSWERS_SHARE * room_tokens) + tools_tokens)


def material(prompt: Prompt, answers: Mapping[str, str], room_tokens: int = MAX_TOKENS) -> Json:
    """The conversation, the tools and `answers` under their own names, in about `room_tokens`."""
    texts = _fitted(list(answers.values()), int(ANSWERS_SHARE * room_tokens))
    shown: Json = {}
    if prompt.tools:
        shown["tools"] = _tools(prompt.tools, "\n".join(answers.values()), int(TOOLS_SHARE * room_tokens))
    if prompt.format:
        (shown["json_schema"],) = _fitted(
            [to_text(prompt.format.schema or {})], int(TOOLS_SHARE * room_tokens)
        )
    turns = _chosen(prompt.turns)
    left_tokens = room_tokens - sum(map(text_tokens, [*texts, to_text(shown)]))
    contents = _fitted([answer_text(turn.parts) for turn in turns], left_tokens)
    conversation = [{"role": turn.role, "content": text} for turn, text in zip(turns, contents, strict=True)]
    return {"conversation": conversation, **shown, **dict(zip(answers, texts, strict=True))}


def images(prompt: Prompt) -> list[Image]:
    return [image for turn in _chosen(prompt.turns) for image in turn.having(Image)][-MAX_IMAGES:]


def _chosen(turns: Sequence[Turn]) -> list[Turn]:
    """The opening, the user's last words, which may lie far back in an agent's run, and the latest turns."""
    if len(turns) <= MAX_TURNS:
        return list(turns)
    asked = [at for at, turn in enumerate(turns) if turn.role == "user" and turn.having(Text)]
    kept = {0, *asked[:1], *asked[-1:], *range(len(turns) + 3 - MAX_TURNS, len(turns))}
    gap = Turn("system", [Text("[messages left out for grading]")])
    return [turn if at in kept else gap for at, turn in enumerate(turns) if at in kept or at - 1 in kept]


def _tools(tools: Sequence[Tool], answers: str, room_tokens: int) -> list[Tool | str]:
    """If they do not all fit: those that an answer calls, and the others' names."""
    if text_tokens(to_text(tools)) <= room_tokens:
        return list(tools)
    called = [to_text(tool) for tool in tools if f"{tool.name}(" in answers]
    return [*_fitted([*called, f"All the tools: {', '.join(tool.name for tool in tools)}"], room_tokens)]


def _fitted(texts: Sequence[str], room_tokens: int) -> list[str]:
    """Short texts stay whole. The long share what is left, and each keeps its start and its end."""
    sizes, fitted = [text_tokens(text) for text in texts], list(texts)
    for done, at in enumerate(sorted(range(len(texts)), key=sizes.__getitem__)):
        share = max(room_tokens, 0) // (len(texts) - done)
        if sizes[at] > share:
            text, half = texts[at], len(texts[at]) * share // sizes[at] // 2
            fitted[at] = f"{text[:half]} [cut for grading] {text[len(text) - half :]}"
        room_tokens -= min(sizes[at], share)
    return fitted
