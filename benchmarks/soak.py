"""Runs Turnout under faults, and then checks its books against the simulated provider's.

    python -m benchmarks.soak [--minutes 10] [--mode embedded|kafka]

Run it from the repository's root, on Linux. Kafka mode starts its own broker, which needs Java and Maven.
"""

import argparse
import itertools
import resource
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.soak_traffic import ADMIN_TOKEN, KEYS, Traffic, catalogue
from scripts.kafka_broker import Broker, free_port
from tests.support.gateway import as_process, eventually
from tests.support.kafka import deployment
from tests.support.provider import Provider
from turnout.config.load import load_config
from turnout.domain.account_rows import Join, Spend
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout.domain.tally import grouped, read, summed
from turnout_streams.transports import current_state

OUTAGE_SEC, CALM_SEC, CATCH_UP_SEC = 8, 5, 240
MOST_GROWTH = 1.1
SETTINGS = {
    "auth": {
        "admin_token": ADMIN_TOKEN,
        "api_keys": [{"name": key, "key": key, "budget_usd": 1e6} for key in KEYS],
    },
    "rule_engine": {"rule_update_interval_sec": 3},
    "evolution_agent": {"silent_period_sec": 0},
    "timeouts": {"first_token_sec": 4, "silence_sec": 4, "answer_sec": 4},
    "health": {"probe_interval_sec": 1},
}


class Site:
    """A gateway, with a worker and a broker in Kafka mode, and all that is done to them."""

    def __init__(
        self, stack: ExitStack, folder: Path, traffic: Traffic, models: list[dict], mode: str
    ) -> None:
        self._stack, self._folder, self._traffic, self._models = stack, folder, traffic, models
        self._settings, self._kafka = SETTINGS, None
        self.faults: list[Callable[[], None]] = [self.reload, self.fill_disk]
        if mode == "kafka":
            self._broker = Broker(folder / "broker", free_port())
            self._broker.start()
            stack.callback(self._broker.stop, signal.SIGKILL)
            options = {"bootstrap_servers": self._broker.address, "session_timeout_sec": 10}
            self._kafka = stack.enter_context(deployment(folder / "worker", models, SETTINGS, **options))
            stack.callback(self._end_workers)
            self._settings, self._worker = self._kafka.settings, self._kafka.worker().ready()
            self.faults += [self.kill_worker, self.kill_broker]
        self._start_gateway()

    def reload(self) -> None:
        """Nothing changes but a model's stated latency, so the provider's invoice needs no history."""
        path = self.gateway.config_path.with_name("models.yaml")
        before, after = (400, 401) if '"latency_p95_ms": 400' in path.read_text() else (401, 400)
        path.write_text(path.read_text().replace(f'"latency_p95_ms": {before}', f'"latency_p95_ms": {after}'))
        eventually(lambda: self.gateway.admin.post("/reload").status_code == 200, CATCH_UP_SEC)

    def fill_disk(self) -> None:
        """A file-size limit of zero makes every write to a file fail, the log's too."""
        writers = [self.gateway.process, *([self._worker.process] if self._kafka else [])]
        for process in writers:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        time.sleep(OUTAGE_SEC)
        for process in writers:
            if process.poll() is None:
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    def kill_gateway(self) -> None:
        """A kill loses the calls in flight, so the key whose books must be exact rests first."""
        with self._traffic.exact_key_resting():
            eventually(lambda: not self.gateway.status()["degraded"], CATCH_UP_SEC)
            eventually(lambda: self.gateway.status()["backlog_events"] < 10, CATCH_UP_SEC)
            time.sleep(2)
            with self._traffic.gateway_down():
                self.gateway.kill()
                self._start_gateway()

    def kill_worker(self) -> None:
        self._worker.kill()
        time.sleep(OUTAGE_SEC)

    def kill_broker(self) -> None:
        self._broker.stop(signal.SIGKILL)
        time.sleep(OUTAGE_SEC)
        self._broker.start()

    def restart_ended_worker(self) -> None:
        """As a supervisor would. A gateway that ends by itself is a failure."""
        assert self.gateway.process.poll() is None, f"the gateway ended:\n{self.gateway.log[-3000:]}"
        if self._kafka and self._worker.process.poll() is not None:
            self._worker = self._kafka.worker()

    def rss_mb(self) -> float:
        return psutil.Process(self.gateway.process.pid).memory_info().rss / 2**20

    def books(self) -> tuple[dict[str, int], int]:
        """Each key's spend in billionths of a dollar, and how many traces are rated."""
        self.restart_ended_worker()
        log = current_state(load_config(self.gateway.config_path, {})).log(DEFAULT_APPLICATION)
        accounts = summed(log.day(day).accounts for day in log.days())
        spend = grouped(accounts, Spend, lambda key_name, _: key_name)
        rated = sum(values.traces for labels, values in read(accounts, Join) if labels == ["rated"])
        return {key_name: row.cost_nano for key_name, row in spend.items()}, rated

    def _start_gateway(self) -> None:
        self.gateway = self._stack.enter_context(
            as_process(self._folder / "gateway", self._models, self._settings)
        )
        self._traffic.url = self.gateway.url

    def _end_workers(self) -> None:
        while self._kafka.workers:
            self._kafka.workers.pop().kill()


