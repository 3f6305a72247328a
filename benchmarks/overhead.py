"""What Turnout adds to a request, beside LiteLLM's proxy and a bare forwarder, against one loopback model.

    python -m venv /tmp/litellm && /tmp/litellm/bin/pip install 'litellm[proxy]'
    python -m benchmarks.overhead --litellm /tmp/litellm/bin/litellm [--kafka 127.0.0.1:9092]

Run it from the repository's root, on Linux: CPU and memory are read from /proc.
"""

import argparse
import asyncio
import json
import os
import random
import resource
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import aiohttp
import uvloop

from benchmarks.overhead_servers import SLOW_ANSWER_SEC, SLOW_MARK

KEY = "sk-benchmark"
IN_FLIGHT = 1000
SETTLE_SEC = 1.5
"""Turnout's pipeline works on a request after it is answered, and that is counted too."""
_WORDS = (
    Path("turnout/semantics/examples/customer-support.txt")
    .read_text()
    .encode("ascii", "ignore")
    .decode()
    .split()
)
_OFFLINE = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)
_COLUMNS = {
    "json_cpu_ms": "CPU ms, JSON",
    "stream_cpu_ms": "CPU ms, stream",
    "errors": "Errors",
    "added_p99_ms": "Added p99 ms",
    "peak_mb": "Peak MB",
    "start_sec": "Start, s",
}


class Server(NamedTuple):
    url: str
    pid: int
    start_sec: float

    def cpu_sec(self) -> float:
        """Of all its threads, in the kernel and out."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mb(self) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def session(**options) -> aiohttp.ClientSession:
    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=headers, **options)


@asynccontextmanager
async def running(command: list[str], ready_path: str, log: Path):
    """Runs `command` with a free port in place of `PORT`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {**os.environ, **{f"LITELLM_LOCAL_{name}": "True" for name in _OFFLINE}}
    url, began = f"http://127.0.0.1:{port}", time.monotonic()
    with log.open("wb") as output:
        arguments = [str(port) if each == "PORT" else each for each in command]
        process = subprocess.Popen(arguments, stdout=output, stderr=output, env=env)
    try:
        async with session() as http:
            while not await _is_ready(http, url + ready_path):
                if process.poll() is not None:
                    sys.exit(f"{command[0]} ended:\n{log.read_text()}")
                await asyncio.sleep(0.02)
        yield Server(url, process.pid, time.monotonic() - began)
    finally:
        process.kill()
        process.wait()


async def _is_ready(http: aiohttp.ClientSession, url: str) -> bool:
    with suppress(aiohttp.ClientError):
        async with http.get(url) as response:
            return response.status == 200
    return False


def bodies(count: int, seed: int, opening: str = "", **fields) -> list[bytes]:
    """Each has a 2 KB prompt of its own, so that no cache helps, and comes from one of 1,000 users."""
    rng = random.Random(seed)
    prompts = [(opening + " ".join(rng.choices(_WORDS, k=600)))[:2048] for _ in range(count)]
    chats = [
        {"messages": [{"role": "user", "content": each}], "user": f"u{rng.randrange(1000)}"}
        for each in prompts
    ]
    return [json.dumps({"model": "auto", **chat, **fields}).encode() for chat in chats]


async def load(
    server: Server, waiting: list[bytes], clients: int, ramp_sec: float = 0
) -> tuple[list[float], int]:
    """Each client sends its next request once it has an answer. Returns the latencies and the errors."""
    latencies, errors = [], 0

    async def client(http: aiohttp.ClientSession, number: int) -> None:
        nonlocal errors
        await asyncio.sleep(ramp_sec * number / clients)
        while waiting:
            began, is_whole = time.monotonic(), False
            with suppress(aiohttp.ClientError, TimeoutError):
                async with http.post(f"{server.url}/v1/chat/completions", data=waiting.pop()) as response:
                    is_whole = (await response.read()).count(b"word ") == 100 and response.status == 200
            latencies.append(time.monotonic() - began)
            errors += not is_whole

    async with session() as http:
        await asyncio.gather(*(client(http, number) for number in range(clients)))
    return latencies, errors


async def cpu_ms(server: Server, requests: list[bytes], clients: int, ramp_sec: float = 0) -> float:
    count, before = len(requests), server.cpu_sec()
    if errors := (await load(server, requests, clients, ramp_sec))[1]:
        sys.exit(f"{errors} of {count} requests failed")
    await asyncio.sleep(SETTLE_SEC)
    return (server.cpu_sec() - before) / count * 1000


