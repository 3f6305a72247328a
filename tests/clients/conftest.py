"""One gateway for a module, before strict providers. It has an application for each API, in which the cheap
model speaks that API and the baseline another."""

import json
import subprocess
from dataclasses import dataclass, replace
from decimal import Decimal

import pytest

from tests.support.billing import change, dollars, report
from tests.support.gateway import SECRET, AsProcess, as_process, eventually, model
from tests.support.kafka import settles_on
from tests.support.provider import Price, Provider
from tests.support.provider_rules import House

BASELINES = {"chat": "large-messages", "messages": "large-responses", "responses": "large-chat"}
DOLLARS_A_MILLION = {"small": 1, "large": 10}
STRENGTHS = {"small": 6, "large": 9}
MOST_OUTPUT_TOKENS = 8192
UPSTREAM = {
    "small-chat": ("deepseek-chat", House("deepseek")),
    "large-chat": ("gemini-3-pro", House("gemini")),
    "small-messages": ("claude-haiku-4-5", House(thinking_types=("enabled", "disabled"))),
    "large-messages": ("claude-opus-5-6", House(thinking_types=("adaptive",), late_system=True)),
    "small-responses": ("gpt-5.4-mini", House()),
    "large-responses": ("gpt-5.5", House()),
}
"""Each model's name at its provider, which tells the gateway its quirks, and what that provider refuses."""
MOST_DRAWS = 6
"""One episode in twenty is drawn for the baseline, and the clients make up their own session ids."""


@dataclass
class Run:
    calls: list
    """As the provider received them."""
    traces: list

    @property
    def models(self):
        return [trace["model"] for trace in self.traces]

    @property
    def is_one_episode(self):
        return {trace["episode"] for trace in self.traces} == {self.traces[0]["trace_id"]}


@dataclass
class Bench:
    gateway: AsProcess
    provider: Provider

    def script(self, answer, names=UPSTREAM):
        for name in names:
            self.provider.script(UPSTREAM[name][0], answer)

    def run(self, recipe, api, folder):
        """Runs a recipe in the application of `api`, until it starts on the cheap model."""
        for _ in range(MOST_DRAWS):
            (folder / "note.txt").write_text("colour: red\n")
            run = self._run_once(recipe, api, folder)
            if run.models[0] == f"small-{api}":
                return run
        pytest.fail(f"the cheap model was never reached: {run.traces[0]}")

    def rewards(self, run):
        """Those of its answers, once one has any."""

        def given():
            traces = [self.gateway.trace(trace["trace_id"]) for trace in run.traces]
            return [trace["reward"] for trace in traces if trace["reward"] is not None]

        return eventually(given)

    def assert_ledger_equals_bill(self):
        settles_on(dollars(self.provider.bill()), lambda: report(self.gateway, "ledger")["total_usd"])

    def _run_once(self, recipe, api, folder):
        calls_before, logged_before = len(self.provider.received), len(self._logged())
        try:
            recipe.run(self.gateway.url, key_of(api), folder)
        finally:  # what was refused says more than the client's own failure
            calls = self.provider.received[calls_before:]
            eventually(lambda: len(self._logged()) >= logged_before + len(calls))
            logged = self._logged()[logged_before:]
            assert [call.rejected for call in calls if call.rejected] == []
            assert [line.get("error") or line["status"] for line in logged] == ["ok"] * len(calls)
        return Run(calls, [self.gateway.trace(line["trace_id"]) for line in logged])

    def _logged(self):
        """The gateway logs each model request, also one that it refuses."""
        lines = [json.loads(line) for line in self.gateway.log.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["event"] == "request"]


def key_of(api):
    return f"the-key-of-the-application-{api}"


def price_of(name):
    price = Decimal(DOLLARS_A_MILLION[name.partition("-")[0]])
    return Price(price, 2 * price, cached=price / 10, cache_write=price * 5 / 4)


def entry(name, provider):
    size, api = name.split("-")
    price = DOLLARS_A_MILLION[size] / 1000
    return model(
        name,
        provider,
        price,
        api,
        upstream_model=UPSTREAM[name][0],
        cost_per_1k_cached_input=price / 10,
        cost_per_1k_cache_write=price * 1.25,
        max_output_tokens=MOST_OUTPUT_TOKENS,
        reasoning_strength=STRENGTHS[size],
        supports=["tools", "reasoning"],
    )


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    settings = {
        "secret": SECRET,
        "routing": {"baseline_model": "large-chat", "aliases": {"claude-*": "auto", "gpt-*": "auto"}},
        "rule_engine": {"rule_update_interval_sec": 0.25},
        "applications": [
            {"name": api, "baseline_model": baseline, "models": [f"small-{api}", baseline]}
            for api, baseline in BASELINES.items()
        ],
        "auth": {
            "admin_token": "the-token-of-the-operator",
            "api_keys": [{"name": api, "key": key_of(api), "application": api} for api in BASELINES],
        },
    }
    prices = {upstream: price_of(name) for name, (upstream, _) in UPSTREAM.items()}
    strict = {name: replace(house, max_output_tokens=MOST_OUTPUT_TOKENS) for name, house in UPSTREAM.values()}
    with Provider(prices, caching=prices, strict=strict) as provider:
        models = [entry(name, provider) for name in UPSTREAM]
        with as_process(tmp_path_factory.mktemp("gateway"), models, settings) as gateway:
            change(gateway, "policy/mode", mode="frozen")  # so that one test's rating moves no other's draw
            yield Bench(gateway, provider)


@pytest.fixture(params=BASELINES)
def api(request):
    """That of the cheap model."""
    return request.param


@pytest.fixture
def folder(tmp_path):
    """A repository, since Codex works in no other folder."""
    subprocess.run(["git", "init", "--quiet", tmp_path / "project"], check=True)
    return tmp_path / "project"
