"""A simulated model provider: a real HTTP server on loopback that speaks all four APIs.

    with Provider() as provider:
        provider.script("small", Script(status=429, headers={"retry-after": "7"}), Script(text="Hello"))
        ...  # point a model's `endpoint` at provider.url or provider.endpoint("messages")
        assert provider.received[-1].body["model"] == "small"

A model with no script answers "Answer from <model>." Given a price list, the provider keeps its own `bill`.
With `Script(usage=COUNTED)` it counts the prompt itself, and the models in `caching` cache its beginning.
A model in `strict` refuses what the real provider would, stops at its output limit, and through Messages
caches only what is marked.
"""

import asyncio
import json
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal

from aiohttp import web

from tests.support.provider_cache import PromptCache
from tests.support.provider_rules import House, Rejected, check
from tests.support.provider_wire import WIRES, error

CHARS_A_TOKEN = 3
PATHS = {
    "chat": "/chat/completions",
    "responses": "/responses",
    "messages": "/messages",
    "embeddings": "/embeddings",
}


@dataclass(frozen=True)
class Tokens:
    """`input` includes what is cached or written to the cache, and `output` includes reasoning."""

    input: int = 10
    output: int = 5
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0


COUNTED = Tokens(input=0)
"""The input is the prompt's own length."""


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens, as providers quote them. By default cached input has no discount."""

    input: int | Decimal
    output: int | Decimal
    cached: int | Decimal | None = None
    cache_write: int | Decimal | None = None

    def of(self, tokens):
        read = (tokens.input - tokens.cached - tokens.cache_write) * self.input
        read += tokens.cache_write * (self.input if self.cache_write is None else self.cache_write)
        reread = tokens.cached * (self.input if self.cached is None else self.cached)
        return Decimal(read + reread + tokens.output * self.output) / 1_000_000


@dataclass(frozen=True, kw_only=True)
class Script:
    """How to answer one request."""

    text: str | None = None
    reasoning: str = ""
    tool_calls: tuple | list = ()
    """Pairs of a name and its arguments, as a dict or as text."""
    finish: str | None = None
    """`length` or `content_filter`."""
    usage: Tokens | None = Tokens()
    extra: dict = field(default_factory=dict)
    """Further top-level fields of the answer."""
    status: int = 200
    message: str = "The simulated provider failed."
    headers: dict = field(default_factory=dict)
    raw: bytes | None = None
    """The whole body, in place of what the API would say."""
    delay_sec: float = 0
    """Before the headers."""
    first_token_delay_sec: float = 0
    """Between a stream's opening events and its first content."""
    chunk_delay_sec: float = 0
    chunks: int = 3
    """How many events each text is cut into."""
    cut_bytes: int | None = None
    """Writes the body in pieces of this size."""
    fault: str | None = None
    """`close` ends the body early, `reset` drops the connection, `error` sends an error event, `stall` waits.

    An unstreamed answer resets or stalls before its headers.
    """
    fault_after: int = 0
    """How many content events come before the fault. At 0, only the opening events do."""

    @property
    def said(self):
        return self.text or ""


@dataclass
class Received:
    api: str
    path: str
    """With its query."""
    headers: dict
    """By lower-case name."""
    raw: bytes
    body: dict
    billed: Tokens | None = None
    """Set once a 200 has begun."""
    rejected: str | None = None
    """Why a strict model refused it."""
    sent_bytes: int = 0
    finished: threading.Event = field(default_factory=threading.Event)
    hung_up: threading.Event = field(default_factory=threading.Event)
    """Set if the caller left before the answer was complete."""

    @property
    def model(self):
        return self.body.get("model")


