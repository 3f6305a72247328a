"""Bedrock, Vertex and Azure, against loopback servers that check each signature and token."""

import asyncio
import json
import logging
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from structlog.testing import capture_logs

from tests.support.clouds import AUTH, BEDROCK_API_KEY, MODELS, Clouds, aws_exception
from tests.support.gateway import in_thread, write_config
from tests.support.provider import Script
from turnout.config.gateway import TimeoutSettings
from turnout.config.load import load_config
from turnout.domain.errors import TurnoutError
from turnout_cli.check import check
from turnout_gateway.dialects import parse_request
from turnout_gateway.providers import identities
from turnout_gateway.providers.probes import examine, probe_request
from turnout_gateway.providers.upstream import Upstream

PRICES = {"cost_per_1k_input": 0.001, "cost_per_1k_output": 0.002}
CLOUD_DOORS = ["bedrock", "vertex", "azure"]
MENDS = {"bedrock": "aws sso login", "vertex": "gcloud auth application-default login", "azure": "az login"}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
QUESTION = {"role": "user", "content": "How warm is Lima?"}
CALL, ANSWER = Script(tool_calls=[("weather", {"city": "Lima"})]), Script(text="It is 19 °C.")


@pytest.fixture(scope="module")
def running_clouds(tmp_path_factory):
    with Clouds(tmp_path_factory.mktemp("clouds")) as clouds, clouds.in_this_process():
        yield clouds


@pytest.fixture
def clouds(running_clouds):
    yield running_clouds
    running_clouds.reset()


@pytest.fixture(scope="module")
def gateway(running_clouds, tmp_path_factory):
    models = [
        {"name": door, "supports": ["tools"], **running_clouds.deployment(door), **PRICES} for door in MODELS
    ]
    nowhere = running_clouds.deployment("bedrock") | {"name": "first"}
    del nowhere["region"]
    standby = {"name": "standby", "endpoint": running_clouds.endpoint("messages"), "weight": 0}
    models.append({"name": "twins", "deployments": [nowhere, standby], **PRICES})
    with in_thread(tmp_path_factory.mktemp("gateway"), models) as running:
        yield running


@pytest.fixture
def model_at(clouds, tmp_path):
    def model_at(door, **keys):
        entry = {"name": "m", **clouds.deployment(door), **PRICES, **keys}
        entry = {key: value for key, value in entry.items() if value is not None}
        return load_config(write_config(tmp_path, [entry]), {}).catalog["m"]

    return model_at


@asynccontextmanager
async def calling(model, env=None):
    """A function that calls `model` through one `Upstream`. What a stream gave out is in `call.written`."""
    upstream = Upstream(TimeoutSettings(), env or {})

    async def ask(request=None, timeout_sec=None, **fields):
        request, pieces = request or probe_request(model, **fields), []

        async def write(piece):
            pieces.append(piece)

        call = upstream.prepare(request, model, stream=request.stream)
        await upstream.send(call, write, timeout_sec)
        call.written = b"".join(pieces) + call.tail
        return call

    try:
        yield ask
    finally:
        await upstream.close()


def called(model, *arguments, env=None, **fields):
    async def once():
        async with calling(model, env) as ask:
            return await ask(*arguments, **fields)

    return asyncio.run(once())


