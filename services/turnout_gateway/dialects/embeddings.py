"""`/v1/embeddings`. Vectors of different models do not compare, so the model is always named."""

from typing import Any

import msgspec

from turnout.config.model import Deployment, Model
from turnout.domain.errors import Refused
from turnout.domain.events import Usage
from turnout.domain.facts import Ask
from turnout_gateway.dialects.call import Call, Reply
from turnout_gateway.dialects.charges import reported_cost_usd
from turnout_gateway.dialects.errors import BadAnswer
from turnout_gateway.dialects.fields import Fields, as_count, as_object, decode_answer, encode
from turnout_gateway.dialects.form import Answer
from turnout_gateway.dialects.params import with_params
from turnout_gateway.dialects.request import Request
from turnout_gateway.dialects.tokens import text_tokens


class _Vectors(msgspec.Struct):
    """An answer whose numbers are left unread."""

    data: list[msgspec.Raw]
    usage: object = None


class EmbeddingsCall(Call):
    def _reply(self, raw: bytes) -> Reply:
        try:
            vectors = msgspec.json.decode(raw, type=_Vectors)
        except (ValueError, RecursionError):
            decode_answer(raw)
            raise BadAnswer("it has no `data`") from None
        counts = as_object(vectors.usage)
        tokens = as_count(counts.get("prompt_tokens")) or as_count(counts.get("total_tokens"))
        usd = reported_cost_usd(counts)
        usage = Usage(input_tokens=tokens or self.input_tokens, reported_cost_usd=usd, estimated=not tokens)
        return Reply(raw, usage, Answer(), None)


class EmbeddingsRequest(Request):
    def __init__(self, raw: bytes, default_model: str | None) -> None:
        super().__init__("embeddings", raw, default_model)
        fields = Fields(self.body)
        if self.model == "auto":
            message = "Embeddings need a named model, because the vectors of two models cannot be compared."
            raise Refused(message, code="invalid_field", field="model")
        self.ask = Ask(model=self.model, input_tokens=_input_tokens(fields), user=fields.text("user"))

    def _obstacle(self, model: Model, deployment: Deployment) -> str | None:
        return "the Anthropic Messages API has no embeddings" if deployment.api == "messages" else None

    def _call(self, model: Model, deployment: Deployment, api_key: str | None, stream: bool) -> Call:
        body = encode(
            with_params(self._verbatim() | {"model": deployment.upstream_model}, model.params, "embeddings")
        )
        return EmbeddingsCall(deployment, api_key, body, "embeddings", "embeddings", self.ask.input_tokens)


def _input_tokens(fields: Fields) -> int:
    given = fields.json.get("input")
    inputs: list[Any] = given if isinstance(given, list) else [given]
    kinds = set(map(type, inputs))
    if kinds == {str}:
        return text_tokens(" ".join(inputs))
    if kinds == {int}:
        return len(inputs)
    if kinds == {list}:
        return sum(map(len, inputs))
    raise fields.refuse("input", "must be a string, or an array of strings, of tokens or of token arrays")
