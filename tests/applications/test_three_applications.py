"""A support bot, a coding agent and a nightly batch behind one gateway, on SQLite and on Kafka."""

import json
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.support.billing import (
    DAYS,
    answers_until_spent,
    assert_ledger_reaches,
    await_ratings,
    await_updates,
    billing_provider,
    change,
    choice_of,
    dollars,
    model_of,
    rated_answers,
    read,
    report,
)
from tests.support.gateway import eventually, model, trace_id_of, two_models, write_config
from tests.support.kafka import kafka_settings
from tests.support.release import working_tree

BASELINES = {"support": "large", "coding": "medium", "batch": "small"}
FLOORS = {"support": 0.9, "coding": 0.97, "batch": 0.995}
KEYS = {name: f"the key of {name}" for name in BASELINES}
SHARED_KEY, TRIAL_KEYS = "a key with no application", ["one trial key", "another trial key"]
SETTINGS = {
    "secret": "a fixed secret, so that every run makes the same draws",
    "routing": {"baseline_model": "large", "holdout_rate": 0.1},
    "rule_engine": {"rule_update_interval_sec": 0.2},
    "evolution_agent": {"silent_period_sec": 0},
    "critic": {"scheduled": False},
    "applications": [
        {"name": "support", "baseline_model": "large", "models": ["small", "large"], "quality_floor": 0.9},
        {"name": "coding", "baseline_model": "medium", "models": ["small", "medium"], "quality_floor": 0.97},
        {"name": "batch", "baseline_model": "small"},
        {"name": "trial", "baseline_model": "large", "models": ["large"], "budget_usd": 0.009},
    ],
    "auth": {
        "admin_token": "the admin token",
        "api_keys": [
            *({"name": f"{name}-prod", "key": key, "application": name} for name, key in KEYS.items()),
            *({"name": f"trial-{n}", "key": key, "application": "trial"} for n, key in enumerate(TRIAL_KEYS)),
            {"name": "shared", "key": SHARED_KEY},
        ],
    },
}
pytestmark = pytest.mark.timeout(600)


class Site:
    """Each prompt starts with its application's name in brackets, by which the provider splits its bill."""

    def __init__(self, stack, config_path, provider):
        self._stack, self._config_path, self.provider = stack, config_path, provider
        self.start_gateway()

    def start_gateway(self):
        self.gateway = self._stack.enter_context(working_tree().gateway(self._config_path))

    def ask(self, application, intent="faq", **fields):
        """With the application's own key."""
        headers = {"x-user-intent": intent}
        return self.gateway.chat(f"[{application}] Hello", key=KEYS[application], headers=headers, **fields)

    def ask_by_name(self, application, intent="faq", *, key=SHARED_KEY, **fields):
        prompt, headers = f"[{application}] Hello", {"x-user-intent": intent}
        return self.gateway.chat(prompt, key=key, model=f"auto:{application}", headers=headers, **fields)

    def route(self, application, intent="faq", **fields):
        body = {"model": f"auto:{application}", "messages": [{"role": "user", "content": "Hello"}], **fields}
        headers = {"x-user-intent": intent, **bearer(SHARED_KEY)}
        return self.gateway.http.post("/api/v1/route", json=body, headers=headers).raise_for_status().json()

    def chance_of_small(self, application, intent):
        return self.route(application, intent)["probabilities"].get("small", 0)

    def rate(self, application, answers, score_of):
        """Scores each answer by its model and its number among that model's, and waits for the policy."""
        before, served, ratings = rated_answers(self.gateway, application=application), Counter(), []
        for answer in answers:
            served[name := model_of(answer)] += 1
            ratings.append({"trace_id": trace_id_of(answer), "quality_score": score_of(name, served[name])})
        self.gateway.http.post("/feedback", json=ratings).raise_for_status()
        await_ratings(self.gateway, before + len(ratings), application=application)

    def bill(self, application):
        return self.provider.bill(f"[{application}]")

    def settle(self):
        assert_ledger_reaches(self.gateway, self.provider.bill())

    def listed(self, field):
        found = {one["name"]: one[field] for one in read(self.gateway, "applications")}
        return {name: found[name] for name in BASELINES}


@pytest.fixture(scope="module", params=["sqlite", "kafka"])
def running(request, tmp_path_factory):
    with ExitStack() as stack:
        provider = stack.enter_context(billing_provider())
        models = [
            *two_models(provider, capabilities=["faq", "orders", "summaries"]),
            model("medium", provider, 0.003),
        ]
        settings = kafka_settings(SETTINGS) if request.param == "kafka" else SETTINGS
        config_path = write_config(tmp_path_factory.mktemp(request.param), models, settings)
        if request.param == "kafka":
            working_tree().output(config_path, "topics", "--wait", 60)
            stack.enter_context(working_tree().worker(config_path))
        site = Site(stack, config_path, provider)
        await_updates(site.gateway, 1)
        yield site