def chat_turn(gateway, door, messages, stream):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
    asked = {"model": door, "messages": messages, "tools": tools}
    if not stream:
        return gateway.openai.chat.completions.create(**asked).choices[0].message
    with gateway.openai.chat.completions.stream(**asked) as events:
        return events.get_final_completion().choices[0].message


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("door", MODELS)
def test_a_tool_loop_outlives_the_credential_that_it_began_with(gateway, clouds, door, stream):
    clouds.script(MODELS[door], CALL, ANSWER)
    (call,) = chat_turn(gateway, door, [QUESTION], stream).tool_calls
    function = {"name": call.function.name, "arguments": call.function.arguments}
    assert (function["name"], json.loads(function["arguments"])) == ("weather", {"city": "Lima"})

    clouds.turned_away.clear()
    clouds.expire()
    history = [
        QUESTION,
        {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": call.id, "content": "19"},
    ]
    assert chat_turn(gateway, door, history, stream).content == "It is 19 °C."
    assert clouds.turned_away == {AUTH[door]: 1}
    assert (clouds.models_called, clouds.rejections) == ([MODELS[door]] * 2, [])


@pytest.mark.parametrize("door", ["bedrock", "vertex"])
def test_anthropics_client_streams_from_a_cloud_with_only_the_betas_that_it_knows(gateway, clouds, door):
    clouds.script(MODELS[door], Script(tool_calls=CALL.tool_calls, text="Looking.", cut_bytes=97))
    with gateway.anthropic.messages.stream(
        model=door,
        max_tokens=64,
        messages=[QUESTION],
        tools=[{"name": "weather", "input_schema": CITY}],
        service_tier="auto",
        extra_headers={
            "anthropic-beta": "oauth-2025-04-20, interleaved-thinking-2025-05-14",
            "anthropic-version": "2023-06-01",
        },
    ) as events:
        message = events.get_final_message()
    assert (message.content[0].text, message.content[1].input) == ("Looking.", {"city": "Lima"})
    assert (message.usage.input_tokens, message.usage.output_tokens) == (10, 5)
    (sent,) = clouds.received
    betas = json.loads(sent.raw).get("anthropic_beta"), sent.headers.get("anthropic-beta")
    flag = "interleaved-thinking-2025-05-14"
    assert betas == (([flag], None) if door == "bedrock" else (None, flag))


def test_a_deployment_without_credentials_gives_way_to_its_twin(gateway, clouds):
    answer = gateway.chat(model="twins")
    assert answer.status_code == 200
    attempts = [(each["deployment"], each.get("error")) for each in gateway.trace(answer)["attempts"]]
    assert attempts == [("first", "upstream_credentials"), ("standby", None)]


def test_a_later_api_version_and_an_operators_betas_reach_bedrock_in_the_body(model_at):
    model = model_at("bedrock", headers={"anthropic-beta": "new-2030-01-01"})
    body = json.dumps({"model": "m", "max_tokens": 9, "messages": [QUESTION]}).encode()
    call = parse_request("messages", body, (), {"anthropic-version": "2026-10-21"}).call(model, None)
    sent = json.loads(call.body)
    assert (sent["anthropic_version"], sent["anthropic_beta"]) == ("2026-10-21", ["new-2030-01-01"])
    assert "anthropic-beta" not in call.headers


@pytest.mark.parametrize("door", CLOUD_DOORS)
def test_calls_that_wait_together_share_one_credential_and_one_renewal(clouds, model_at, door):
    async def two_waves():
        async with calling(model_at(door)) as ask:
            first = await asyncio.gather(*(ask() for _ in range(8)))
            clouds.expire()
            return first + await asyncio.gather(*(ask() for _ in range(8)))

    assert {call.status for call in asyncio.run(two_waves())} == {"ok"}
    assert clouds.issued == {AUTH[door]: 2}


def test_a_token_near_its_end_is_replaced_before_the_cloud_rejects_it(clouds, model_at, monkeypatch):
    async def twice():
        async with calling(model_at("vertex")) as ask:
            await ask()
            clouds.expire()
            monkeypatch.setattr(identities, "monotonic", lambda now=identities.monotonic: now() + 100)
            return await ask()

    clouds.lifetime_sec = 100
    assert asyncio.run(twice()).status == "ok"
    assert (clouds.issued, clouds.turned_away) == ({"google": 2}, {})


def test_a_token_service_that_hangs_fails_calls_at_no_cost_until_it_answers(clouds, model_at, monkeypatch):
    async def around_the_hang():
        async with calling(model_at("vertex")) as ask:
            impatient, patient = await ask(timeout_sec=0.01), await ask()
            clouds.issuing.set()
            while (await ask()).status != "ok":
                await asyncio.sleep(0.02)
            return impatient, patient

    monkeypatch.setattr(identities, "LOAD_TIMEOUT_SEC", 0.2)
    clouds.issuing.clear()
    impatient, patient = asyncio.run(around_the_hang())
    assert [(call.fault, call.attempt.cost_usd) for call in (impatient, patient)] == [("provider", 0)] * 2
    assert "no Google Cloud credentials within 0.2 s" in str(patient.error)
    assert clouds.issued == {"google": 1}


@pytest.mark.parametrize("door", CLOUD_DOORS)
def test_what_a_token_service_says_is_neither_told_nor_logged(clouds, model_at, door, caplog):
    said = "the secret hunter2 has expired"
    clouds.token_failure = {"error": "invalid_grant", "error_description": said, "message": said}
    with capture_logs() as events, caplog.at_level(logging.WARNING):
        call = called(model_at(door))
    assert (call.fault, call.error.status) == ("provider", 502)
    assert MENDS[door] in str(call.error)
    assert [event["event"] for event in events] == ["no_cloud_credentials"]
    assert "hunter2" not in f"{call.error} {events} {caplog.text}"


def test_a_rejected_signature_gets_the_mend_and_not_the_token_that_aws_quotes(clouds, model_at):
    call = called(model_at("bedrock", region="us-west-2"))
    assert (call.fault, call.error.status, clouds.turned_away) == ("provider", 502, {"aws": 2})
    assert MENDS["bedrock"] in str(call.error)
    assert not [secret for secret in clouds.secrets if secret in str(call.error)]


def test_lasting_keys_that_aws_rejects_are_not_sent_twice(clouds, model_at, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIAREVOKED")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "revoked")
    assert MENDS["bedrock"] in str(called(model_at("bedrock")).error)
    assert clouds.turned_away == {"aws": 1}


@pytest.mark.parametrize("door", CLOUD_DOORS)
def test_a_credential_that_an_error_quotes_is_taken_out(clouds, model_at, door):
    clouds.script(MODELS[door], lambda _: Script(status=400, message=f"Bad: {clouds.secrets[-1]}."))
    error = called(model_at(door)).error
    assert str(error) == "Bad: [redacted]."
    assert clouds.secrets[-1] not in json.dumps(error.original)


@pytest.mark.parametrize(
    ("status", "name", "message", "fault"),
    [
        (400, "ValidationException", "messages: text content blocks must be non-empty", "caller"),
        (400, "ValidationException", "The provided model identifier is invalid.", "provider"),
        (400, "ServiceQuotaExceededException", "Too many tokens.", "rate_limit"),
        (403, "AccessDeniedException", "You don't have access to the model.", "provider"),
        (424, "ModelErrorException", "The model failed.", "provider"),
    ],
)
def test_bedrocks_errors_blame_the_right_party(clouds, model_at, status, name, message, fault):
    clouds.script(
        MODELS["bedrock"], Script(status=status, message=message, headers={"x-amzn-ErrorType": name})
    )
    call = called(model_at("bedrock"))
    assert (call.fault, clouds.issued) == (fault, {"aws": 1})


@pytest.mark.parametrize("contents", [0, 2])
@pytest.mark.parametrize(
    ("ending", "fault", "words"),
    [
        (aws_exception("throttlingException", "Too many tokens."), "rate_limit", "Too many tokens."),
        (aws_exception("modelStreamErrorException", "It broke."), "provider", "It broke."),
        (aws_exception("internalServerException", "Oh.")[:-1] + b"?", "provider", "AWS event stream"),
        (aws_exception("internalServerException", "Oh.")[:20], "provider", "ended before"),
    ],
    ids=["throttled", "failed", "damaged", "cut"],
)
def test_a_bedrock_stream_that_fails_says_so_after_what_came(
    clouds, model_at, ending, fault, words, contents
):
    script = Script(text="onetwosix", fault="error", fault_after=contents, raw=ending)
    clouds.script(MODELS["bedrock"], script)
    call = called(model_at("bedrock"), stream=True)
    assert call.fault == fault
    assert words in str(call.error)
    assert call.relay.text == "onetwosix"[: 3 * contents]
    assert words.encode() in call.written if contents else not call.written


def test_an_inference_profiles_arn_is_signed_as_it_is_sent(clouds, model_at):
    arn = "arn:aws:bedrock:eu-west-3:123456789012:application-inference-profile/a1b2"
    call = called(model_at("bedrock", endpoint=f"{clouds.origin}/model/{arn}/invoke", region=None))
    assert (call.status, clouds.models_called) == ("ok", [arn])


def test_bedrock_takes_its_own_api_keys(clouds, model_at):
    model = model_at("bedrock", auth="key", api_key_env="BEDROCK_KEY")
    call = called(model, env={"BEDROCK_KEY": BEDROCK_API_KEY}, stream=True)
    assert (call.status, clouds.issued) == ("ok", {})


def test_probes_are_signed_too(clouds, model_at):
    async def probe():
        upstream = Upstream(TimeoutSettings(), {})
        found = {each.check: each.verdict async for each in examine(upstream, model, is_baseline=False)}
        await upstream.close()
        return found

    model = model_at("bedrock")
    assert asyncio.run(probe()).items() >= {"answer": "ok", "stream": "ok"}.items()


def config_for_all(clouds, folder):
    models = [{"name": door, **clouds.deployment(door), **PRICES} for door in MODELS]
    return write_config(folder, models)


def test_check_fetches_each_clouds_credentials_unless_it_is_offline(clouds, tmp_path):
    check(config_for_all(clouds, tmp_path), offline=True)
    assert not clouds.issued
    check(config_for_all(clouds, tmp_path))
    assert (clouds.issued, clouds.received) == ({"aws": 1, "google": 1, "azure": 1}, [])


def test_check_gives_one_mend_for_each_cloud_that_has_no_credentials(clouds, tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")
    with pytest.raises(TurnoutError) as raised:
        check(config_for_all(clouds, tmp_path))
    message = str(raised.value)
    assert [message.count(mend) for mend in MENDS.values()] == [1, 1, 1]
    assert "vertex, gemini" in message


def test_no_clouds_library_is_imported_until_it_is_used():
    names = "{'botocore', 'google.auth', 'azure.identity'}"
    code = f"import sys, turnout_gateway.providers.upstream; assert not {names} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
