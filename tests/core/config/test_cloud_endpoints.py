import sys

import pytest

from tests.support.core import LARGE, config_of
from turnout.config.load import require_callable
from turnout.domain.errors import ConfigError

BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
VERTEX = "https://aiplatform.googleapis.com/v1/projects/p/locations/global"
ON_VERTEX = f"{VERTEX}/publishers/anthropic/models/claude-haiku-4-5@20251001"


def config_with(**keys):
    return config_of([LARGE | keys])


def deployment(**keys):
    (model,) = config_with(**keys).catalog.values()
    return model.deployments[0]


@pytest.mark.parametrize(
    "keys",
    [
        {"endpoint": f"{BEDROCK}/model/{CLAUDE}/invoke"},
        {"endpoint": f"{BEDROCK}/model/{CLAUDE.replace(':', '%3A')}/invoke-with-response-stream/"},
        {"endpoint": BEDROCK, "upstream_model": CLAUDE},
    ],
)
def test_every_spelling_of_a_bedrock_model_is_one_deployment(keys):
    found = deployment(auth="aws", **keys)
    assert (found.endpoint, found.api) == (f"{BEDROCK}/model/{CLAUDE}/invoke", "messages")
    assert (found.upstream_model, found.quirks.thinking_types) == (CLAUDE, ("enabled", "disabled"))


@pytest.mark.parametrize("verb", ["", ":rawPredict", ":streamRawPredict"])
def test_claude_on_vertex_is_known_by_its_path(verb):
    found = deployment(auth="google", endpoint=ON_VERTEX + verb)
    assert (found.endpoint, found.api) == (f"{ON_VERTEX}:rawPredict", "messages")


def test_geminis_own_address_leads_to_vertexs_chat_completions():
    found = deployment(
        auth="google", endpoint=f"{VERTEX}/publishers/google/models/gemini-2.5-pro:generateContent"
    )
    assert (found.endpoint, found.api) == (f"{VERTEX}/endpoints/openapi", "chat")
    assert found.upstream_model == "google/gemini-2.5-pro"


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("bedrock-runtime.eu-central-1.amazonaws.com", "eu-central-1"),
        ("bedrock-runtime-fips.us-gov-west-1.amazonaws.com", "us-gov-west-1"),
        ("vpce-0a1b-c2d3.bedrock-runtime.ap-southeast-2.vpce.amazonaws.com", "ap-southeast-2"),
        ("bedrock-mantle.us-east-2.api.aws", "us-east-2"),
        ("bedrock.corp.example", "ca-central-1"),
    ],
)
def test_the_region_is_the_hosts_or_else_the_written_one(host, region):
    assert (
        deployment(auth="aws", endpoint=f"https://{host}/model/x/invoke", region="ca-central-1").region
        == region
    )


@pytest.mark.parametrize(
    ("keys", "mend"),
    [
        ({"endpoint": f"{BEDROCK}/model/{CLAUDE}/converse"}, "end the path with /invoke"),
        ({"endpoint": f"{BEDROCK}/model/{CLAUDE}/invoke", "api": "chat"}, "leave api out"),
        ({"endpoint": BEDROCK, "auth": "aws", "region": "Ohio"}, "such as us-east-1"),
        ({"endpoint": BEDROCK, "auth": "aws", "api_key_env": "KEY"}, "keep one of them"),
    ],
)
def test_a_deployment_that_cannot_work_is_told_the_mend(keys, mend):
    with pytest.raises(ConfigError, match=mend):
        deployment(**keys)


@pytest.mark.parametrize(
    ("keys", "library", "extra"),
    [
        ({"endpoint": f"{BEDROCK}/openai/v1", "auth": "aws"}, "botocore", "aws"),
        ({"endpoint": BEDROCK, "api_key_env": "KEY"}, "botocore", "aws"),
        ({"endpoint": ON_VERTEX, "auth": "google"}, "google.auth", "google"),
        ({"endpoint": "https://a.openai.azure.com/openai/v1", "auth": "azure"}, "azure.identity", "azure"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, keys, library, extra):
    config = config_with(**keys)
    require_callable(config, {"KEY": "k"})
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ConfigError, match=rf"pip install '\.\[{extra}\]'"):
        require_callable(config, {"KEY": "k"})
