"""The OpenAPI document against the running gateway, with schemathesis."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.gateway import in_thread, two_models

TOKEN, KEY = "admin-token", "client-key"
SETTINGS = {
    "rule_engine": {"rule_update_interval_sec": 0.5},
    "auth": {"admin_token": TOKEN, "api_keys": [{"name": "app", "key": KEY}]},
}
# A schema cannot say which models exist, and Turnout reads a number or a lone name where it can.
UNCHECKED = "positive_data_acceptance,negative_data_rejection"


@pytest.fixture(scope="module")
def gateway(provider, tmp_path_factory):
    models = two_models(provider, capabilities=["simple-QA"])
    with in_thread(tmp_path_factory.mktemp("openapi"), models, SETTINGS) as gateway:
        gateway.feedback(gateway.chat(key=KEY), quality_score=1)
        yield gateway


def operations(gateway):
    paths = gateway.http.get("/openapi.json").json()["paths"]
    return [(method, path, operation) for path in paths for method, operation in paths[path].items()]


def test_every_answer_has_a_schema(gateway):
    for method, path, operation in operations(gateway):
        status, answer = next(iter(operation["responses"].items()))
        assert status == "204" or all(kind["schema"] for kind in answer["content"].values()), (method, path)


def test_every_admin_operation_wants_the_admin_token_and_a_key_with_no_application_will_not_do(gateway):
    admin = [
        (method, path)
        for method, path, op in operations(gateway)
        if {"adminToken": []} in op["security"] and path != "/api/v1/route"
    ]
    assert len(admin) >= 23
    for method, path in admin:
        for headers in ({}, {"authorization": f"Bearer {KEY}"}):
            assert gateway.http.request(method, path, headers=headers).status_code == 401, (method, path)


def test_generated_requests_get_the_documented_answers(gateway, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(
        f'headers = {{Authorization = "Bearer {TOKEN}", x-api-key = "{KEY}"}}\n'
    )
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{gateway.url}/openapi.json"]
    options = ["--exclude-checks", UNCHECKED, "--phases", "fuzzing", "--max-examples", "2", "--seed", "1"]
    options += ["--suppress-health-check", "all", "--no-shrink", "--request-timeout", "60"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
