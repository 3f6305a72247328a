"""The one internal form: every dialect is read into it, and written from it when two differ."""

from typing import Literal, Self, TypeVar

from msgspec import Struct, field

from turnout.domain.events import Usage
from turnout_gateway.dialects.errors import Json

Role = Literal["system", "user", "assistant"]
Finish = Literal["stop", "length", "tool_calls", "content_filter"]
_Kind = TypeVar("_Kind")
_NEEDS = {"image": "vision", "audio": "audio", "video": "video", "file": "documents", "document": "documents"}


class Text(Struct):
    text: str


class Refusal(Struct):
    text: str


class Image(Struct):
    url: str
    """A web address or a `data:` URL."""
    detail: str | None = None


class Document(Struct):
    url: str
    name: str | None = None


class ToolCall(Struct):
    id: str
    name: str
    arguments: str = ""
    """JSON text, as the model wrote it."""


class ToolResult(Struct):
    call_id: str
    parts: list["Part"]
    failed: bool = False


class Reasoning(Struct):
    """A model's thinking. With a signature it is state that only the API `origin` can take back."""

    text: str = ""
    origin: str = ""
    id: str = ""
    signature: str = ""


class Opaque(Struct):
    """Content that only its own dialect can express."""

    kind: str
    tokens: int = 0


Part = Text | Refusal | Image | Document | ToolCall | ToolResult | Reasoning | Opaque


class Turn(Struct):
    """One message. Tool results travel in user turns."""

    role: Role
    parts: list[Part]

    def having(self, kind: type[_Kind]) -> list[_Kind]:
        return [part for part in self.parts if isinstance(part, kind)]


class Tool(Struct):
    name: str
    description: str | None
    parameters: Json | None
    strict: bool | None = None


class Format(Struct):
    """A request for JSON: any object when `schema` is None."""

    schema: Json | None = None
    name: str = "answer"
    description: str | None = None
    strict: bool | None = None


class Prompt(Struct, kw_only=True):
    turns: list[Turn] = []
    tools: list[Tool] = []
    tool_choice: str | None = None
    """`auto`, `none` or `required`."""
    forced_tool: str | None = None
    parallel_tools: bool | None = None
    format: Format | None = None
    max_output_tokens: int | None = None
    answers: int = 1
    temperature: float | None = None
    top_p: float | None = None
    stop: list[str] = []
    effort: str | None = None
    verbosity: str | None = None
    user: str | None = None
    wants_summary: bool = False
    """Whether the client asks to be shown the model's reasoning."""
    openai: Json = {}
    """Settings that chat completions and Responses spell alike."""
    state: list[str] = []
    """Signatures and ids of what a provider keeps, with their marks, latest last."""
    unknown: Json = {}
    """Top-level fields that Turnout has never heard of. They go to any model as they are."""
    native: list[str] = []
    """The paths of whatever only the client's own dialect can express."""
    requires: set[str] = field(default_factory=set)
    """What a model must support, beyond what the settings above show."""

    def add_builtin_tool(self, path: str) -> None:
        """Notes a tool of a kind that one API defines, such as its web search."""
        self.native.append(path)
        self.requires |= {"tools", "builtin_tools"}

    def require_for(self, part_type: str) -> None:
        """Notes what a model needs to take a part of this type, even a type that Turnout has not heard of."""
        self.requires.update(need for word, need in _NEEDS.items() if word in part_type)

    def add(self, role: Role, parts: list[Part]) -> None:
        """Adds a message. One answer in several pieces is one turn, and so are the results of its calls."""
        last = self.turns[-1] if self.turns else None
        if last and last.role == role and (role == "assistant" or _is_result(last.parts[-1:])):
            last.parts += parts
        else:
            self.turns.append(Turn(role, parts))


def _is_result(parts: list[Part]) -> bool:
    return bool(parts) and isinstance(parts[0], ToolResult)


class Answer(Struct, kw_only=True):
    id: str = ""
    model: str = ""
    parts: list[Part] = []
    finish: Finish = "stop"
    usage: Usage | None = None
    """None when the provider reported none."""
    unknown: Json = {}

    @property
    def text(self) -> str:
        return text_of(self.parts, "")

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    def settle(self) -> Self:
        """Says `tool_calls` where the provider only said that the model stopped."""
        if self.finish == "stop" and self.tool_calls:
            self.finish = "tool_calls"
        return self


class Arguments(Struct):
    """In a stream, more of the latest tool call's arguments."""

    text: str


Delta = Text | Refusal | Reasoning | ToolCall | Arguments | Opaque
"""A step of a streamed answer. Parts come one after another, and a signature ends its reasoning."""


def text_of(parts: list[Part], between: str = "\n") -> str:
    return between.join([part.text for part in parts if isinstance(part, Text | Refusal)])


def split_data_url(url: str) -> tuple[str, str] | None:
    """The media type and the base64 text of a `data:` URL."""
    if not url.startswith("data:"):
        return None
    head, found, data = url.partition(";base64,")
    return (head.removeprefix("data:").partition(";")[0], data) if found else None
