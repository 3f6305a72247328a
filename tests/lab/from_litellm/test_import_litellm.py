"""`turnout import-litellm`, from a LiteLLM proxy's config to a gateway that serves its programs."""

import json
import os
from pathlib import Path

import pytest

from tests.support.clouds import MODELS, Clouds
from tests.support.gateway import in_thread
from tests.support.provider import Provider, Script
from turnout.config.document import Document
from turnout_cli.main import run

SAMPLE = Path(__file__).with_name("litellm.yaml")
GPT = {"model": "openai/gpt-4o"}


@pytest.fixture
def turnout(capsys):
    """Gives the exit code, and all that was printed."""

    def command(*arguments):
        with pytest.raises(SystemExit) as end:
            run(list(map(str, arguments)), "turnout")
        return end.value.code, "".join(capsys.readouterr())

    return command


@pytest.fixture
def imported(turnout, tmp_path):
    """Imports entries, each a name and its params. Gives the models by name, and the report."""

    def of(*entries, arguments=(), **sections):
        listed = [{"model_name": name, "litellm_params": params} for name, params in entries]
        (tmp_path / "in.yaml").write_text(json.dumps({"model_list": listed, **sections}))
        code, printed = turnout(
            "import-litellm", tmp_path / "in.yaml", "--out", tmp_path, "--json", *arguments
        )
        assert code == 0, printed
        assert "hush" not in printed + written(tmp_path)
        return {each["name"]: each for each in read(tmp_path, "models")["models"]}, json.loads(printed)

    return of


def read(folder, name):
    return Document.read(folder / f"{name}.yaml").plain()


def written(folder):
    return "".join((folder / name).read_text() for name in ("config.yaml", "models.yaml"))


def names_in(folder):
    return [path.name for path in folder.iterdir()]


def left(report):
    return [remark["setting"] for remark in report["not_carried"]]