@pytest.fixture
def site(running):
    yield running
    change(running.gateway, "policy/mode", mode="learning")


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def mostly_good(_, number):
    return 1 if number % 10 == 5 else 5


def small_is_bad(name, number):
    return 1 if name == "small" else mostly_good(name, number)


def test_each_application_has_its_own_baseline_and_floor(site):
    assert site.listed("baseline_model") == BASELINES
    for name in BASELINES:
        evidence = read(site.gateway, "evidence", application=name)
        assert (evidence["baseline"], evidence["quality_floor"]) == (BASELINES[name], FLOORS[name])


def test_each_ledger_is_the_providers_bill_for_that_application_and_the_whole_is_their_sum(site):
    modes = {"support": "learning", "coding": "baseline", "batch": "frozen"}
    for name, mode in modes.items():
        change(site.gateway, "policy/mode", application=name, mode=mode)
    assert site.listed("mode") == modes
    used = {name: set() for name in BASELINES}
    for number in range(20):
        for name in BASELINES:
            used[name].add(model_of(site.ask(name, user=f"user {number}", stream=number % 2 == 0)))
            used[name].add(model_of(site.ask_by_name(name, "other", user=f"user {number}")))
    assert used == {"support": {"small", "large"}, "coding": {"medium"}, "batch": {"small"}}
    site.ask("support", model="large").raise_for_status()
    site.gateway.chat("[default] Hello", key=SHARED_KEY).raise_for_status()
    site.settle()

    names = [*BASELINES, "trial", "default"]
    totals = {name: report(site.gateway, "ledger", application=name)["total_usd"] for name in names}
    assert totals == dollars({name: site.bill(name) for name in names})
    assert report(site.gateway, "ledger")["total_usd"] == dollars(sum(totals.values()))


def test_a_flood_of_complaints_in_one_application_changes_no_decision_of_another(site):
    gateway, users = site.gateway, [f"customer {number}" for number in range(150)]
    site.rate("coding", [site.ask_by_name("coding", "orders", user=user) for user in users], mostly_good)
    site.settle()

    def others():
        chances, counts = {}, {}
        for name in ("coding", "batch", "default"):
            evidence = read(gateway, "evidence", application=name)
            counts[name] = evidence["requests"], evidence["ratings"]
            for intent in ("orders", "other"):
                decision = site.route(name, intent, user="angry")
                assert decision["reason"] != "escalated"
                chances |= {
                    (name, intent, m): decision["probabilities"].get(m, 0) for m in BASELINES.values()
                }
        return chances, counts

    chances, counts = others()
    assert min(site.chance_of_small(name, "orders") for name in ("support", "coding")) > 0.6

    site.rate("support", [site.ask_by_name("support", "orders", user=user) for user in users], small_is_bad)
    for user in ["angry", *users[:10]] * 2:
        answer = site.ask_by_name("support", "orders", user=user)
        gateway.feedback(answer, event="regenerate_click").raise_for_status()
    eventually(lambda: site.route("support", "orders", user="angry")["reason"] == "escalated")
    eventually(lambda: site.chance_of_small("support", "orders") < 0.3)
    site.settle()

    assert others() == (pytest.approx(chances, abs=0.005), counts)
    reasons = {choice_of(site.ask_by_name("coding", "orders", user=user))[1] for user in users[:10]}
    assert "escalated" not in reasons


def test_a_conversation_in_one_application_does_not_hold_another_to_its_model(site):
    turns = [("user", "Hello"), ("assistant", "Hi"), ("user", "And then?")]
    messages = [{"role": role, "content": f"[default] {text}"} for role, text in turns]
    for number in range(5):
        headers = {"x-session-id": f"session {number}", "x-user-intent": "other"}
        site.gateway.chat(
            "[batch] Hello", key=SHARED_KEY, model="auto:batch", headers=headers
        ).raise_for_status()
        later = site.gateway.chat(key=SHARED_KEY, messages=messages, headers=headers)
        assert choice_of(later)[1] != "sticky"


