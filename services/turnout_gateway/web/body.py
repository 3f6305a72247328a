"""A request's headers and its body, read within limits."""

import asyncio

from starlette.types import Receive, Scope

from turnout.domain.errors import Refused
from turnout_gateway.access import Headers
from turnout_gateway.failures import TryLater
from turnout_gateway.gateway import Gateway

SMALL_BODY_BYTES = 64 << 10
"""A body up to this size is taken even when large ones have filled `server.max_buffered_bytes`."""


def headers_of(scope: Scope) -> dict[str, str]:
    """Values are read as UTF-8."""
    return {name.decode(): value.decode(errors="backslashreplace") for name, value in scope["headers"]}


class Upload:
    """One body. It counts against the gateway's memory for bodies until the `with` block ends."""

    def __init__(
        self, gateway: Gateway, headers: Headers, receive: Receive, limit_bytes: int | None = None
    ) -> None:
        self._gateway = gateway
        self._headers = headers
        self._receive = receive
        self._limit_bytes = limit_bytes or gateway.config.settings.server.max_body_bytes
        self._bytes = 0

    def __enter__(self) -> "Upload":
        return self

    def __exit__(self, *_: object) -> None:
        self._gateway.buffered_bytes -= self._bytes

    async def read(self) -> bytes:
        """Raises `Refused` as soon as the body is known to be too large or too slow."""
        if self._headers.get("content-encoding", "identity").lower() != "identity":
            raise Refused("a compressed body is not taken", code="unsupported_encoding", status=415)
        self._require_room(int(self._headers.get("content-length", 0)))
        upload_sec = self._gateway.config.settings.timeouts.upload_sec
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
                    self._gateway.buffered_bytes += len(chunk)
                    if not message.get("more_body"):
                        return b"".join(chunks)
        except TimeoutError:
            message_text = f"the body did not arrive within {upload_sec:g} seconds"
            raise Refused(message_text, code="upload_timeout", status=408) from None

    def _require_room(self, more_bytes: int) -> None:
        gateway, size = self._gateway, self._bytes + more_bytes
        if size > self._limit_bytes:
            raise Refused(f"the body is limited to {self._limit_bytes} bytes", code="too_large", status=413)
        is_full = gateway.buffered_bytes + more_bytes > gateway.config.settings.server.max_buffered_bytes
        if is_full and size > SMALL_BODY_BYTES and gateway.buffered_bytes > self._bytes:
            message = "the gateway holds too many large requests; see server.max_buffered_bytes"
            raise TryLater(message, code="overloaded", status=503, retry_after_ms=1000)