class Provider:
    def __init__(
        self, prices: dict[str, Price] | None = None, caching=(), strict: dict[str, House] | None = None
    ):
        self.strict = strict or {}
        self._stored = defaultdict(set)
        self.prices = prices or {}
        self._cache = PromptCache(caching)
        self.received: list[Received] = []
        self._scripts = {}

    def script(self, model: str, *scripts: Script | Callable[[Received], Script]):
        """Sets the answers of the model with this upstream name, in order. The last one repeats."""
        self._scripts[model] = list(scripts)

    def reset(self):
        self.received.clear()
        self._scripts.clear()
        self._cache.clear()
        self._stored.clear()

    def endpoint(self, api="chat"):
        return self.url + PATHS[api]

    def calls_to(self, model):
        return [request for request in self.received if request.model == model]

    def bill(self, marker=""):
        """The dollars owed for the answered requests whose body holds `marker`."""
        calls = [call for call in self.received if call.billed and marker.encode() in call.raw]
        return float(sum(self.prices[call.model].of(call.billed) for call in calls))

    @property
    def rejections(self):
        return [f"{request.model}: {request.rejected}" for request in self.received if request.rejected]

    @property
    def models_called(self):
        return [request.model for request in self.received]

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def _routes(self):
        return [web.post("/{path:.*}", self._handle)]

    async def _start(self):
        app = web.Application(client_max_size=1 << 28)
        app.add_routes(self._routes())
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def _next_script(self, received):
        if house := self.strict.get(received.model):
            try:
                check(received.api, received.body, house, self._stored[received.model])
            except Rejected as rejected:
                received.rejected = str(rejected)
                return Script(status=rejected.status, message=received.rejected)
        queue = self._scripts.get(received.model) or [Script()]
        script = queue.pop(0) if len(queue) > 1 else queue[0]
        script = script(received) if callable(script) else script
        unsaid = script.text is None and not script.tool_calls
        script = replace(script, text=f"Answer from {received.model}.") if unsaid else script
        return _within_limit(script, received.body) if house else script

    async def _handle(self, request):
        api = next((api for api, path in PATHS.items() if request.path.endswith(path)), None)
        if api is None:
            raise web.HTTPNotFound
        raw = await request.read()
        headers = {name.lower(): value for name, value in request.headers.items()}
        received = Received(api, request.path_qs, headers, raw, json.loads(raw))
        self.received.append(received)
        try:
            return await self._answer(request, received, self._next_script(received), len(self.received))
        except asyncio.CancelledError:
            if not received.finished.is_set():
                received.hung_up.set()
            raise
        except ConnectionError:
            received.hung_up.set()
            return web.Response()
        finally:
            received.finished.set()

    async def _answer(self, request, received, script, serial):
        await asyncio.sleep(script.delay_sec)
        streamed = script.status == 200 and received.body.get("stream")
        response = web.StreamResponse(status=script.status)
        response.content_type = "text/event-stream" if streamed else "application/json"
        response.headers.update(script.headers)
        if not streamed and script.fault in ("reset", "stall"):
            return await _break(request, response, script.fault)
        house = self.strict.get(received.model)
        if script.status == 200:
            if script.usage is COUNTED and house and received.api == "messages":
                tokens, cached, written = self._cache.read_marked(received.body)
                script = replace(script, usage=Tokens(input=tokens, cached=cached, cache_write=written))
            elif script.usage is COUNTED:
                tokens, cached = self._cache.read(received.body, f"resp_{serial}")
                script = replace(script, usage=replace(COUNTED, input=tokens, cached=cached))
            received.billed = script.usage
        await response.prepare(request)

        async def send(data):
            size = script.cut_bytes or len(data) or 1
            for start in range(0, len(data), size):
                await response.write(data[start : start + size])
                if script.cut_bytes:
                    await asyncio.sleep(0.001)
            received.sent_bytes += len(data)

        wire = WIRES[received.api](script, received.body, serial, house.ways if house else None)
        if house and script.status == 200:
            self._stored[received.model] |= wire.stored_ids()
        if script.raw is not None:
            await send(script.raw)
        elif streamed:
            await _stream(wire, script, send)
        else:
            kind = "invalid_request_error" if script.status < 500 else "server_error"
            body = wire.whole() if script.status == 200 else error(received.api, script.message, kind)
            await send(json.dumps(body, ensure_ascii=False).encode())
        if script.fault in ("reset", "stall"):
            return await _break(request, response, script.fault)
        received.finished.set()
        await response.write_eof()
        return response


def _within_limit(script, body):
    limit = body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens")
    if limit and len(script.said) > limit * CHARS_A_TOKEN:
        return replace(script, text=script.said[: limit * CHARS_A_TOKEN], finish="length")
    return script


async def _stream(wire, script, send):
    sent = 0
    for is_content, data in wire.events():
        if script.fault and sent == script.fault_after and (is_content or sent):
            if script.fault == "error":
                await send(wire.failure(script.message))
            return
        if is_content:
            await asyncio.sleep(script.chunk_delay_sec if sent else script.first_token_delay_sec)
            sent += 1
        await send(data)


async def _break(request, response, fault):
    if fault == "stall":
        await asyncio.Event().wait()
    await asyncio.sleep(0.05)  # lets the caller read what was sent
    request.transport.abort()
    return response
