"""How a request finds its application, and what is then kept apart. Learning is in tests/applications."""

import re

import pytest

from tests.support.billing import billing_provider, change, choice_of, dollars, model_of, read
from tests.support.gateway import eventually, model, two_models, write_config
from turnout.config.load import load_config
from turnout.domain.errors import ConfigError

KEY, BATCH_KEY = "client-key-0123456789abcdef", "batch-key-0123456789abcdef"
BATCH = {"name": "batch", "baseline_model": "medium", "models": ["small", "medium"], "holdout_rate": 1}
SETTINGS = {
    "routing": {
        "holdout_rate": 1,
        "aliases": {
            "claude-*": "auto:batch",
            "claude-best": "large",
            "nightly": "auto:batch",
            "*-mini": "small",
        },
    },
    "rule_engine": {"rule_update_interval_sec": 0.1},
    "cache": {"enabled": True},
    "applications": [BATCH, {"name": "support", "baseline_model": "large", "holdout_rate": 1}],
    "auth": {
        "admin_token": "admin-token-0123456789abcdef",
        "api_keys": [
            {"name": "shared", "key": KEY},
            {"name": "jobs", "key": BATCH_KEY, "application": "batch"},
        ],
    },
}


@pytest.fixture
def provider():
    with billing_provider() as running:
        yield running


@pytest.fixture
def models(provider):
    return [*two_models(provider), model("medium", provider, 0.003), model("e5", provider, api="embeddings")]


@pytest.fixture
def gateway(start, models):
    return start(SETTINGS, models=models, rules=None)


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_an_exact_alias_comes_before_a_real_name_and_that_before_the_first_pattern(gateway):
    wanted = {
        "claude-sonnet-4": ("batch", "medium"),
        "claude-mini": ("batch", "medium"),
        "claude-best": ("default", "large"),
        "nightly": ("batch", "medium"),
        "gpt-5-mini": ("default", "small"),
    }
    traces = {name: gateway.trace(gateway.chat(key=KEY, model=name)) for name in wanted}
    assert {name: (trace["application"], trace["model"]) for name, trace in traces.items()} == wanted
    assert gateway.chat(key=KEY, model="my-claude-1").json()["error"]["code"] == "model_not_found"


def test_the_list_of_models_has_the_keys_applications_and_no_pattern(gateway):
    def listed(key):
        return [each["id"] for each in gateway.http.get("/v1/models", headers=bearer(key)).json()["data"]]

    rest = ["small", "large", "medium", "e5", "claude-best", "nightly"]
    assert listed(KEY) == ["auto", "auto:default", "auto:batch", "auto:support", *rest]
    assert listed(BATCH_KEY) == ["auto", "auto:batch", *rest]


def test_a_request_is_traced_priced_and_counted_in_its_application(gateway):
    trace = gateway.trace(gateway.chat(key=BATCH_KEY, model="small"))
    assert (trace["application"], trace["episode"]) == ("batch", trace["trace_id"])
    assert (trace["cost_usd"], trace["baseline_cost_usd"]) == dollars((0.0002, 0.0006))
    assert [attempt["deployment"] for attempt in trace["attempts"]] == ["primary"]
    assert gateway.metric("router_requests_total", application="batch", status="ok") == 1
    assert gateway.metric("router_cost_usd_total", application="batch") == dollars(0.0002)
    assert gateway.metric("router_baseline_cost_usd_total", application="batch") == dollars(0.0006)
    eventually(lambda: gateway.metric("router_today_cost_usd", application="batch") == dollars(0.0002))
    assert gateway.metric("router_today_cost_usd", application="default") == 0


def test_embeddings_belong_to_the_keys_application_and_are_never_routed(gateway):
    def embed(name):
        return gateway.http.post(
            "/v1/embeddings", json={"model": name, "input": "Hi"}, headers=bearer(BATCH_KEY)
        )

    assert gateway.trace(embed("e5"))["application"] == "batch"
    assert [embed(name).status_code for name in ("auto:batch", "auto:support")] == [400, 403]


