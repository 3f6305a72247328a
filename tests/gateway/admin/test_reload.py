import json

from tests.support.gateway import in_thread, model, two_models, write_config

TOKEN = "admin-token-literal"
HOOK = "http://127.0.0.1:1/hook-literal"


def settings_with(*keys, **more):
    return {
        "secret": "deployment-secret-literal",
        "observability": {"webhook_url": HOOK},
        "auth": {"admin_token": TOKEN, "api_keys": [{"name": f"app{key[-2:]}", "key": key} for key in keys]},
        **more,
    }


def test_a_reload_applies_models_rules_rates_and_keys_and_stores_no_secret(provider, tmp_path):
    env = {"KEY_B": "key-from-env", "TENANT": "tenant-from-env"}
    with in_thread(tmp_path, two_models(provider), settings_with("key-literal-1"), env=env) as gateway:
        third = model("third", provider) | {"endpoint": provider.endpoint("chat") + "?tenant=${TENANT}"}
        settings = settings_with(
            "key-literal-2", "${KEY_B}", routing={"quality_floor": 0.9}, data_dir="moved"
        )
        rules = [
            {
                "id": "all",
                "pinned": True,
                "action": {"model": "third"},
                "last_updated": "2026-01-02T03:04:05Z",
            }
        ]
        write_config(tmp_path, [*two_models(provider), third], settings, rules)
        (tmp_path / "cost-config.yaml").write_text("waiting_usd_per_sec: 5e-1")

        reloaded = gateway.admin.post("/reload").json()
        assert reloaded == {
            "models": 3,
            "rules": 1,
            "restart_needed": ["data_dir"],
            "overlaid_rules": [],
            "changes": [],
        }
        answers = [gateway.chat(key=key) for key in ("key-literal-1", "key-literal-2", "key-from-env")]
        assert [answer.status_code for answer in answers] == [401, 200, 200]
        assert answers[1].headers["x-router-model-used"] == "third"
        shown = gateway.admin.get("/api/v1/config")
        assert (shown.json()["routing"]["quality_floor"], shown.json()["cost"]["waiting_usd_per_sec"]) == (
            0.9,
            0.5,
        )
        assert shown.json()["data_dir"] == str(tmp_path / "data")
    stored = b"".join(path.read_bytes() for path in (tmp_path / "data").iterdir() if path.is_file())
    assert b"${TENANT}" in stored
    for secret in ("-literal", "-from-env"):
        assert secret.encode() not in stored
        assert secret not in shown.text


def test_a_failed_reload_names_the_fault_and_keeps_the_running_config(provider, tmp_path):
    models, settings = two_models(provider), settings_with("key-1")
    with in_thread(tmp_path, models, settings) as gateway:
        pinned = {"id": "legal", "pinned": True, "action": {"model": "small"}}
        gateway.admin.post("/api/v1/rules", json=pinned).raise_for_status()
        before = gateway.admin.get("/api/v1/config").json()
        for words, files in {
            "did you mean 'quality_floor'": (models, settings | {"routing": {"quality_flor": 1}}),
            "UNSET is not set": ([models[0] | {"api_key_env": "UNSET"}, models[1]], settings),
            "rule 'legal' would lose its model": (models[1:], settings),
            "with no keys anyone may call": (models, settings_with()),
            "rules.yaml": (models, settings, [{"id": "x", "action": {"model": "gone"}}]),
        }.items():
            write_config(tmp_path, *files)
            answer = gateway.admin.post("/api/v1/rules/reload")
            assert answer.is_client_error
            assert words in answer.json()["error"]["message"]
        assert gateway.admin.get("/api/v1/config").json() == before
        assert gateway.chat(key="key-1").headers["x-router-model-used"] == "small"
        assert len(gateway.admin.get("/api/v1/changes").json()) == 1


def test_an_edit_and_a_restart_win_over_an_old_reload(provider, tmp_path):
    with in_thread(tmp_path, two_models(provider), {"routing": {"quality_floor": 0.9}}) as gateway:
        gateway.admin.post("/reload").raise_for_status()
    with in_thread(tmp_path, two_models(provider), {"routing": {"quality_floor": 0.8}}) as gateway:
        assert gateway.admin.get("/api/v1/evidence").json()["quality_floor"] == 0.8


def test_a_reload_says_which_of_the_files_rules_the_api_has_replaced(provider, tmp_path):
    written = {"id": "r", "action": {"model": "small"}}
    with in_thread(tmp_path, two_models(provider), rules=[written]) as gateway:
        gateway.admin.put("/api/v1/rules/r", json=written | {"pinned": True})
        assert gateway.admin.post("/reload").json()["overlaid_rules"] == ["r"]
        gateway.admin.put("/api/v1/rules/r", json=written)
        (tmp_path / "rules.yaml").write_text(json.dumps([written | {"action": {"model": "large"}}]))
        assert gateway.admin.post("/reload").json()["overlaid_rules"] == []
        assert gateway.admin.get("/api/v1/rules/r").json()["action"] == {"model": "large"}


def test_the_status_names_a_stored_rule_whose_model_left_with_a_restart(provider, tmp_path):
    with in_thread(tmp_path, two_models(provider)) as gateway:
        gateway.admin.post("/api/v1/rules", json={"id": "legal", "action": {"model": "small"}})
    with in_thread(tmp_path, two_models(provider)[1:]) as gateway:
        assert gateway.status()["config_problem"].endswith("do not fire: legal")
        assert gateway.admin.delete("/api/v1/rules/legal").status_code == 204
        assert gateway.status()["config_problem"] is None
