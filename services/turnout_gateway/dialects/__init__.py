"""The wire formats of the model APIs, and translation between them. Nothing here does I/O.

`parse_request` gives a `Request`, which makes a `Call` for each model that is tried. The call turns the
provider's bytes into the client's: all at once as a `Reply`, or piece by piece through a `Relay`.
"""

from codecs import BOM_UTF8
from collections.abc import Collection, Mapping

from turnout_gateway.dialects.call import Call, Reply
from turnout_gateway.dialects.embeddings import EmbeddingsRequest
from turnout_gateway.dialects.errors import UpstreamError, error_body
from turnout_gateway.dialects.relay import Relay
from turnout_gateway.dialects.request import ChatRequest, Request
from turnout_gateway.dialects.responses.memory import Memory
from turnout_gateway.dialects.sse import KEEP_ALIVE

__all__ = ["KEEP_ALIVE", "Call", "Relay", "Reply", "Request", "UpstreamError", "error_body", "parse_request"]


def parse_request(
    dialect: str,
    raw: bytes,
    models: Collection[str],
    headers: Mapping[str, str] | None = None,
    *,
    default_model: str | None = None,
    memory: Memory | None = None,
) -> Request:
    """Reads a body of `chat`, `responses`, `messages` or `embeddings`, or raises Refused.

    `models` are the catalogue's names, and `headers` the client's, by their lower-case names.
    """
    raw = raw.removeprefix(BOM_UTF8)
    if dialect == "embeddings":
        return EmbeddingsRequest(raw, default_model)
    return ChatRequest(dialect, raw, models, headers or {}, default_model, memory)