def test_a_cached_answer_stays_in_its_application(gateway, models):
    def reasons():
        return [choice_of(gateway.chat(key=KEY, model="large"))[1] for _ in range(2)]

    assert reasons() == ["named", "cache"]
    moved = SETTINGS["auth"] | {"api_keys": [{"name": "shared", "key": KEY, "application": "support"}]}
    write_config(gateway.config_path.parent, models, SETTINGS | {"auth": moved})
    gateway.admin.post("/reload").raise_for_status()
    assert reasons() == ["named", "cache"]


def test_a_refusal_has_its_applications_policy_version_and_adds_no_series(gateway):
    change(
        gateway,
        "policy/rollback",
        application="batch",
        version=eventually(lambda: version_of(gateway, "batch")),
    )
    frozen_at = version_of(gateway, "batch")
    gateway.chat(key=KEY)
    eventually(lambda: version_of(gateway, "default") > frozen_at)
    refused = gateway.chat(key=BATCH_KEY, model="auto:payroll")
    assert (refused.status_code, refused.headers["x-router-policy-version"]) == (403, str(frozen_at))
    assert "payroll" in refused.json()["error"]["message"]
    assert gateway.chat(key=KEY, model="auto:payroll").status_code == 404
    assert "payroll" not in gateway.http.get(gateway.metrics_url).text


def version_of(gateway, application):
    return read(gateway, "evolution/status", application=application)["policy_version"]


def test_a_read_with_no_application_covers_them_all(gateway):
    for name in ("batch", "support"):
        change(gateway, "intent/override", application=name, intent="tax", model="small")
    change(gateway, "policy/mode", mode="frozen")
    change(gateway, "policy/mode", application="batch", mode="baseline")
    assert [one["application"] for one in read(gateway, "intent/override")] == ["batch", "support"]
    assert [one["application"] for one in read(gateway, "changes")] == ["batch", None, "support", "batch"]
    assert [one["application"] for one in read(gateway, "changes", application="support")] == [
        None,
        "support",
    ]
    status, modes = gateway.status(), {"default": "frozen", "batch": "baseline", "support": "frozen"}
    assert (status["mode"], {one["name"]: one["mode"] for one in status["applications"]}) == ("frozen", modes)
    assert all(gateway.metric("router_policy_mode", application=name, mode=modes[name]) for name in modes)

    for name in modes:
        gateway.chat(key=KEY, model=f"auto:{name}")
    eventually(lambda: read(gateway, "evidence")["today"]["routed"]["cost_usd"] == dollars(0.0046))
    evidence = read(gateway, "evidence")
    assert (evidence["baseline"], evidence["quality"]) == (None, None)
    assert [one["baseline"] for one in evidence["applications"]] == ["large", "medium", "large"]


def test_a_change_with_a_query_that_it_does_not_read_is_refused_and_reaches_no_application(gateway):
    change(gateway, "intent/override", intent="tax", model="small")
    before = read(gateway, "changes")
    for method, path, name, body, mend in (
        ("POST", "policy/mode", "application", {"mode": "baseline"}, "in the body"),
        ("POST", "policy/rollback", "application", {"version": 0}, "in the body"),
        ("POST", "intent/override", "application", {"intent": "vat", "model": "small"}, "in the body"),
        ("DELETE", "intent/override/tax", "aplication", None, "did you mean 'application'"),
        ("DELETE", "rules/any", "app", None, "application"),
        ("POST", "warm-start", "app", {}, "application"),
    ):
        refused = gateway.admin.request(method, f"/api/v1/{path}", params={name: "batch"}, json=body)
        error = refused.json()["error"]
        assert (refused.status_code, error["code"], error["param"]) == (400, "unknown_parameter", name)
        assert mend in error["message"]
    assert read(gateway, "changes") == before
    assert gateway.http.post("/api/v1/policy/mode?application=batch").status_code == 401


def test_an_override_must_name_one_of_its_applications_models(gateway):
    body = {"application": "batch", "intent": "tax", "model": "large"}
    error = gateway.admin.post("/api/v1/intent/override", json=body).json()["error"]
    assert error["param"] == "model"
    assert "'large' is not among the models of 'batch'" in error["message"]


def test_deleting_an_override_of_another_application_says_where_it_was_looked_for(gateway):
    change(gateway, "intent/override", application="batch", intent="tax", model="small")
    error = gateway.admin.delete("/api/v1/intent/override/tax").json()["error"]
    assert error["message"] == "that intent has no override in the application 'default'"