def test_a_batch_on_a_cheap_baseline_stays_off_dearer_models_and_reports_no_saving(site):
    intents = ["faq", "other", "code-analysis"] * 40
    answers = [site.ask("batch", intent, user=f"job {number}") for number, intent in enumerate(intents)]
    assert {model_of(answer) for answer in answers} == {"small"}
    assert {call.model for call in site.provider.received if b"[batch]" in call.raw} == {"small"}
    site.rate("batch", answers, mostly_good)
    site.settle()

    for intent in intents[:3]:
        assert site.route("batch", intent)["probabilities"] == {"small": pytest.approx(1)}
    later = [
        site.ask("batch", intent, user=f"late job {number}") for number, intent in enumerate(intents[:30])
    ]
    assert {model_of(answer) for answer in later} == {"small"}
    site.settle()
    books = report(site.gateway, "routing", application="batch")["savings"]["routed"]
    assert (books["baseline_cost_usd"], books["saving_usd"]) == dollars((site.bill("batch"), 0))
    saving = read(site.gateway, "evidence", application="batch")["saving"]
    assert saving is None or saving["value"] == pytest.approx(0, abs=0.005)


def test_the_kill_switch_sends_each_application_to_its_own_baseline(site):
    change(site.gateway, "policy/mode", mode="baseline")
    assert site.listed("mode") == dict.fromkeys(BASELINES, "baseline")
    for name, baseline in BASELINES.items():
        assert {choice_of(site.ask(name, user=f"user {n}")) for n in range(5)} == {(baseline, "baseline")}


def test_a_mode_for_one_application_leaves_the_others_as_they_are(site):
    change(site.gateway, "policy/mode", application="coding", mode="baseline")
    assert site.listed("mode") == {"support": "learning", "coding": "baseline", "batch": "learning"}
    assert read(site.gateway, "evolution/status", application="coding")["mode"] == "baseline"
    assert choice_of(site.ask("coding")) == ("medium", "baseline")
    assert choice_of(site.ask("support"))[1] != "baseline"

    change(site.gateway, "policy/mode", mode="baseline")
    change(site.gateway, "policy/mode", application="support", mode="learning")
    assert site.listed("mode") == {"support": "learning", "coding": "baseline", "batch": "baseline"}


def test_an_override_binds_only_its_application(site):
    gateway = site.gateway
    change(gateway, "intent/override", application="support", intent="tax", model="small")
    assert choice_of(site.ask("support", "tax")) == ("small", "override")
    assert choice_of(site.ask("coding", "tax"))[1] != "override"
    assert read(gateway, "intent/override", application="coding") == []

    change(gateway, "intent/override", application="coding", intent="tax", model="medium")
    assert [model_of(site.ask(name, "tax")) for name in ("support", "coding")] == ["small", "medium"]
    gateway.admin.delete("/api/v1/intent/override/tax", params={"application": "support"}).raise_for_status()
    assert choice_of(site.ask("support", "tax"))[1] != "override"
    assert choice_of(site.ask("coding", "tax")) == ("medium", "override")
    gateway.admin.delete("/api/v1/intent/override/tax", params={"application": "coding"}).raise_for_status()


def test_a_rollback_freezes_only_its_application(site):
    def version_of(application):
        return int(site.ask(application).raise_for_status().headers["x-router-policy-version"])

    eventually(lambda: version_of("coding") > 1)
    oldest = read(site.gateway, "policy/versions", application="coding", limit=1000)[-1]["version"]
    change(site.gateway, "policy/rollback", application="coding", version=oldest)
    assert site.listed("mode") == {"support": "learning", "coding": "frozen", "batch": "learning"}
    at_the_rollback = version_of("support")
    eventually(lambda: version_of("support") > at_the_rollback)
    assert version_of("coding") == oldest


def test_a_warm_start_teaches_only_its_application(site):
    gateway = site.gateway
    rows = [
        {
            "id": str(number),
            "prompt": "Hello",
            "intent": "summaries",
            "outcomes": {
                name: {"quality": int(name != "small"), "input_tokens": 100, "output_tokens": 50}
                for name in BASELINES.values()
            },
        }
        for number in range(200)
    ]

    def give(application):
        lines, query = "\n".join(map(json.dumps, rows)), {"application": application}
        return gateway.admin.post("/api/v1/warm-start", params=query, content=lines).raise_for_status().json()

    def withdraw(application, given):
        query = {"application": application}
        return gateway.admin.delete(f"/api/v1/warm-start/{given['source']}", params=query).status_code

    site.settle()
    before = {name: site.chance_of_small(name, "summaries") for name in ("support", "coding")}
    first = give("coding")
    assert (first["baseline"], first["already_known"], first["in_force"]) == ("medium", False, True)
    assert site.chance_of_small("coding", "summaries") < 0.05 < 0.6 < before["coding"]
    assert site.chance_of_small("support", "summaries") == pytest.approx(before["support"], abs=0.005)
    assert withdraw("support", first) == 404

    second = give("support")
    assert (second["baseline"], second["already_known"]) == ("large", False)
    assert withdraw("support", second) == 204
    assert give("coding")["already_known"] is True
    assert withdraw("coding", first) == 204


