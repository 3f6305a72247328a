"""The one seam to model providers. A provider's failure never raises here: it ends up in the `ModelCall`."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from time import monotonic
from typing import Any, Literal
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from turnout.config.gateway import MIB, TimeoutSettings
from turnout.config.model import Deployment, Model
from turnout.domain.errors import Refused
from turnout.domain.events import Attempt, Usage
from turnout_gateway.dialects import Relay, Reply, Request, UpstreamError
from turnout_gateway.providers.failures import (
    Fault,
    client_status,
    drop_frames,
    fault_of,
    read_retry_after_ms,
)
from turnout_gateway.runtime.loopback import is_loopback

MAX_ANSWER_BYTES = 128 * MIB
MAX_ERROR_BYTES = 64 << 10
IDLE_CONNECTION_SEC = 4
"""Many model servers close a connection after five idle seconds, and a call must not race that."""
DRAIN_SEC = 1

Purpose = Literal["answer", "shadow", "judge", "classifier", "probe"]
Write = Callable[[bytes], Awaitable[None]]


class ModelCall:
    """One call to one deployment of a model, and what has come of it so far."""

    def __init__(
        self,
        request: Request,
        model: Model,
        deployment: Deployment,
        api_key: str | None,
        purpose: Purpose = "answer",
        *,
        stream: bool = False,
    ) -> None:
        self.request = request
        self.model = model
        self.deployment = deployment
        self.purpose = purpose
        self.wire = request.call(model, api_key, deployment=deployment, stream=stream)
        self.status: Literal["ok", "error", "cancelled", "rejected"] = "cancelled"
        self.reply: Reply | None = None
        self.relay: Relay | None = None
        self.tail = b""
        """A stream's last bytes, held back so that the trace is recorded before the client sees the end."""
        self.error: Refused | None = None
        self.error_code: str | None = None
        """Safe to log, unlike `error`, whose message may quote the prompt."""
        self.fault: Fault | None = None
        self.retry_after_ms: int | None = None
        self.provider_request_id: str | None = None
        self.first_token_at: float | None = None
        self.started_at = self.ended_at = monotonic()

    @property
    def attempt(self) -> Attempt:
        usage = self._usage()
        return Attempt(
            model=self.model.name,
            deployment=self.deployment.name,
            status=self.status,
            purpose=self.purpose,
            error=self.error_code,
            latency_ms=round((self.ended_at - self.started_at) * 1000),
            usage=usage,
            cost_usd=self.deployment.prices.cost_usd(usage),
            changes=self.wire.changes,
        )

    def fail(self, error: Refused, code: str) -> None:
        self.status, self.error, self.error_code = "error", error, code
        self.fault = fault_of(error, bound=self.request.ask.bound_model is not None)
        error.status = client_status(error.status, self.fault)
        drop_frames(error)

    def _usage(self) -> Usage:
        if self.reply:
            return self.reply.usage
        if self.relay and (self.relay.started or self.status == "cancelled"):
            return self.relay.usage
        if self.status == "cancelled":  # the provider has the prompt, and most charge for it
            return Usage(input_tokens=self.request.ask.input_tokens, estimated=True)
        return (self.error.usage if isinstance(self.error, UpstreamError) else None) or Usage()