def test_rules_are_listed_for_an_application_that_lacks_their_model(gateway):
    change(gateway, "rules", id="hard", condition={"application": "support"}, action={"model": "large"})
    for path in ("rules", "rules/stats"):
        assert [one["id"] for one in read(gateway, path, application="batch")] == ["hard"]


def test_a_rule_is_posted_and_put_as_the_named_application_sees_it(start, models, provider):
    models = [*models, model("tiny", provider, 0.0001, capabilities=["tax"])]
    applications = [BATCH | {"models": ["tiny", "medium"]}]
    routing = {"models": ["small", "large"]}
    gateway = start(SETTINGS | {"applications": applications, "routing": routing}, models=models, rules=None)
    batch, path = {"application": "batch"}, "/api/v1/rules/induced:tax"
    induced = read(gateway, "rules/induced:tax", **batch)
    assert gateway.admin.get(path).status_code == 404

    put_back = gateway.admin.put(path, params=batch, json=induced)
    assert (put_back.status_code, put_back.json()) == (200, induced)
    assert gateway.admin.post("/api/v1/rules", params=batch, json=induced).status_code == 409
    for method, where in (("PUT", path), ("POST", "/api/v1/rules")):
        refused = gateway.admin.request(method, where, params={"application": "bach"}, json=induced)
        assert refused.json()["error"]["code"] == "application_not_found"
    assert read(gateway, "changes") == []


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (
            {"applications": [BATCH | {"baseline_model": "large"}]},
            "'large' is not among the models of 'batch'",
        ),
        ({"applications": []}, "no application is named 'batch'"),
        ({"routing": {"aliases": {"pay-*": "auto:payroll"}}}, "no application is named 'payroll'"),
    ],
)
def test_wrong_files_are_refused_by_name_at_a_reload_and_at_a_start(gateway, models, wrong, cause):
    path = write_config(gateway.config_path.parent, models, SETTINGS | wrong)
    assert cause in gateway.admin.post("/reload").json()["error"]["message"]
    assert model_of(gateway.chat(key=BATCH_KEY)) == "medium"
    with pytest.raises(ConfigError, match=re.escape(cause)):
        load_config(path, {})


def shadowed(**fields):
    shadow_mode = {"enabled": True, "sample_rate": 1, "judge_model": "large"} | fields.pop("shadow_mode", {})
    return BATCH | {"shadow_mode": shadow_mode} | fields


def audited(gateway, application, count):
    """How the audits of that many requests, one after another, have ended."""
    for number in range(count):
        gateway.chat(f"Question {number}", key=KEY, model=f"auto:{application}").raise_for_status()
        eventually(lambda done=number: gateway.metric("router_shadow_total", application=application) > done)
    results = ("judged", "estimated", "over_budget", "application_budget")
    counts = {
        each: gateway.metric("router_shadow_total", application=application, result=each) for each in results
    }
    return {result: count for result, count in counts.items() if count}


def test_each_application_has_its_own_shadow_cap_and_models_but_any_judge(start, models, provider):
    applications = [shadowed(), shadowed(name="capped", shadow_mode={"daily_budget_usd": 0})]
    gateway = start(SETTINGS | {"applications": applications}, models=models, rules=None)
    assert audited(gateway, "capped", 1) == {"over_budget": 1}
    assert audited(gateway, "batch", 1) == {"judged": 1}
    assert provider.models_called == ["medium", "medium", "small", "large"]


def test_shadow_calls_stop_at_half_of_an_applications_budget(start, models):
    # An answer costs $0.0006. An audit reserves $0.000612 and costs $0.0002, so the third would pass $0.0025.
    applications = [shadowed(budget_usd=0.005, shadow_mode={"judge_model": None})]
    gateway = start(SETTINGS | {"applications": applications}, models=models, rules=None)
    assert audited(gateway, "batch", 3) == {"estimated": 2, "application_budget": 1}
    left_usd = gateway.metric("router_application_budget_remaining_usd", application="batch")
    assert left_usd == dollars(0.005 - 3 * 0.0006 - 2 * 0.0002)
