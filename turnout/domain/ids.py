"""Keyed hashes, which stand in for users and text, and signed trace ids."""

import hmac
import re
from collections.abc import Sequence
from typing import NamedTuple

from turnout.domain.errors import Refused

NONCE_BYTES = 7
NO_SESSION = "0" * 16
"""The session of a first turn that names no user and no conversation: it stands alone."""

# A trace id is 64 hex digits: format version (2), time in ms (12), session (16), nonce (14), signature (20).
_TRACE_ID = re.compile(r"01[0-9a-f]{62}")
_SIGNED = 44


class TraceParts(NamedTuple):
    time_ms: int
    session: str


def trace_parts(trace_id: str) -> TraceParts:
    """Reads a trace id that has been verified. Ids sort by their time."""
    return TraceParts(int(trace_id[2:14], 16), trace_id[14:30])


def trace_prefix(time_ms: int) -> str:
    """A text that sorts after every id made before `time_ms`, and before all the others."""
    return f"01{time_ms:012x}"


def partition_key(trace_id: str) -> str:
    """The same for every trace of a session, and spread evenly for traces that have none."""
    session = trace_id[14:30]
    return trace_id[30:_SIGNED] if session == NO_SESSION else session


class Keyring:
    def __init__(self, secret: bytes, signing_keys: Sequence[bytes] = ()) -> None:
        self.secret = secret
        self._signing_keys = [hmac.digest(key, b"trace-id", "sha256") for key in signing_keys or [secret]]

    def digest(self, *parts: str) -> str:
        """Eight bytes of a keyed SHA-256, in hex."""
        message = "".join(f"{len(part)}:{part}" for part in parts).encode(errors="surrogatepass")
        return hmac.digest(self.secret, message, "sha256")[:8].hex()

    def new_trace_id(self, time_ms: int, session: str, nonce: bytes) -> str:
        body = f"{trace_prefix(time_ms)}{session}{nonce.hex()}"
        return body + _signature(self._signing_keys[0], body)

    def verify(self, trace_id: str) -> TraceParts:
        if not _TRACE_ID.fullmatch(trace_id):
            message = "trace_id is malformed: send the value of the X-Router-Trace-ID header"
            raise Refused(message, code="malformed_trace_id", field="trace_id")
        body, signature = trace_id[:_SIGNED], trace_id[_SIGNED:]
        if not any(hmac.compare_digest(signature, _signature(key, body)) for key in self._signing_keys):
            message = "trace_id has a wrong signature: this deployment did not issue it"
            raise Refused(message, code="forged_trace_id", field="trace_id")
        return trace_parts(trace_id)


def _signature(key: bytes, body: str) -> str:
    return hmac.digest(key, body.encode(), "sha256")[:10].hex()
