"""Real gateways for tests, from a dict config and on free ports.

    with Provider() as provider, in_thread(tmp_path, two_models(provider), settings, rules) as gateway:
        answer = gateway.chat("Hello", headers={"x-user-id": "ann"})
        assert gateway.trace(answer)["model"] == answer.headers["x-router-model-used"]

`in_thread` is quick and exposes the `Gateway` itself. `as_process` runs `turnout serve`, which can be killed.
A second start in the same folder finds the first one's data.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache, cached_property

import httpx
from prometheus_client.parser import text_string_to_metric_families

from turnout.config.load import load_config
from turnout_gateway.gateway import Gateway
from turnout_gateway.server import serving
from turnout_gateway.telemetry.logs import configure_logging
from turnout_streams.transports import keyring_for, open_transport

DEADLINE_SEC = 60
SECRET = "a fixed secret, so that every run makes the same draws"


def model(name, provider, price=0.001, api="chat", **fields):
    """A catalogue entry whose output costs twice its input."""
    prices = {"cost_per_1k_input": price, "cost_per_1k_output": 2 * price}
    return {"name": name, "endpoint": provider.endpoint(api), **prices, **fields}


def two_models(provider, **small):
    """`large`, the baseline, and `small` at a tenth of its price."""
    return [model("small", provider, 0.001, **small), model("large", provider, 0.01)]


def small_first(*chain):
    """Rules under which every request goes to `small`, and then down `chain` (by default, to `large`)."""
    action = {"model": "small", "fallback_chain": list(chain or ["large"])}
    return [{"id": "all", "pinned": True, "condition": {"prompt_length_chars": {"min": 0}}, "action": action}]


def eventually(probe, deadline_sec=DEADLINE_SEC):
    """Polls until `probe()` is truthy, and returns its value."""
    give_up_at = time.monotonic() + deadline_sec
    while not (value := probe()):
        assert time.monotonic() < give_up_at, "the condition never came true"
        time.sleep(0.02)
    return value


def write_config(folder, models, settings=None, rules=None):
    settings = dict(settings or {})
    settings["observability"] = {"prometheus_port": 0, **settings.get("observability", {})}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "models.yaml").write_text(json.dumps({"models": models}))
    if rules is not None:
        (folder / "rules.yaml").write_text(json.dumps(rules))
        settings["rules_config_path"] = "rules.yaml"
    (folder / "config.yaml").write_text(json.dumps(settings))
    return folder / "config.yaml"


@cache
def _tls_context():
    return httpx.create_ssl_context()  # making one for each client takes longer than most tests


class Running:
    """`http` sends no credential, and `admin` sends the admin token if one is set."""

    def __init__(self, url, metrics_url, config_path, settings):
        self.url, self.metrics_url, self.config_path = url, metrics_url, config_path
        token = (settings or {}).get("auth", {}).get("admin_token")
        options = {"base_url": url, "timeout": DEADLINE_SEC, "trust_env": False, "verify": _tls_context()}
        self.http = httpx.Client(**options)
        self.admin = httpx.Client(headers={"authorization": f"Bearer {token}"} if token else {}, **options)

    @cached_property
    def openai(self):
        import openai

        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="unused", max_retries=0)

    @cached_property
    def anthropic(self):
        import anthropic

        return anthropic.Anthropic(base_url=self.url, api_key="unused", max_retries=0)

    def chat(self, prompt="Hello", *, key=None, headers=None, **fields):
        body = {"model": "auto", "messages": [{"role": "user", "content": prompt}], **fields}
        headers = {**({"authorization": f"Bearer {key}"} if key else {}), **(headers or {})}
        return self.http.post("/v1/chat/completions", json=body, headers=headers)

    def feedback(self, answer, **fields):
        return self.http.post("/feedback", json={"trace_id": trace_id_of(answer), **fields})

    def trace(self, answer, until=lambda trace: trace["status"] != "pending"):
        """The trace of an answer or of an id, once `until` holds for it."""

        def ready():
            found = self.admin.get(f"/api/v1/traces/{trace_id_of(answer)}")
            return found.status_code == 200 and until(found.json()) and found.json()

        return eventually(ready)

    def status(self):
        return self.admin.get("/api/v1/evolution/status").raise_for_status().json()

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.http.get(self.metrics_url).text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def close(self):
        self.http.close()
        self.admin.close()


def trace_id_of(answer):
    return answer if isinstance(answer, str) else answer.headers["x-router-trace-id"]


class InThread(Running):
    gateway: Gateway
    loop: asyncio.AbstractEventLoop

    def on_loop(self, function):
        """Calls `function(gateway)`, which may be async, where the gateway may be touched."""

        async def call():
            result = function(self.gateway)
            return await result if asyncio.iscoroutine(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self.loop).result(DEADLINE_SEC)


@contextmanager
def in_thread(folder, models, settings=None, rules=None, *, env=None, clock=time.time):
    """`env` holds the providers' keys and the values of `${NAME}`."""
    path = write_config(folder, models, settings, rules)
    config = load_config(path, env or {})
    configure_logging("warning")
    ready, stop = Future(), asyncio.Event()

    async def main():
        try:
            keyring = keyring_for(config)
            transport = open_transport(config, keyring, clock)
            gateway = Gateway(config, keyring, transport, clock=clock, env=env or {})
            async with serving(gateway, 0) as addresses:
                ready.set_result((gateway, asyncio.get_running_loop(), addresses))
                await stop.wait()
                gateway.admission.hurry.set()
        except Exception as error:
            if ready.done():
                raise
            ready.set_exception(error)

    thread = threading.Thread(target=lambda: asyncio.run(main()), daemon=True)
    thread.start()
    gateway, loop, addresses = ready.result(DEADLINE_SEC)
    running = InThread(addresses.url, addresses.metrics_url, path, settings)
    running.gateway, running.loop, running.grpc_port = gateway, loop, addresses.grpc_port
    try:
        yield running
    finally:
        running.close()
        loop.call_soon_threadsafe(stop.set)
        thread.join(DEADLINE_SEC)


class AsProcess(Running):
    process: subprocess.Popen

    @property
    def log(self):
        """All that the gateways in this folder have printed."""
        return (self.config_path.parent / "serve.log").read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        """Sends SIGTERM, and returns the exit code."""
        self.process.terminate()
        return self.process.wait(DEADLINE_SEC)


def serve_command(config_path, *arguments):
    return [
        sys.executable,
        "-m",
        "turnout_cli",
        "serve",
        "--config",
        str(config_path),
        "--port",
        "0",
        *arguments,
    ]


@contextmanager
def as_process(folder, models, settings=None, rules=None, *, env=None, arguments=()):
    """The process is killed when the block ends."""
    path, log_path = write_config(folder, models, settings, rules), folder / "serve.log"
    with log_path.open("ab") as log:
        start = log.tell()
        process = subprocess.Popen(
            serve_command(path, *arguments),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**os.environ, **(env or {})},
        )

    def announced():
        printed = log_path.read_bytes()[start:].decode(errors="replace")
        assert process.poll() is None, f"turnout serve ended:\n{log_path.read_text()}"
        return re.search(r"ready on (\S+)/v1, with metrics on (\S+/metrics)", printed)

    try:
        running = AsProcess(*eventually(announced).groups(), path, settings)
        running.process = process
        try:
            yield running
        finally:
            running.close()
    finally:
        process.kill()
        process.wait()
