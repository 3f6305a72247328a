"""Signed trace ids, keyed hashes that stand in for users and text, and the names of things in stores."""

import hmac
import re
from base64 import urlsafe_b64encode
from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from turnout.domain.errors import Refused

DEFAULT_APPLICATION = "default"
"""The application of a request that names none, and of a record that names none."""
FIRST_DEPLOYMENT = "primary"
"""The name of the deployment of a model that has one `endpoint`."""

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


@lru_cache(maxsize=8192)
def group_tag(group: tuple[str, ...]) -> str:
    return _tag("\n".join(group))[:5]


@lru_cache(maxsize=1024)
def model_tag(name: str, edition: str = "") -> str:
    """Each edition of a model has a tag, and so evidence, of its own."""
    return _tag(f"{name}\n{edition}" if edition else name)[:4]


def scoped(name: str, application: str) -> str:
    """An application's own key in a store or a topic."""
    return name if application == DEFAULT_APPLICATION else f"{name}@{application}"


def unscoped(key: str) -> tuple[str, str]:
    name, _, application = key.partition("@")
    return name, application or DEFAULT_APPLICATION


def _tag(text: str) -> str:
    return urlsafe_b64encode(blake2b(text.encode(errors="replace"), digest_size=6).digest()).decode()
