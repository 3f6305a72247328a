"""Kinds of request as an operator meets them: found, listed, named and used in a rule."""

import json

import pytest

from tests.support.call_sites import TEMPLATES, Filler, vocabulary
from tests.support.gateway import eventually, in_thread, trace_id_of, two_models

SETTINGS = {
    "evolution_agent": {"silent_period_sec": 0},
    "applications": [{"name": "school", "baseline_model": "large"}],
    "auth": {
        "admin_token": "admin-token",
        "api_keys": [
            {"name": "web", "key": "web-key"},
            {"name": "app", "key": "school-key", "application": "school"},
        ],
    },
}
FILLER = Filler()
TOOL = {"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}
SCHEMA = {"name": "answer", "schema": {"type": "object", "properties": {"label": {"type": "string"}}}}


def messages(system):
    return [{"role": "system", "content": system}, {"role": "user", "content": FILLER.text(12)}]


def ask(gateway, template, **fields):
    return gateway.chat(key="web-key", messages=messages(FILLER.fill(template)), **fields).raise_for_status()


def route(gateway, system, model="auto", **fields):
    body = {"model": model, "messages": messages(FILLER.fill(system)), **fields}
    return gateway.admin.post("/api/v1/route", json=body).raise_for_status().json()


def kinds(gateway, application="default"):
    listed = gateway.admin.get("/api/v1/kinds", params={"application": application}).raise_for_status()
    return {kind["id"]: kind for kind in listed.json()}


def rename(gateway, kind, name):
    return gateway.admin.put(f"/api/v1/kinds/{kind}/name", json={"name": name})


def add_rule(gateway, kind):
    rule = {"id": "by-kind", "pinned": True, "condition": {"kind": [kind]}, "action": {"model": "small"}}
    return gateway.admin.post("/api/v1/rules", json=rule)


def show_two_templates(gateway):
    """Gives the trace ids of each. Three in four requests have the first."""
    sent = [trace_id_of(ask(gateway, TEMPLATES[number % 4 == 0])) for number in range(32)]
    eventually(lambda: len(kinds(gateway)) == 2)
    return set(sent) - set(sent[::4]), set(sent[::4])


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, provider):
    with in_thread(tmp_path_factory.mktemp("kinds"), two_models(provider), SETTINGS) as gateway:
        show_two_templates(gateway)
        yield gateway


def test_a_kind_is_listed_named_and_used_in_a_rule_and_outlives_a_restart_with_no_text_stored(
    tmp_path, provider
):
    with in_thread(tmp_path, two_models(provider), SETTINGS) as gateway:
        of_desk, of_clerk = show_two_templates(gateway)
        desk, clerk = kinds(gateway).values()
        assert (desk["share"], clerk["share"], desk["rests_on"]) == (0.75, 0.25, "system_prompt")
        assert (
            len(of_desk & {*desk["example_trace_ids"]}) == len(of_clerk & {*clerk["example_trace_ids"]}) == 3
        )
        assert rename(gateway, clerk["id"], "Contract Review").json()["name"] == "contract-review"
        assert add_rule(gateway, "contract_review").status_code == 201
    with in_thread(tmp_path, two_models(provider), SETTINGS) as gateway:
        trace = gateway.trace(ask(gateway, TEMPLATES[1]))
        assert (trace["kind"], trace["kind_name"], trace["model"]) == (
            clerk["id"],
            "contract-review",
            "small",
        )
        explained = route(gateway, TEMPLATES[0])
        assert (explained["kind"], explained["kind_name"], explained["rule_id"]) == (desk["id"], None, None)
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert any(clerk["id"].encode() in each for each in stored)
    assert not any(word in each for each in stored for word in (b"lawyer", b"order history"))