async def crowd(server: Server) -> tuple[float, int]:
    """The p99 in ms and the errors, with 1,000 requests in flight to a model that takes two seconds."""
    latencies, errors = await load(server, bodies(4 * IN_FLIGHT, 3, SLOW_MARK), IN_FLIGHT, SLOW_ANSWER_SEC)
    return sorted(latencies)[len(latencies) * 99 // 100] * 1000, errors


async def measure(server: Server, direct_p99_ms: float) -> dict[str, float]:
    await cpu_ms(server, bodies(200, 0) + bodies(10, 0, stream=True), 10)  # a warm-up
    figures = {
        "json_cpu_ms": await cpu_ms(server, bodies(3000, 1), 16),
        "stream_cpu_ms": await cpu_ms(server, bodies(100, 2, stream=True), 10, ramp_sec=1),
    }
    p99_ms, errors = await crowd(server)
    crowded = {"errors": errors, "added_p99_ms": p99_ms - direct_p99_ms, "peak_mb": server.peak_mb()}
    return figures | crowded | {"start_sec": server.start_sec}


def turnout_command(folder: Path, model_url: str, kafka: str | None = None, **more) -> list[str]:
    """Turnout with its defaults and one API key, and three models among which it has to choose."""
    folder.mkdir()
    models = [
        {
            "name": name,
            "endpoint": f"{model_url}/v1",
            "cost_per_1k_input": price,
            "cost_per_1k_output": 4 * price,
            "reasoning_strength": strength,
            "knowledge_breadth": strength,
        }
        for name, price, strength in (("small", 0.0001, 3), ("medium", 0.0005, 6), ("large", 0.003, 9))
    ]
    settings = {"auth": {"api_keys": [{"name": "app", "key": KEY}]}, "observability": {"prometheus_port": 0}}
    settings |= more
    if kafka:
        prefix = f"overhead-{secrets.token_hex(4)}"
        settings |= {
            "secret": secrets.token_hex(32),
            "kafka": {"bootstrap_servers": kafka, "topic_prefix": prefix},
        }
    (folder / "models.yaml").write_text(json.dumps({"models": models}))
    (folder / "config.yaml").write_text(json.dumps(settings))
    turnout, config = [sys.executable, "-m", "turnout_cli"], ["--config", str(folder / "config.yaml")]
    if kafka:
        subprocess.run([*turnout, "topics", *config], check=True, stdout=subprocess.DEVNULL)
    return [*turnout, "serve", *config, "--port", "PORT"]


def litellm_command(program: str, path: Path, model_url: str) -> list[str]:
    model = {"model": "openai/simulated", "api_base": f"{model_url}/v1", "api_key": "unused"}
    config = {
        "model_list": [{"model_name": "auto", "litellm_params": model}],
        "general_settings": {"master_key": KEY},
        "litellm_settings": {"telemetry": False},
    }
    path.write_text(json.dumps(config))
    return [program, "--config", str(path), "--host", "127.0.0.1", "--port", "PORT"]


async def run(folder: Path, litellm: str | None, kafka: str | None) -> dict[str, dict[str, float]]:
    small_server, results = [sys.executable, "-m", "benchmarks.overhead_servers", "PORT"], {}
    async with running(small_server, "/", folder / "model.log") as model:
        direct_p99_ms, _ = await crowd(model)
        gateways = {
            "Bare forwarder": ([*small_server, model.url], "/"),
            "Turnout, embedded": (turnout_command(folder / "embedded", model.url), "/readyz"),
        }
        if kafka:
            gateways["Turnout, Kafka"] = (turnout_command(folder / "kafka", model.url, kafka), "/readyz")
        if litellm:
            gateways["LiteLLM"] = (
                litellm_command(litellm, folder / "litellm.yaml", model.url),
                "/health/liveliness",
            )
        for name, (command, ready_path) in gateways.items():
            print(f"Measuring: {name}", file=sys.stderr)
            async with running(command, ready_path, folder / "gateway.log"):
                pass  # the first start compiles bytecode and fills the disk's cache
            async with running(command, ready_path, folder / "gateway.log") as server:
                results[name] = await measure(server, direct_p99_ms)
    return results


def table(results: dict[str, dict[str, float]]) -> str:
    lines = [f"| | {' | '.join(_COLUMNS.values())} |", "|---" * (len(_COLUMNS) + 1) + "|"]
    for name, figures in results.items():
        cells = []
        for column in _COLUMNS:
            value, litellm = figures[column], results.get("LiteLLM")
            has_ratio = litellm and name.startswith("Turnout") and column not in ("errors", "added_p99_ms")
            shown = f"{value:,.0f}" if value >= 100 or column == "errors" else f"{value:.3g}"
            cells.append(f"{shown} (1/{litellm[column] / value:.1f})" if has_ratio else shown)
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--litellm", help="the litellm program, in an environment of its own")
    parser.add_argument("--kafka", help="a broker, to measure a gateway in Kafka mode too")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as folder:
        print(table(uvloop.run(run(Path(folder), options.litellm, options.kafka))))


if __name__ == "__main__":
    main()
