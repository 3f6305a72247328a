"""A client's request: read once, then written for whichever model is tried."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping

import msgspec

from turnout.config.model import Deployment, Model
from turnout.domain.errors import Refused
from turnout.domain.facts import Ask
from turnout_gateway.dialects.ask import ask_of
from turnout_gateway.dialects.call import Call, ChatCall
from turnout_gateway.dialects.chat import CHAT
from turnout_gateway.dialects.dialect import Audience
from turnout_gateway.dialects.errors import Json, Untranslatable
from turnout_gateway.dialects.fields import Fields, as_object, decode_body, encode
from turnout_gateway.dialects.form import Reasoning
from turnout_gateway.dialects.marks import Marker, mark_of, may_hold_marks, token_of
from turnout_gateway.dialects.messages import MESSAGES
from turnout_gateway.dialects.params import with_params
from turnout_gateway.dialects.responses import RESPONSES

DIALECTS = {dialect.name: dialect for dialect in (CHAT, RESPONSES, MESSAGES)}
MAX_MODEL_NAME_CHARS = 256

_API_NAMES = {"chat": "chat completions", "responses": "Responses", "messages": "Anthropic Messages"}
_OWN_HEADERS = {"messages": ("anthropic-version", "anthropic-beta")}
_split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Request(ABC):
    """A valid body. It holds prompt text, so it is never stored or logged."""

    ask: Ask
    stream = False
    answers = 1
    """How many answers are asked for, each of up to `ask.max_output_tokens`."""
    trace_id = episode = ""
    """Set once it has been decided. The ids in its answer carry them."""

    def __init__(self, dialect: str, raw: bytes, default_model: str | None) -> None:
        self.dialect = dialect
        self.raw = raw
        self.body = decode_body(raw)
        fields = Fields(self.body)
        self.model = fields.text("model") or default_model or ""
        if not 0 < len(self.model) <= MAX_MODEL_NAME_CHARS:
            raise fields.refuse("model", 'is required: "auto", or the name of a model')

    @abstractmethod
    def _obstacle(self, model: Model, deployment: Deployment) -> str | None: ...

    @abstractmethod
    def _call(self, model: Model, deployment: Deployment, api_key: str | None, stream: bool) -> Call: ...

    def obstacle(self, model: Model) -> str | None:
        """Why some deployment of `model` cannot take this. It may quote a field's name, never its value."""
        for deployment in model.deployments:
            if why := self._obstacle(model, deployment):
                return why
        return None

    def obstacles(self, models: Iterable[Model]) -> dict[str, str]:
        return {model.name: why for model in models if (why := self.obstacle(model))}

    def call(
        self,
        model: Model,
        api_key: str | None,
        *,
        deployment: Deployment | None = None,
        stream: bool | None = None,
    ) -> Call:
        """By default it goes to the model's first deployment, and is streamed as the client asked."""
        if why := self.obstacle(model):
            raise Refused(f"Model {model.name!r} cannot take this request: {why}.", code="untranslatable")
        return self._call(
            model, deployment or model.deployments[0], api_key, self.stream if stream is None else stream
        )

    def _verbatim(self) -> Json:
        """The top-level fields, each still in the client's own bytes."""
        return _split_fields(self.raw)


class ChatRequest(Request):
    """A request in any of the three chat APIs."""

    def __init__(
        self,
        dialect: str,
        raw: bytes,
        models: Collection[str],
        headers: Mapping[str, str],
        default_model: str | None,
    ) -> None:
        super().__init__(dialect, raw, default_model)
        fields = Fields(self.body)
        self._dialect = DIALECTS[dialect]
        self.prompt = self._dialect.read_prompt(fields)
        self.stream = bool(fields.flag("stream"))
        self.answers = self.prompt.answers
        self.ask = ask_of(self.prompt, self.model, models)
        self._headers = {
            name: value
            for name in _OWN_HEADERS.get(dialect, ("openai-beta",))
            if (value := headers.get(name))
        }
        self._obstacles: dict[str, str | None] = {}
        self._unsent: dict[str, Json] = {}
        """Translations that the search for obstacles has already made."""

    def _obstacle(self, model: Model, deployment: Deployment) -> str | None:
        if deployment.api not in self._obstacles:
            self._obstacles[deployment.api] = self._find_obstacle(model, deployment)
        return self._obstacles[deployment.api]

    def _find_obstacle(self, model: Model, deployment: Deployment) -> str | None:
        if deployment.api == "embeddings":
            return "it makes embeddings, not answers"
        if self.prompt.state and any(
            reasoning.signature and reasoning.origin != deployment.api
            for turn in self.prompt.turns
            for reasoning in turn.having(Reasoning)
        ):
            return f"the {_API_NAMES[deployment.api]} API cannot read reasoning that another API signed"
        if deployment.api != self.dialect:
            try:
                self._unsent[deployment.id] = self._translated(model, deployment)
            except Untranslatable as what:
                return f"the {_API_NAMES[deployment.api]} API cannot express {what}"
        return None

    def _call(self, model: Model, deployment: Deployment, api_key: str | None, stream: bool) -> Call:
        same = deployment.api == self.dialect
        body = (
            self._forwarded(deployment)
            if same
            else self._unsent.pop(deployment.id, {}) or self._translated(model, deployment)
        )
        body["model"] = deployment.upstream_model
        if stream != self.stream or (stream and not same):
            body["stream"] = stream
        if not stream:
            body.pop("stream_options", None)
        elif deployment.api == "chat":
            options = as_object(self.body.get("stream_options")) if same else {}
            body["stream_options"] = {**options, "include_usage": True}
        marker = Marker(
            mark_of(model.name), token_of(self.episode), self.trace_id, self._dialect.max_id_chars
        )
        audience = Audience(self.body, self.prompt, marker, secrets.token_hex(8), int(time.time()))
        call = ChatCall(
            deployment,
            api_key,
            encode(with_params(body, model.params)),
            stream=stream,
            input_tokens=self.ask.input_tokens,
            client=self._dialect,
            upstream=DIALECTS[deployment.api],
            audience=audience,
        )
        if same:
            call.headers.update(self._headers)
        return call

    def _forwarded(self, deployment: Deployment) -> Json:
        body = self._verbatim()
        if may_hold_marks(self.raw):
            restored = msgspec.json.decode(self.raw)
            self._dialect.restore(restored, deployment.model)
            body.update({key: value for key, value in restored.items() if value != self.body[key]})
        if deployment.api == "chat" and deployment.max_tokens_field:
            body.pop("max_tokens", None)
            body.pop("max_completion_tokens", None)
            if self.prompt.max_output_tokens:
                body[deployment.max_tokens_field] = self.prompt.max_output_tokens
        return body

    def _translated(self, model: Model, deployment: Deployment) -> Json:
        if self.prompt.native:
            raise Untranslatable(f"`{self.prompt.native[0]}`")
        body = DIALECTS[deployment.api].write_prompt(self.prompt, model, deployment)
        if clashes := body.keys() & self.prompt.unknown.keys():
            raise Untranslatable(f"`{min(clashes)}`, which has a meaning of its own there")
        return body | self.prompt.unknown