def test_an_applications_budget_is_shared_by_its_keys_and_outlives_a_restart(site):
    # Answers cost $0.002 and the last may overshoot, so $0.009 buys five in all.
    assert answers_until_spent(site.gateway, TRIAL_KEYS, prompt="[trial] Hello") == 5
    site.settle()
    assert site.gateway.terminate() == 0
    site.start_gateway()
    assert [answers_until_spent(site.gateway, [key], prompt="[trial] Hello") for key in TRIAL_KEYS] == [0, 0]
    assert answers_until_spent(site.gateway, [SHARED_KEY], prompt="[trial] Hello", model="auto:trial") == 0
    assert site.ask("support").status_code == 200
    assert site.bill("trial") == dollars(0.01)


def test_a_key_with_an_application_is_refused_any_other(site):
    calls = len(site.provider.received)
    for other in ("coding", "default"):
        answer = site.ask_by_name(other, key=KEYS["support"])
        assert answer.status_code == 403
        assert other in answer.json()["error"]["message"]
    body = {"model": "auto:coding", "messages": [{"role": "user", "content": "Hello"}]}
    assert (
        site.gateway.http.post("/api/v1/route", json=body, headers=bearer(KEYS["support"])).status_code == 403
    )
    assert len(site.provider.received) == calls
    assert site.ask_by_name("support", key=KEYS["support"]).status_code == 200


def test_an_applications_key_reads_its_own_evidence_and_reports_and_no_others(site):
    def get(path, **query):
        return site.gateway.http.get(f"/api/v1/{path}", params=query, headers=bearer(KEYS["coding"]))

    for name in BASELINES:
        site.ask(name).raise_for_status()
    site.settle()
    for path in ("evidence", *(f"reports/{kind}" for kind in ("cost", "routing", "shadow", "ledger"))):
        answers = [get(path), get(path, application="coding"), get(path, application="support")]
        assert [answer.status_code for answer in answers] == [200, 200, 403], path
        assert "support" not in answers[0].text, path
    assert get("evidence").json()["baseline"] == "medium"
    assert get("reports/ledger", **DAYS).json()["total_usd"] == dollars(site.bill("coding"))
    assert [one["name"] for one in get("applications").json()] == ["coding"]


def test_a_key_opens_nothing_else_of_the_admin_api(site):
    http, own = site.gateway.http, {"application": "coding"}
    as_coding, trace_id = bearer(KEYS["coding"]), trace_id_of(site.ask("coding"))
    reads = ["config", "rules", "rules/stats", "changes", "intent/override", "policy/versions"]
    reads += ["evolution/status", f"traces/{trace_id}"]
    changes = {
        "/api/v1/policy/mode": {**own, "mode": "baseline"},
        "/api/v1/policy/rollback": {**own, "version": 1},
        "/api/v1/intent/override": {**own, "intent": "faq", "model": "small"},
        "/api/v1/rules": {"id": "mine", "action": {"model": "small"}},
        "/api/v1/warm-start": {},
        "/reload": {},
    }
    before = read(site.gateway, "changes")
    answers = [http.get(f"/api/v1/{path}", params=own, headers=as_coding) for path in reads]
    answers += [http.post(path, json=body, headers=as_coding) for path, body in changes.items()]
    for path in ("evidence", "reports/ledger", "applications"):
        answers.append(http.get(f"/api/v1/{path}", headers=bearer(SHARED_KEY)))
    assert [str(answer.url) for answer in answers if answer.status_code not in (401, 403)] == []
    assert read(site.gateway, "changes") == before


def test_an_unknown_application_is_a_404_that_names_it(site):
    admin, unknown = site.gateway.admin, {"application": "payroll"}
    answers = [site.ask_by_name("payroll")]
    for path in ("evidence", "reports/ledger", "policy/versions", "intent/override"):
        answers.append(admin.get(f"/api/v1/{path}", params=unknown))
    answers.append(admin.post("/api/v1/policy/mode", json={**unknown, "mode": "baseline"}))
    answers.append(admin.post("/api/v1/intent/override", json={**unknown, "intent": "faq", "model": "small"}))
    for answer in answers:
        assert answer.status_code == 404, answer.url
        assert "payroll" in answer.json()["error"]["message"], answer.url
    assert site.listed("mode") == dict.fromkeys(BASELINES, "learning")