def test_a_bad_name_or_an_unknown_kind_is_refused_with_the_cause(gateway):
    def refusal(response):
        return response.status_code, response.json()["error"]["message"]

    desk, clerk = list(kinds(gateway))[:2]
    rename(gateway, desk, "refunds").raise_for_status()
    assert refusal(rename(gateway, clerk, "Refunds")) == (
        409,
        "name: another kind of 'default' is named 'refunds'",
    )
    assert refusal(rename(gateway, desk[:-1], "x")) == (
        404,
        f"no call site has that id; did you mean {desk!r}?",
    )
    assert "name of its call site" in refusal(rename(gateway, f"{desk}:harder", "x"))[1]
    assert [rename(gateway, desk, name).status_code for name in ("a:harder", clerk, " ", [])] == [400] * 4
    assert refusal(add_rule(gateway, "refund"))[1].endswith("unknown kind 'refund'; did you mean 'refunds'?")
    assert refusal(add_rule(gateway, "refunds:hard"))[1].endswith("did you mean 'refunds:harder'?")

    add_rule(gateway, "refunds:easier").raise_for_status()
    assert refusal(gateway.admin.delete(f"/api/v1/kinds/{desk}/name"))[0] == 409
    gateway.admin.delete("/api/v1/rules/by-kind").raise_for_status()
    gateway.admin.delete(f"/api/v1/kinds/{desk}/name").raise_for_status()
    assert kinds(gateway)[desk]["name"] is None


def test_an_applications_key_reads_its_own_kinds_and_names_none(gateway):
    key, kind = {"authorization": "Bearer school-key"}, next(iter(kinds(gateway)))
    own = gateway.http.get("/api/v1/kinds", headers=key).raise_for_status().json()
    assert [each["id"] for each in own] == list(kinds(gateway, "school"))
    assert gateway.http.get("/api/v1/kinds?application=default", headers=key).status_code == 403
    assert gateway.http.put(f"/api/v1/kinds/{kind}/name", json={"name": "x"}, headers=key).status_code == 401
    assert gateway.http.get("/api/v1/kinds").status_code == 401


def test_tools_and_a_schema_are_read_from_the_request(gateway):
    asked = [{"tools": [TOOL]}, {"response_format": {"type": "json_schema", "json_schema": SCHEMA}}]

    def found():
        for fields in asked:
            ask(gateway, TEMPLATES[0], **fields)
        return len(kinds(gateway)) == 4

    eventually(found)
    sites = [route(gateway, TEMPLATES[0], **fields)["kind"] for fields in asked]
    assert [kinds(gateway)[site]["rests_on"] for site in sites] == ["tools", "schema"]


def test_a_warm_start_finds_subjects_at_once_and_the_policy_routes_by_them(gateway):
    tutor = "You are a tutor in %s. Today is {date}. The student is {name}."

    def row(number):
        subject = ("spelling", "topology")[number % 2]
        grades = {"large": 1, "small": int(subject == "spelling")}
        return {
            "id": number,
            "system": FILLER.fill(tutor % subject),
            "prompt": f"{FILLER.text(6)} {' '.join(FILLER.rng.choices(vocabulary(subject, 20), k=6))}",
            "outcomes": {
                name: {"quality": grade, "input_tokens": 40, "output_tokens": 50}
                for name, grade in grades.items()
            },
        }

    body = "\n".join(json.dumps(row(number)) for number in range(800))
    gateway.admin.post("/api/v1/warm-start?application=school", content=body).raise_for_status()
    easy, hard = (
        route(gateway, tutor % subject, "auto:school")["kind"] for subject in ("spelling", "topology")
    )
    listed = kinds(gateway, "school")
    assert listed[easy]["rests_on"] == "filled_in"
    assert listed[easy]["parent"] == listed[hard]["parent"]
    assert listed[easy]["policy"][0]["shares"]["small"] > 0.8
    assert listed[hard]["policy"][0]["shares"]["large"] > 0.9
    assert listed[hard]["policy"][0]["gaps"]["small"]["value"] < -0.5
    rules = gateway.admin.get("/api/v1/rules?application=school").json()
    learned = {kind for rule in rules if rule["origin"] == "learned" for kind in rule["condition"]["kind"]}
    assert {easy} <= learned <= {easy, f"{easy}:easier", f"{easy}:harder"}