class Upstream:
    def __init__(self, timeouts: TimeoutSettings, env: Mapping[str, str]) -> None:
        self.timeouts = timeouts
        self._env = env
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def prepare(
        self,
        request: Request,
        model: Model,
        purpose: Purpose = "answer",
        *,
        deployment: Deployment | None = None,
        stream: bool = False,
    ) -> ModelCall:
        """By default the call goes to the model's first deployment."""
        deployment = deployment or model.deployments[0]
        api_key = self._env.get(deployment.api_key_env, "").strip() if deployment.api_key_env else None
        return ModelCall(request, model, deployment, api_key, purpose, stream=stream)

    def post(self, url: str, body: bytes, headers: Mapping[str, str]) -> Awaitable[aiohttp.ClientResponse]:
        """Redirects are not followed, since they would take the key along."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_CONNECTION_SEC),
                cookie_jar=aiohttp.DummyCookieJar(),  # one client's cookies must not follow another's
                headers={"user-agent": "turnout"},
            )
        return self._session.post(
            url,
            data=body,
            headers=headers,
            allow_redirects=False,
            proxy=_proxy_for(url),
            timeout=_connect_timeout(self.timeouts.connect_sec),
        )

    async def send(
        self, call: ModelCall, write: Write | None = None, timeout_sec: float | None = None
    ) -> None:
        """Makes the call. A stream goes to `write` as it comes, but for `call.tail`."""
        wire, timeouts = call.wire, self.timeouts
        limit_sec = timeout_sec or (timeouts.first_token_sec if wire.stream else timeouts.answer_sec)
        response = None
        call.started_at = monotonic()
        try:
            async with asyncio.timeout(limit_sec) as deadline:
                response = await self.post(wire.url, wire.body, wire.headers)
                headers = response.headers
                call.provider_request_id = headers.get("x-request-id") or headers.get("request-id")
                if response.status >= 300:
                    call.retry_after_ms = read_retry_after_ms(headers)
                    raw = await _read(response, MAX_ERROR_BYTES)
                    call.fail(wire.error(response.status, raw), f"http_{response.status}")
                elif wire.stream:
                    # In a task of its own, a piece wakes two coroutines and not all of the request's dozen.
                    await asyncio.create_task(self._relay(call, response, write or _discard, deadline))
                elif len(raw := await _read(response, MAX_ANSWER_BYTES)) > MAX_ANSWER_BYTES:
                    raise UpstreamError(
                        "The model's answer is too large.", code="answer_too_large", status=502
                    )
                else:
                    call.reply, call.status = wire.reply(raw), "ok"
        except Refused as error:
            call.fail(error, _safe_code(error))
        except _SlowReader as error:
            call.error_code = "slow_reader"
            drop_frames(error)
        except (TimeoutError, aiohttp.ClientError, OSError) as error:
            _break_off(call, *_lost(call.model, error))
            drop_frames(error)
        finally:
            call.ended_at = monotonic()
            if response is not None:
                _let_go(response, finished=call.status == "ok")

    async def _relay(
        self, call: ModelCall, response: aiohttp.ClientResponse, write: Write, deadline: asyncio.Timeout
    ) -> None:
        relay = call.relay = call.wire.relay()
        read, clock = response.content.readany, asyncio.get_running_loop().time
        silence_sec, renewed_at = self.timeouts.silence_sec, float("-inf")
        slack_sec = silence_sec / 16  # moving a timer for every piece would cost more than relaying it
        while True:
            chunk = await read()
            out = relay.feed(chunk) if chunk else relay.close()
            if relay.started and (now := clock()) - renewed_at > slack_sec:
                renewed_at = now
                deadline.reschedule(now + silence_sec + slack_sec)
                call.first_token_at = call.first_token_at or monotonic()
            if relay.ended:
                return _conclude(call, relay, out)
            if out:
                try:
                    await write(out)
                except asyncio.CancelledError:
                    if deadline.expired():
                        raise _SlowReader from None
                    raise


class _SlowReader(Exception):
    """The client has stopped reading, which is no fault of the model's."""


def _conclude(call: ModelCall, relay: Relay, tail: bytes, code: str | None = None) -> None:
    call.tail, call.status = tail, "ok"
    if relay.error:
        call.fail(relay.error, code or _safe_code(relay.error))


def _break_off(call: ModelCall, error: UpstreamError, code: str) -> None:
    try:
        if call.relay is None:
            raise error
        _conclude(call, call.relay, call.relay.close(error), code)
    except Refused as before_any_content:
        call.fail(before_any_content, code)


def _lost(model: Model, error: Exception) -> tuple[UpstreamError, str]:
    """The library's own message is left out, because it names the endpoint."""
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        code, status, what = "connect_timeout", 504, "could not be reached in time"
    elif isinstance(error, TimeoutError):
        code, status, what = "timeout", 504, "did not answer in time"
    elif isinstance(error, aiohttp.ClientSSLError):
        code, status, what = "tls", 502, "could not be reached over TLS"
    elif isinstance(error, aiohttp.ClientConnectorError):
        code, status, what = "connection", 502, "could not be reached"
    else:
        code, status, what = "connection_lost", 502, "broke off the connection"
    return UpstreamError(f"The model {model.name} {what}.", code=f"upstream_{code}", status=status), code


def _safe_code(error: Refused) -> str:
    """A provider's own code could be any text, so it never becomes a label."""
    own = ("bad_upstream_answer", "upstream_stream_broken", "answer_too_large")
    return error.code if error.code in own else f"reported_{error.status}"


async def _read(response: aiohttp.ClientResponse, most_bytes: int) -> bytes:
    """The body, or a little more than `most_bytes` of it."""
    chunks, size, content = [], 0, response.content
    while size <= most_bytes and not content.at_eof():
        chunks.append(await content.readany())
        size += len(chunks[-1])
    return b"".join(chunks)


async def _discard(_: Any) -> None:
    pass


def _let_go(response: aiohttp.ClientResponse, *, finished: bool) -> None:
    if finished and not response.content.is_eof():
        # The body's end follows the last event at once, and then the connection can be used again.
        asyncio.get_running_loop().call_later(DRAIN_SEC, response.release)
    else:
        response.release()


@lru_cache(maxsize=8)
def _connect_timeout(connect_sec: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=connect_sec)


@lru_cache(maxsize=1024)
def _proxy_for(address: str) -> str | None:
    """By `HTTPS_PROXY` and `NO_PROXY`. aiohttp's `trust_env` would look them up in a thread at each call."""
    url = urlsplit(address)
    host = url.hostname or ""
    return None if is_loopback(host) or proxy_bypass(host) else getproxies().get(url.scheme)
