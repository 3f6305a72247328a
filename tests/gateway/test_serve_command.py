"""`turnout serve` as a process."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.gateway import (
    as_process,
    eventually,
    in_thread,
    serve_command,
    small_first,
    two_models,
    write_config,
)
from tests.support.provider import Script, Tokens
from tests.support.wire import events_of, streamed_text

AUTH = {"admin_token": "admin-token", "api_keys": [{"name": "app", "key": "client-key", "budget_usd": 0.002}]}


def refusal(config_path, *arguments):
    command = serve_command(config_path, *arguments)
    ended = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, timeout=60
    )
    assert (ended.returncode, ended.stderr.count("\n")) == (1, 1), ended.stderr
    return ended.stderr


def test_what_would_be_unsafe_or_cannot_work_stops_the_start_with_one_line(tmp_path, provider):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        settings = {"observability": {"prometheus_port": busy.getsockname()[1]}}
        path = write_config(tmp_path, two_models(provider), settings)
        assert "auth.api_keys and auth.admin_token" in refusal(path, "--host", "192.0.2.1")
        assert "TURNOUT_ACKNOWLEDGE_RAW_LOGGING=yes" in refusal(path, "--enable-raw-logging")
        assert "already in use; choose another with observability.prometheus_port" in refusal(path)


def test_sigterm_ends_readiness_lets_a_stream_finish_and_flushes_its_events(tmp_path, provider):
    provider.script("small", Script(text="x" * 20, chunks=20, chunk_delay_sec=0.03))
    provider.script("large", Script(fault="stall", fault_after=1))
    with as_process(tmp_path, two_models(provider)) as gateway, ThreadPoolExecutor() as pool:
        streams = [pool.submit(gateway.chat, model=name, stream=True) for name in ("small", "large")]
        eventually(lambda: len(provider.received) == 2)
        gateway.process.terminate()
        eventually(lambda: gateway.http.get("/readyz").status_code == 503)
        assert (gateway.http.get("/healthz").status_code, gateway.chat().status_code) == (200, 503)
        finished = streams[0].result()
        assert gateway.terminate() == 0  # a second signal does not wait for the endless one
        endless = streams[1].result()
    assert (streamed_text(finished), events_of(finished)[-1]) == ("x" * 20, "[DONE]")
    assert events_of(endless)[-1]["error"]["code"] == "unavailable"
    with in_thread(tmp_path, two_models(provider)) as again:
        assert [again.trace(answer)["status"] for answer in (finished, endless)] == ["ok", "error"]


def test_a_request_that_outlasts_the_grace_gets_an_error(start, provider):
    gateway = start({"server": {"shutdown_grace_sec": 0.1}})
    provider.script("small", Script(fault="stall"))
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(gateway.chat)
        eventually(lambda: provider.received)
        gateway.on_loop(lambda it: it.admission.drain())
    assert (answer.result().status_code, provider.models_called) == (503, ["small"])


def test_feedback_and_a_spent_budget_outlive_a_kill(tmp_path, provider):
    provider.script("small", Script(usage=Tokens(input=0, output=500)))
    with as_process(tmp_path, two_models(provider), {"auth": AUTH}, small_first()) as gateway:
        answers = [gateway.chat(key="client-key") for _ in range(3)]
        assert [answer.status_code for answer in answers] == [200, 200, 429]
        assert gateway.feedback(answers[0], quality_score=1).status_code == 202
        gateway.kill()
    with in_thread(tmp_path, two_models(provider), {"auth": AUTH}, small_first()) as again:
        assert again.chat(key="client-key").json()["error"]["code"] == "budget_exceeded"
        assert again.trace(answers[0])["reward"] == -1


@pytest.mark.parametrize("raw_logging", [False, True])
def test_text_ids_and_keys_are_written_nowhere_but_in_the_raw_log(tmp_path, provider, raw_logging):
    env = {
        "KEY": "sk-private-provider-key",
        "CLIENT": "private-client-key",
        "TURNOUT_ACKNOWLEDGE_RAW_LOGGING": "yes",
    }
    settings = {
        "auth": {"api_keys": [{"name": "app", "key": "${CLIENT}"}]},
        "observability": {"log_level": "debug"},
    }
    provider.script("small", Script(status=500, message=f"{env['KEY']} cannot do a private prompt"))
    provider.script("large", Script(text="A private answer"))
    models, arguments = two_models(provider, api_key_env="KEY"), ["--enable-raw-logging"] * raw_logging
    with as_process(tmp_path, models, settings, small_first(), env=env, arguments=arguments) as gateway:
        who = {"x-user-id": "private-user", "x-session-id": "private-session", "x-api-key": env["CLIENT"]}
        answer = gateway.chat("a private prompt", headers=who, stream=True)
        gateway.chat("a private prompt", headers=who, model="small")
        gateway.chat("a private prompt", headers=who, model="private-model")
        gateway.chat("a private prompt", key="private-wrong-key")
        gateway.feedback(answer, event="accurate", user_id="private-user", event_id="private-event")
        metrics = gateway.http.get(gateway.metrics_url).text
        assert gateway.terminate() == 0

    assert "private" not in metrics
    assert all(line.startswith(("#", "router_")) for line in metrics.splitlines())
    telling = [path for path in tmp_path.rglob("*") if path.is_file() and b"private" in path.read_bytes()]
    assert [path.name for path in telling] == ["raw-log.jsonl"] * raw_logging
    logged = [json.loads(line) for line in gateway.log.splitlines() if line.startswith("{")]
    requests = [line for line in logged if line["event"] == "request"]
    assert [line["error"] for line in requests] == [None, "http_500", "model_not_found", "invalid_api_key"]
    assert requests[0]["trace_id"] == answer.headers["x-router-trace-id"]
    if raw_logging:
        entry = json.loads(telling[0].read_text().splitlines()[0])
        assert (entry["request"]["messages"][0]["content"], entry["answer"]) == (
            "a private prompt",
            "A private answer",
        )
        assert "-key" not in telling[0].read_text()
        assert telling[0].stat().st_mode & 0o077 == 0
