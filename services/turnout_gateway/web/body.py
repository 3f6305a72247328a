"""A request's headers and its body, read within limits."""

import asyncio

from starlette.types import Receive, Scope

from turnout.domain.errors import Refused
from turnout_gateway.providers.failures import TryLater
from turnout_gateway.request.access import Headers
from turnout_gateway.runtime.config import ConfigInForce

SMALL_BODY_BYTES = 64 << 10
"""A body up to this size is taken even when large ones have filled `server.max_buffered_bytes`."""


def headers_of(scope: Scope) -> dict[str, str]:
    """Values are read as UTF-8."""
    return {name.decode(): value.decode(errors="backslashreplace") for name, value in scope["headers"]}


class Uploads:
    """The gateway's memory for the bodies that it is reading or serving."""

    def __init__(self, config: ConfigInForce) -> None:
        self.config = config
        self.buffered_bytes = 0


class Upload:
    """One body. It counts among `uploads` until the `with` block ends."""

    def __init__(
        self, uploads: Uploads, headers: Headers, receive: Receive, limit_bytes: int | None = None
    ) -> None:
        """The default limit is `server.max_body_bytes`."""
        self._uploads = uploads
        self._headers = headers
        self._receive = receive
        self._limit_bytes = limit_bytes or uploads.config.current.settings.server.max_body_bytes
        self._bytes = 0

    def __enter__(self) -> "Upload":
        return self

    def __exit__(self, *_: object) -> None:
        self._uploads.buffered_bytes -= self._bytes

    async def read(self) -> bytes:
        """Raises `Refused` as soon as the body is known to be too large or too slow."""
        if self._headers.get("content-encoding", "identity").lower() != "identity":
            raise Refused("a compressed body is not taken", code="unsupported_encoding", status=415)
        self._require_room(int(self._headers.get("content-length", 0)))
        upload_sec = self._uploads.config.current.settings.timeouts.upload_sec
        chunks = []
        try:
            async with asyncio.timeout(upload_sec):
                while True:
                    message = await self._receive()
                    if message["type"] == "http.disconnect":
                        raise Refused("the client left before it had sent its body", code="incomplete_body")
                    chunks.append(chunk := message.get("body", b""))
                    self._require_room(len(chunk))
                    self._bytes += len(chunk)
                    self._uploads.buffered_bytes += len(chunk)
                    if not message.get("more_body"):
                        return b"".join(chunks)
        except TimeoutError:
            message_text = f"the body did not arrive within {upload_sec:g} seconds"
            raise Refused(message_text, code="upload_timeout", status=408) from None

    def _require_room(self, more_bytes: int) -> None:
        uploads, size = self._uploads, self._bytes + more_bytes
        if size > self._limit_bytes:
            raise Refused(f"the body is limited to {self._limit_bytes} bytes", code="too_large", status=413)
        is_full = (
            uploads.buffered_bytes + more_bytes > uploads.config.current.settings.server.max_buffered_bytes
        )
        if is_full and size > SMALL_BODY_BYTES and uploads.buffered_bytes > self._bytes:
            message = "the gateway holds too many large requests; see server.max_buffered_bytes"
            raise TryLater(message, code="overloaded", status=503, retry_after_ms=1000)
