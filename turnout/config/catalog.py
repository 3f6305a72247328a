"""`models.yaml`: the models that Turnout may call, their prices and their abilities."""

import re
from typing import Annotated, Literal
from urllib.parse import parse_qs, urlsplit

from pydantic import Field, JsonValue, field_validator

from turnout.config.model import Api, Deployment, Model
from turnout.config.quirks import REQUEST_FIELDS, Quirks, quirks_of
from turnout.config.section import Name, Names, Section
from turnout.domain.ids import FIRST_DEPLOYMENT
from turnout.domain.names import label_key, likely_mend
from turnout.domain.prices import Prices

MAX_MODELS = 64
AUTO = "auto"
FEATURES = ("tools", "json_schema", "vision", "audio", "video", "documents", "reasoning", "builtin_tools")
"""What a request can need of a model."""
_LONG_CONTEXT = re.compile(r"long-context-(\d+)([km])")
_OTHER_WORDS = {
    "builtin_tools": "search|computer|interpreter|built|server",
    "tools": "function|tool",
    "json_schema": "json|schema|structured|format",
    "vision": "image|picture|multimodal",
    "documents": "pdf|file",
    "reasoning": "think|reason",
    "audio": "speech|voice|audio",
}
_NOT_PARAMS = REQUEST_FIELDS | {"stream_options"}
_CREDENTIAL_PARAMETERS = {"key", "api-key", "apikey", "token", "access-token"}

Price = Annotated[float, Field(ge=0, le=1000)]
Score = Annotated[float, Field(ge=0, le=10)]
_API_BY_PATH: dict[str, Api] = {
    "responses": "responses",
    "messages": "messages",
    "embeddings": "embeddings",
}


def _feature(name: str) -> str:
    return label_key(name).replace("-", "_")


class ModelEntry(Section):
    """A model as it is written, with the keys of its one deployment among its own."""

    name: Name
    endpoint: str | None = None
    cost_per_1k_input: Price
    cost_per_1k_output: Price
    cost_per_1k_cached_input: Price | None = None
    cost_per_1k_cache_write: Price | None = None
    capabilities: Names = ()
    supports: Names = ()
    latency_p95_ms: Annotated[float, Field(ge=0)] | None = None
    api_key_env: str | None = None
    upstream_model: str | None = None
    params: dict[Name, JsonValue] = Field(default_factory=dict)
    """Set in the body of each call, in the terms of the model's own API."""
    context_tokens: Annotated[int, Field(gt=0)] | None = None
    max_output_tokens: Annotated[int, Field(gt=0)] | None = None
    reasoning_strength: Score | None = None
    knowledge_breadth: Score | None = None
    declared_api: Api | None = Field(None, alias="api")
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """The spelling that a chat-completions model takes. Unset, its quirks decide."""
    key_header: Name | None = None
    """The header that carries the bare key, where that is not the API's usual one."""
    quirks: Quirks = Field(default_factory=Quirks)
    """Laid over what Turnout knows of its endpoint and its upstream model."""

    @field_validator("name")
    @classmethod
    def _can_be_asked_for(cls, name: str) -> str:
        if not name.isascii():
            raise ValueError("should be ASCII, since it travels in a header; upstream_model may be any text")
        if name.partition(":")[0] == AUTO:
            raise ValueError(f"{name!r} asks Turnout to choose, so no model can have that name")
        return name

    @field_validator("params")
    @classmethod
    def _leave_the_request_alone(cls, params: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := _NOT_PARAMS & params.keys():
            raise ValueError(f"{min(taken)} belongs to the request, so it cannot be set for every call")
        return params

    @field_validator("api_key_env")
    @classmethod
    def _a_variables_name(cls, name: str) -> str:
        if not name.isidentifier():
            raise ValueError("should be the name of the variable that holds the key, such as OPENAI_API_KEY")
        return name

    @field_validator("supports")
    @classmethod
    def _known_features(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if (feature := _feature(name)) not in FEATURES:
                meant = next((key for key, words in _OTHER_WORDS.items() if re.search(words, feature)), None)
                raise ValueError(f"{name!r} is not known; {likely_mend(meant or feature, FEATURES)}")
        return names

    @field_validator("endpoint")
    @classmethod
    def _web_address_without_credentials(cls, endpoint: str) -> str:
        url = urlsplit(endpoint.strip())
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("should be a URL such as http://127.0.0.1:8080/v1")
        if url.username or _CREDENTIAL_PARAMETERS & {label_key(name) for name in parse_qs(url.query)}:
            raise ValueError("holds a credential; put the key in a variable and name that in api_key_env")
        return endpoint.strip()

    def model(self) -> Model:
        capabilities = frozenset(map(label_key, self.capabilities))
        found = filter(None, map(_LONG_CONTEXT.fullmatch, capabilities))
        sizes = [int(size[1]) * (1000 if size[2] == "k" else 1_000_000) for size in found]
        return Model(
            name=self.name,
            upstream_model=self.upstream_model or self.name,
            params=self.params,
            capability_keys=capabilities,
            support_keys=frozenset(map(_feature, self.supports)),
            window_tokens=self.context_tokens or max(sizes, default=None),
            max_output_tokens=self.max_output_tokens,
            reasoning_strength=self.reasoning_strength,
            knowledge_breadth=self.knowledge_breadth,
            latency_p95_ms=self.latency_p95_ms,
            deployments=(self._deployment(),),
        )

    def _deployment(self) -> Deployment:
        path = urlsplit(self.endpoint or "").path.rstrip("/")
        by_path: Api = _API_BY_PATH.get(path.rpartition("/")[2], "chat")
        read, write = self.cost_per_1k_cached_input, self.cost_per_1k_cache_write
        quirks = quirks_of(self.endpoint, self.upstream_model or self.name, self.quirks)
        return Deployment(
            model=self.name,
            name=FIRST_DEPLOYMENT,
            endpoint=self.endpoint,
            api=self.declared_api or by_path,
            upstream_model=self.upstream_model or self.name,
            api_key_env=self.api_key_env,
            key_header=self.key_header,
            max_tokens_field=self.max_tokens_field or quirks.max_tokens_field,
            quirks=quirks,
            prices=Prices(
                input=self.cost_per_1k_input,
                output=self.cost_per_1k_output,
                cached_input=self.cost_per_1k_input if read is None else read,
                cache_write=self.cost_per_1k_input if write is None else write,
            ),
        )


class ModelsFile(Section):
    models: Annotated[tuple[ModelEntry, ...], Field(min_length=1, max_length=MAX_MODELS)]
