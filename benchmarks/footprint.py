"""What one request costs a deployment: bytes in each topic and on a worker's disk, and each process's CPU.

    python -m benchmarks.footprint [--rate 100] [--seconds 60]

Simulated users and models drive a real gateway, worker and broker at a steady rate, since the size of a
batch decides how well it compresses. Each request opens a conversation of a known user: the dearest kind.
"""

import argparse
import asyncio
import random
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import aiohttp
import psutil
import rocksdict
from aiohttp import web

from scripts.kafka_broker import Broker, free_port
from tests.support.gateway import as_process, eventually
from tests.support.kafka import deployment
from turnout.state.shared import SharedState
from turnout_streams.kafka.cluster import Cluster, Shard
from turnout_streams.kafka.tail import Tail
from turnout_streams.kafka.tasks import first_to_end
from turnout_streams.kafka.topics import Message

TOPICS = ("requests", "responses", "feedback", "sessions", "outcomes", "join-state")
PRICES = {"small": 0.0001, "medium": 0.0006, "large": 0.0025}
USERS, RATED_SHARE, WARM_UP_REQUESTS = 2000, 0.2, 200
EXAMPLES = Path(__file__).parents[1] / "turnout" / "semantics" / "examples"


async def drive(url: str, model_port: int, count: int, rate: float, seed: int) -> float:
    """Returns the rate that was reached."""
    draw = random.Random(seed)
    lines = [
        line for path in sorted(EXAMPLES.glob("*.txt")) for line in path.read_text().splitlines() if line
    ]

    async def answer(request: web.Request) -> web.Response:
        usage = {"prompt_tokens": len(await request.read()) // 4, "completion_tokens": draw.randint(20, 800)}
        await asyncio.sleep(draw.random())
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": "word " * 100},
            "finish_reason": "stop",
        }
        return web.json_response({"id": "chatcmpl-1", "choices": [choice], "usage": usage})

    async def ask(http: aiohttp.ClientSession) -> None:
        messages = [{"role": "user", "content": " ".join(draw.sample(lines, 4))}]
        body = {"model": "auto", "user": f"user-{draw.randrange(USERS)}", "messages": messages}
        async with http.post("/v1/chat/completions", json=body) as reply:
            await reply.read()
        if draw.random() < RATED_SHARE:
            await asyncio.sleep(1)
            rating = {"trace_id": reply.headers["x-router-trace-id"], "quality_score": draw.randint(2, 5)}
            (await http.post("/feedback", json=rating)).release()

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", model_port).start()
    start_sec = time.monotonic()
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(url, connector=connector, raise_for_status=True) as http:
        async with asyncio.TaskGroup() as requests:
            for number in range(count):
                await asyncio.sleep(start_sec + number / rate - time.monotonic())
                requests.create_task(ask(http))
        reached = count / (time.monotonic() - start_sec)
    await runner.cleanup()
    return reached


def cpu_sec(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def bytes_in(folder: Path, pattern: str) -> int:
    return sum(path.stat().st_size for path in folder.glob(pattern))


def compacted_bytes(state: Path) -> int:
    """What a worker's tables come to once RocksDB has merged them, as it does with all but the newest."""
    for folder in state.glob("join-state-*"):
        table = rocksdict.Rdict(str(folder), rocksdict.Options(raw_mode=True))
        table.compact_range(None, None)
        table.close()
    return bytes_in(state, "join-state-*/*.sst")


async def session_record_us(cluster: Cluster) -> float:
    """Every gateway reads all of `sessions`. This is its CPU for a record, at best: in full batches."""
    shard = Shard("sessions", 0)
    end = (await cluster.end_offsets([shard]))[shard]
    stays = [record async for records in cluster.read(shard, 0, end) for record in records]
    await cluster.write(Message(*shard, stay.key, stay.value) for stay in islice(cycle(stays), 50_000))
    tail, start_sec = Tail(SharedState(), ["sessions"]), time.process_time()
    await first_to_end(tail.follow(cluster), tail.caught_up.wait())
    return 1e6 * (time.process_time() - start_sec) / tail.records_read


def measure(folder: Path, broker: Broker, rate: float, seconds: float) -> None:
    port, count = free_port(), round(rate * seconds)
    total = count + WARM_UP_REQUESTS
    models = [
        {"name": name, "endpoint": f"http://127.0.0.1:{port}/v1"}
        | {"cost_per_1k_input": price, "cost_per_1k_output": 4 * price}
        for name, price in PRICES.items()
    ]
    settings = {"rule_engine": {}, "critic": {"scheduled": False}}
    kafka = {"bootstrap_servers": broker.address, "topic_prefix": "footprint", "partitions": 6}
    with deployment(folder / "worker", models, settings, session_timeout_sec=30, **kafka) as site:
        worker = site.worker().ready()
        with as_process(folder / "gateway", models, site.settings) as gateway:
            processes = {
                "gateway": psutil.Process(gateway.process.pid),
                "worker": psutil.Process(worker.process.pid),
            }
            asyncio.run(drive(gateway.url, port, WARM_UP_REQUESTS, rate, seed=0))
            before = {name: cpu_sec(process) for name, process in processes.items()}
            reached = asyncio.run(drive(gateway.url, port, count, rate, seed=1))
            eventually(lambda: site.lag() == 0 or time.sleep(1), 600)
            print(f"{count} requests at {reached:.0f} a second")
            print("\n| Process | CPU ms a request | MB |\n|---|---|---|")
            for name, process in processes.items():
                cpu_ms = 1000 * (cpu_sec(process) - before[name]) / count
                print(f"| {name} | {cpu_ms:.2f} | {process.memory_info().rss / 1e6:.0f} |")
        state = Path(worker.announced("state"))
        worker.terminate()
        print("\n| Topic | Records a request | Bytes a record | Stored bytes a request |\n|---|---|---|---|")
        for topic in TOPICS:
            sizes = [len(record.key or b"") + len(record.value or b"") for record in site.records(topic)]
            stored = bytes_in(broker.home / "data", f"footprint.{topic}-*/*.log")
            records, mean = len(sizes) / total, sum(sizes) / len(sizes)
            print(f"| `{topic}` | {records:.2f} | {mean:.0f} | {stored / total:.0f} |")
        print(f"| A worker's disk | | | {compacted_bytes(state) / total:.0f} |")
        print(f"\nA gateway reads a record of `sessions` in {site.on_cluster(session_record_us):.0f} CPU µs")
        site.workers.clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=100, help="requests a second")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        broker = Broker(Path(scratch) / "broker", free_port())
        broker.start()
        try:
            measure(Path(scratch), broker, options.rate, options.seconds)
        finally:
            broker.stop()


if __name__ == "__main__":
    main()