def disturb(site: Site, seconds: float) -> list[float]:
    """The gateway is killed twice, early on. Returns its memory after the first third of the time."""
    began, rss_mb = time.monotonic(), []
    for fault in itertools.chain(
        [site.kill_gateway, site.fill_disk, site.kill_gateway], itertools.cycle(site.faults)
    ):
        time.sleep(CALM_SEC)
        if (share := (time.monotonic() - began) / seconds) >= 1:
            break
        if share > 1 / 3:
            rss_mb.append(site.rss_mb())
        print(f"{share:4.0%} {site.rss_mb():4.0f} MB  {fault.__name__}", file=sys.stderr)
        fault()
        site.restart_ended_worker()
    return [*rss_mb, site.rss_mb()]


def soak(mode: str, minutes: float) -> bool:
    with ExitStack() as stack:
        folder, provider = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            stack.enter_context(Provider()),
        )
        traffic = Traffic(provider)
        site = Site(stack, folder, traffic, catalogue(provider), mode)
        with traffic.flowing():
            rss_mb = disturb(site, minutes * 60)
        give_up_at = time.monotonic() + CATCH_UP_SEC
        while True:
            time.sleep(CALM_SEC)
            spend, rated = site.books()
            is_exact = spend.get("exact") == traffic.invoice_nano["exact"]
            if (is_exact and rated == traffic.acknowledged) or time.monotonic() > give_up_at:
                break
        in_flight, log = site.gateway.metric("router_requests_in_flight"), site.gateway.log
    half = len(rss_mb) // 2
    earlier_mb, later_mb = statistics.mean(rss_mb[: half or 1]), statistics.mean(rss_mb[half:])
    dollars = {
        key: f"${spend.get(key, 0) / 1e9:.6f} of ${traffic.invoice_nano[key] / 1e9:.6f}" for key in KEYS
    }
    bugs = log.count('"request_failed"') + log.count('"task_failed"')
    checks = {
        f"Rated traces: {rated} of {traffic.acknowledged} acknowledged": rated == traffic.acknowledged,
        f"The accounts against the invoice, with no estimates: {dollars['exact']}": is_exact,
        f"Gateway memory, mean of the middle and the last third: {earlier_mb:.0f} and {later_mb:.0f} MB": (
            later_mb <= earlier_mb * MOST_GROWTH
        ),
        f"Wrong answers or errors: {dict(traffic.wrong) or 0}": not traffic.wrong,
        f"Exceptions: {bugs}. Requests left in flight: {in_flight:.0f}": bugs == in_flight == 0,
    }
    print(f"{mode}, {minutes:g} minutes: {dict(traffic.seen)}")
    for text, passed in checks.items():
        print(f"  {'ok    ' if passed else 'FAILED'} {text}")
    print(
        f"         With broken streams, vanished clients and kills, which are estimated: {dollars['rough']}"
    )
    return all(checks.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10, help="for each mode")
    parser.add_argument("--mode", choices=("embedded", "kafka"), help="default: one after the other")
    options = parser.parse_args()
    passed = [
        soak(mode, options.minutes) for mode in ([options.mode] if options.mode else ["embedded", "kafka"])
    ]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
