"""An admin call's body, as JSON or YAML. It is taken as written: `${NAME}` is never expanded."""

import asyncio

import msgspec
from fastapi import Request

from turnout.config.document import MAX_DOCUMENT_BYTES, Document
from turnout.domain.errors import ConfigError
from turnout_gateway.web.dependencies import read_body


async def read_document(request: Request) -> Document:
    """The content type is not relied on, since curl calls everything a form."""
    raw = await read_body(request, MAX_DOCUMENT_BYTES)
    try:
        return Document("body", msgspec.json.decode(raw))
    except RecursionError:
        raise ConfigError("body: nested too deeply") from None
    except ValueError:
        return await asyncio.to_thread(Document.parse, "body", raw)