def test_a_realistic_config_imports_passes_check_and_serves(turnout, tmp_path, monkeypatch):
    code, printed = turnout("import-litellm", SAMPLE, "--out", tmp_path, "--model", "openai/o3")
    assert code == 0
    assert "hush" not in printed + written(tmp_path)
    assert "GPT_4O_API_KEY, with the value of model_list[1].litellm_params.api_key" in printed
    with Clouds(tmp_path) as clouds, clouds.in_this_process(), Provider() as direct:
        origin = direct.url.removesuffix("/v1")
        env = {
            **dict.fromkeys(("AZURE_EAST_BASE", "AZURE_SWEDEN_BASE"), f"{origin}/"),
            **dict.fromkeys(("OPENAI_BASE", "VLLM_BASE"), direct.url),
            **dict.fromkeys(("BEDROCK_BASE", "VERTEX_BASE"), clouds.origin),
            "ANTHROPIC_BASE": origin,
            "AZURE_EAST_KEY": "east-key",
            "GPT_4O_API_KEY": "sweden-key",
            "OPENAI_API_KEY": "openai-key",
            "ANTHROPIC_API_KEY": "anthropic-key",
            "HELICONE_AUTH_HEADER": "Bearer helicone-key",
            "LITELLM_MASTER_KEY": "sk-master",
        }
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        code, printed = turnout("check", "--config", tmp_path / "config.yaml")
        assert (code, "is valid. Models: 9" in printed) == (0, True), printed

        models, settings = read(tmp_path, "models")["models"], read(tmp_path, "config")
        assert [(each["name"], each["weight"]) for each in models[0]["deployments"]] == [
            ("east", 900),
            ("sweden", 300),
        ]
        with in_thread(tmp_path / "served", models, settings, env=os.environ) as gateway:

            def answer(name, **fields):
                body = gateway.chat(model=name, key="sk-master", **fields).json()
                return body["choices"][0]["message"]["content"].removeprefix("Answer from ").removesuffix(".")

            tools = [{"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}]
            assert gateway.chat(model="gpt-4o").status_code == 401
            assert answer("haiku", tools=tools) == "claude-haiku-4-5@20251001"
            assert answer("flash") == "google/gemini-2.5-flash"
            assert answer("openai/o3") == "o3"
            assert answer("llama-3") == "meta-llama/Llama-3.3-70B-Instruct"
            call = direct.received[-1]
            assert (call.body["temperature"], call.headers.get("authorization")) == (0.2, None)
            assert answer("mini-low") == "gpt-5-mini"
            call = direct.received[-1]
            sent = [call.headers[name] for name in ("authorization", "helicone-auth", "x-team")]
            assert sent == ["Bearer openai-key", "Bearer helicone-key", "search"]
            assert call.body["reasoning_effort"] == "low"
            vectors = {"json": {"model": "vectors", "input": "a"}, "headers": {"x-api-key": "sk-master"}}
            assert gateway.http.post("/v1/embeddings", **vectors).status_code == 200

            assert answer("gpt-4") in ("prod-4o", "prod-4o-se")
            for name in ("prod-4o", "prod-4o-se"):
                direct.script(name, Script(status=500))
            assert answer("gpt-4o") == "claude-sonnet-4-5"
            assert {(call.path, call.headers["api-key"]) for call in direct.received[-3:-1]} == {
                ("/openai/deployments/prod-4o/chat/completions?api-version=2024-10-21", "east-key"),
                ("/openai/deployments/prod-4o-se/chat/completions?api-version=2024-10-21", "sweden-key"),
            }
            direct.script("claude-sonnet-4-5", Script(status=500))
            assert answer("gpt-4o") == MODELS["bedrock"]
            clouds.script(MODELS["bedrock"], Script(status=500))
            assert (answer("gpt-4o"), answer("sonnet")) == ("gpt-4.1", "gpt-5-mini")


def test_each_setting_that_is_not_carried_is_listed(turnout, tmp_path):
    assert set(left(json.loads(turnout("import-litellm", SAMPLE, "--out", tmp_path, "--json")[1]))) == {
        "model_list[0].litellm_params.rpm",
        "model_list[1].litellm_params.rpm",
        "model_list[4].litellm_params.aws_secret_access_key",
        "model_list[8].model_name",
        "model_list[10]",
        "router_settings.routing_strategy",
        "router_settings.num_retries",
        "router_settings.redis_password",
        "litellm_settings.success_callback",
        "general_settings.database_url",
        "environment_variables.LANGFUSE_SECRET_KEY",
    }


def test_no_file_is_replaced_unasked_and_litellms_own_never(turnout, tmp_path):
    (tmp_path / "models.yaml").write_text("mine")
    code, printed = turnout("import-litellm", SAMPLE, "--out", tmp_path)
    assert (code, "--force" in printed, names_in(tmp_path)) == (1, True, ["models.yaml"])
    assert (tmp_path / "models.yaml").read_text() == "mine"
    assert turnout("import-litellm", SAMPLE, "--out", tmp_path, "--force")[0] == 0
    own = tmp_path / "config.yaml"
    own.write_text(SAMPLE.read_text())
    assert turnout("import-litellm", own, "--out", tmp_path, "--force")[0] == 1
    assert own.read_text() == SAMPLE.read_text()


@pytest.mark.parametrize(
    ("params", "endpoint"),
    [
        ({"model": "gpt-4o"}, "https://api.openai.com/v1/chat/completions"),
        ({"model": "openai/responses/o3-pro"}, "https://api.openai.com/v1/responses"),
        ({"model": "claude-sonnet-4-5"}, "https://api.anthropic.com/v1/messages"),
        ({"model": "ollama_chat/qwen3"}, "http://localhost:11434/v1/chat/completions"),
        (
            {"model": "azure/d", "api_base": "https://a.openai.azure.com/", "api_version": "v1"},
            "https://a.openai.azure.com/openai/v1/chat/completions",
        ),
        (
            {"model": "bedrock/converse/anthropic.claude-opus-4-1", "aws_region_name": "os.environ/REGION"},
            "https://bedrock-runtime.${REGION}.amazonaws.com/model/anthropic.claude-opus-4-1/invoke",
        ),
        (
            {"model": "vertex_ai/gemini-2.5-pro", "vertex_project": "p", "vertex_location": "global"},
            "https://aiplatform.googleapis.com/v1/projects/p/locations/global/endpoints/openapi",
        ),
    ],
)
def test_a_provider_becomes_its_endpoint(imported, params, endpoint):
    assert imported(("m", params))[0]["m"]["endpoint"] == endpoint


def test_a_secret_is_neither_written_nor_printed_wherever_it_stands(imported):
    hidden = {
        "api_base": "https://user:hush@proxy.example/v1?code=hush",
        "extra_headers": {"x-portkey-api-key": "hush-3", "x-tenant": "hush0123456789abcdef0123"},
        "extra_body": {"provider": {"api_key": "hush"}, "safe_prompt": True},
    }
    models, report = imported(
        ("a", GPT | {"api_key": "hush-1"} | hidden),
        ("b", GPT | {"api_key": "os.environ/A_API_KEY"}),
        ("c", GPT | {"api_key": "hush-1"}),
    )
    assert [each["api_key_env"] for each in models.values()] == ["A_API_KEY_2", "A_API_KEY", "A_API_KEY_2"]
    assert models["a"]["params"] == {"safe_prompt": True}
    assert left(report) == [
        f"model_list[0].litellm_params.{key}" for key in ("api_base", "extra_body.provider")
    ]


def test_prices_are_by_the_thousand_and_a_model_with_none_is_kept_from_auto(imported, tmp_path):
    local = {"model": "hosted_vllm/qwen", "api_base": "http://127.0.0.1:1/v1"}
    prices = {"input_cost_per_token": 1.1e-7, "output_cost_per_token": 0.000004}
    models, report = imported(("priced", local | prices), ("unpriced", local))
    assert [models["priced"][f"cost_per_1k_{way}"] for way in ("input", "output")] == [0.00011, 0.004]
    assert read(tmp_path, "config")["routing"]["models"] == ["priced"]
    assert "unpriced has a deployment with no known price" in report["notes"][0]


def test_params_that_deployments_do_not_share_and_fallbacks_to_nowhere_are_listed(imported):
    models, report = imported(
        ("m", GPT | {"temperature": 0, "seed": 1, "weight": 2}),
        ("m", GPT | {"temperature": 1, "seed": 1}),
        ("nova", {"model": "bedrock/amazon.nova-pro-v1:0"}),
        litellm_settings={"fallbacks": [{"m": ["nova"]}]},
    )
    assert (models["m"]["params"], "fallbacks" in models["m"]) == ({"seed": 1}, False)
    assert [each["weight"] for each in models["m"]["deployments"]] == [2, 0]
    assert left(report) == [
        "litellm_settings.fallbacks[0].m",
        *(f"model_list[{index}].litellm_params.temperature" for index in (0, 1)),
        "model_list[2]",
    ]


def test_included_files_are_read_and_a_name_that_no_model_may_have_becomes_an_alias(imported, tmp_path):
    more = {"include": ["in.yaml"], "model_list": [{"model_name": "客服", "litellm_params": GPT}]}
    (tmp_path / "more.yaml").write_text(json.dumps(more))
    models, _ = imported(("auto", GPT), include=["more.yaml"])
    assert read(tmp_path, "config")["routing"]["aliases"] == dict(zip(("auto", "客服"), models, strict=True))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "has no model_list"),
        ("model_list: {a: 1}", "model_list: should be a list"),
        ("model_list:\n- model_name: a", "line 2: model_list[0].litellm_params.model: is required"),
        ("model_list:\n- {model_name: a, litellm_params: {model: gpt-4o, timeout: 5s}}", "a plain number"),
        ("model_list:\n- {model_name: '*', litellm_params: {model: 'openai/*'}}", "--model NAME"),
        ('general_settings: {master_key: "hush', "line 1"),
    ],
)
def test_a_file_that_cannot_be_imported_gets_its_cause_and_nothing_is_written(turnout, tmp_path, text, words):
    (tmp_path / "in.yaml").write_text(text)
    code, printed = turnout("import-litellm", tmp_path / "in.yaml", "--out", tmp_path)
    assert (code, names_in(tmp_path), "hush" in printed) == (1, ["in.yaml"], False)
    assert words in printed
