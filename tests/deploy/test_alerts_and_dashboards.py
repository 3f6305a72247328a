"""The rules and the queries as they are written. test_running_release.py runs them on live data."""

import json
import re
from pathlib import Path

from prometheus_client import Counter, Gauge

from tests.support.helm import CHART, ROOT, read_yaml, render, run
from tests.support.prometheus import DASHBOARDS, QUERIES
from turnout_gateway.telemetry.metrics import DEPLOYMENT_WIDE, Metrics

CASES = Path(__file__).with_name("alerts.yaml")
RULES = {rule["alert"]: rule for rule in read_yaml(CHART / "files" / "alerts.yaml")["groups"][0]["rules"]}
EXPRESSIONS = [*QUERIES.values(), *(rule["expr"] for rule in RULES.values())]


def test_promtool_fires_each_alert_and_sees_each_stay_quiet():
    checks = [check for case in read_yaml(CASES)["tests"] for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == RULES.keys()
    assert {check["alertname"] for check in checks if "exp_alerts" not in check} == RULES.keys()
    run("promtool", "test", "rules", CASES)


def test_each_alert_has_a_runbook_entry():
    headings = re.findall(r"^## (Turnout\w+)$", (ROOT / "docs" / "runbook.md").read_text(), re.M)
    assert headings == list(RULES)


def test_every_selector_keeps_to_one_release():
    for expression in EXPRESSIONS:
        assert not re.search(r'\b(router_\w+|up)\b(?!\{job="(\$job|turnout)")', expression), expression


def test_no_query_adds_up_a_figure_that_every_replica_reports():
    shared = {
        family.name for family in Metrics().registry.collect() if DEPLOYMENT_WIDE in family.documentation
    }
    assert "router_consumer_lag" in shared
    for expression in EXPRESSIONS:
        for found in re.finditer(r"router_\w+", expression):
            if found[0] in shared:
                innermost = re.findall(r"\b(sum|count|max|min|avg)\b", expression[: found.start()])[-1]
                assert innermost in ("max", "min", "avg"), expression


def by_application(expression):
    """The selectors in it whose metric has a series for each application."""
    labels = {
        each._name: each._labelnames for each in vars(Metrics()).values() if isinstance(each, Counter | Gauge)
    }
    selectors = re.finditer(r"(router_\w+?)(?:_total)?\{.*?\}", expression)
    return [found[0] for found in selectors if "application" in labels.get(found[1], ())]


def test_a_panel_of_applications_figures_keeps_to_those_chosen_and_names_them():
    assert by_application(QUERIES["cost-and-quality", "stat", "Saving by tokens: $application", "A"])
    for (dashboard, _, title, _), expression in QUERIES.items():
        variable = DASHBOARDS[dashboard]["templating"]["list"][-1]
        name, operator = variable["name"], "=~" if variable.get("multi") else "="
        for selector in by_application(expression):
            assert f'application{operator}"${name}"' in selector
            assert title.endswith(f": ${name}")


def test_an_alert_on_applications_figures_names_the_application():
    for name, rule in RULES.items():
        assert bool(by_application(rule["expr"])) == (
            "$labels.application" in rule["annotations"]["summary"]
        ), name


def test_the_chart_ships_those_dashboards_and_rules_with_the_users_changes():
    changes = {
        "runbookUrl": "https://wiki.example.com/runbook",
        "alertLabels": {"team": "llm"},
        "disabled": ["TurnoutDeadLetters"],
        "overrides": {"TurnoutLagGrowing": {"for": "30m", "labels": {"severity": "critical"}}},
    }
    manifests = render({"prometheusRule": changes, "critic": {"enabled": False}}, production=True)
    files = {name: text for item in manifests.all("ConfigMap") for name, text in item["data"].items()}
    assert {name: json.loads(files[f"turnout-{name}.json"]) for name in DASHBOARDS} == DASHBOARDS

    (group,) = manifests.one("PrometheusRule", "alerts")["spec"]["groups"]
    shipped = {rule["alert"]: rule for rule in group["rules"]}
    assert RULES.keys() - shipped.keys() == {"TurnoutDeadLetters", "TurnoutCriticOverdue"}
    assert shipped["TurnoutLagGrowing"] == {
        "alert": "TurnoutLagGrowing",
        "expr": RULES["TurnoutLagGrowing"]["expr"].replace('"turnout"', '"llm/turnout"'),
        "for": "30m",
        "labels": {"severity": "critical", "team": "llm", "namespace": "llm"},
        "annotations": {
            "summary": RULES["TurnoutLagGrowing"]["annotations"]["summary"],
            "runbook_url": "https://wiki.example.com/runbook#turnoutlaggrowing",
        },
    }
    assert shipped["TurnoutPolicyStale"]["labels"]["severity"] == "warning"
