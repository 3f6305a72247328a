import pytest
from playwright.sync_api import expect

from tests.support.gateway import eventually, in_thread, model, two_models
from tests.support.provider import Provider, Script

MARKUP = "<img src=x onerror=window.ran=1>"
SETTINGS = {"rule_engine": {"rule_update_interval_sec": 0.5}}
RULE = {"id": MARKUP, "pinned": True, "condition": {"intent": [MARKUP, "退款"]}, "action": {"model": "small"}}


@pytest.fixture
def gateway(tmp_path):
    with Provider() as provider, in_thread(tmp_path, two_models(provider), SETTINGS, [RULE]) as running:
        yield running


def test_a_new_gateway_claims_nothing_and_loads_nothing_from_elsewhere(page, gateway):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(gateway.url)
    expect(page.get_by_text("Not enough evidence yet")).to_have_count(2)
    expect(page.locator("#models")).to_contain_text("No model has answered")
    assert all(url.startswith(gateway.url) for url in asked)


def test_it_explains_a_prompts_route_and_a_trace_with_markup_kept_as_text(page, gateway):
    answer = gateway.chat(headers={"x-user-intent": MARKUP})
    gateway.feedback(answer, quality_score=4)
    gateway.admin.post(
        "/api/v1/intent/override", json={"intent": MARKUP + "2", "model": "large"}
    ).raise_for_status()
    page.goto(f"{gateway.url}/console")
    page.get_by_label("Prompt").fill("How do I get a refund?")
    for intent in ("退款", MARKUP):
        page.get_by_label("Intent", exact=True).fill(intent)
        page.get_by_role("button", name="Explain").click()
        expect(page.locator("#route")).to_contain_text(
            f"ModelsmallReasonpinned-ruleRule{MARKUP}Intent{intent}"
        )
    page.get_by_label("Trace id").fill(answer.headers["x-router-trace-id"])
    page.get_by_role("button", name="Look up").click()
    expect(page.locator("#trace")).to_contain_text("0.50, from quality_score")
    for part in ("#trace", "#rules", "#changes"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0
    assert page.evaluate("window.ran") is None


def test_a_policy_is_rolled_back_and_learning_resumed(page, gateway):
    eventually(lambda: gateway.status()["policy_version"] >= 3)
    gateway.admin.post("/api/v1/policy/mode", json={"mode": "frozen"}).raise_for_status()
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{gateway.url}/console")
    page.get_by_label("Only versions in which something moved").uncheck()
    page.get_by_role("button", name="Roll back to version 2", exact=True).click()
    expect(page.locator("#alerts")).to_contain_text("frozen at version 2.")
    assert gateway.chat().headers["x-router-policy-version"] == "2"
    page.get_by_role("button", name="Learning").click()
    assert eventually(lambda: gateway.status()["policy_version"] > 3)


def test_it_asks_for_the_admin_token_where_one_is_set(page, tmp_path):
    auth = {"admin_token": "the-token", "api_keys": [{"name": "app", "key": "the-key"}]}
    with Provider() as provider, in_thread(tmp_path, two_models(provider), {"auth": auth}) as gateway:
        page.goto(f"{gateway.url}/console")
        page.get_by_label("Admin token").fill("the-key")
        page.keyboard.press("Enter")
        expect(page.get_by_text("That is not this gateway's admin token")).to_be_visible()
        expect(page.locator("main")).to_be_hidden()
        page.get_by_label("Admin token").fill("the-token")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Saving against large")).to_be_visible()


@pytest.fixture
def shared_gateway(tmp_path):
    """`default` is compared with large, and `batch` with small."""
    batch = {"name": "batch", "baseline_model": "small", "quality_floor": 0.9}
    settings = {**SETTINGS, "applications": [batch]}
    rule = {"id": "nightly", "condition": {"application": "batch"}, "action": {"model": "small"}}
    with Provider() as provider, in_thread(tmp_path, two_models(provider), settings, [rule]) as running:
        yield running


def modes(gateway):
    return {each["name"]: each["mode"] for each in gateway.admin.get("/api/v1/applications").json()}


def test_with_one_application_there_is_nothing_to_choose(page, gateway):
    page.goto(f"{gateway.url}/console")
    expect(page.get_by_text("Saving against large")).to_be_visible()
    expect(page.locator("#scope")).to_be_hidden()


def test_the_chosen_application_is_in_the_address_and_scopes_the_figures(page, shared_gateway):
    answers = [shared_gateway.chat(model="auto:batch") for _ in range(3)]
    page.goto(f"{shared_gateway.url}/console")
    chooser, figures = page.get_by_label("Application", exact=True), page.locator("#figures")
    chooser.select_option("batch")
    expect(page).to_have_url(f"{shared_gateway.url}/console?application=batch")
    for text in ("Saving against small", "The floor is 90.0%", "3 requests. From tokens alone"):
        expect(figures).to_contain_text(text)
    expect(page.locator("#rules")).to_contain_text("nightlyapplication is batch")
    page.get_by_label("Prompt").fill("Prove that there are infinitely many primes.")
    page.get_by_role("button", name="Explain").click()
    expect(page.locator("#route")).to_contain_text("Modelsmall")

    page.go_back()
    expect(chooser).to_have_value("default")
    for text in ("Saving against large", "The floor is 99.5%", "0 requests. From tokens alone"):
        expect(figures).to_contain_text(text)
    expect(page.locator("#rules")).to_contain_text("No rules yet")
    page.get_by_label("Trace id").fill(answers[0].headers["x-router-trace-id"])
    page.get_by_role("button", name="Look up").click()
    expect(page.locator("#trace")).to_contain_text("Applicationbatch")


def test_an_unknown_application_gets_no_others_figures(page, shared_gateway):
    page.goto(f"{shared_gateway.url}/console?application={MARKUP}")
    expect(page.locator("#alerts")).to_contain_text(f"No application is named {MARKUP}")
    expect(page.locator("main")).to_be_hidden()
    page.get_by_label("Application", exact=True).select_option("default")
    expect(page.get_by_text("Saving against large")).to_be_visible()


def test_the_kill_switch_says_whether_it_covers_one_application_or_all(page, shared_gateway):
    asked = []
    page.on("dialog", lambda dialog: asked.append(dialog.message) or dialog.accept())
    page.goto(f"{shared_gateway.url}/console?application=batch")
    page.get_by_role("button", name="Baseline only").click()
    expect(page.locator("#alerts")).to_contain_text("The kill switch is on for batch alone")
    assert modes(shared_gateway) == {"default": "learning", "batch": "baseline"}
    page.get_by_label("Set the mode for all").check()
    page.get_by_role("button", name="Baseline only").click()
    expect(page.locator("#alerts")).to_contain_text("The kill switch is on for all 2 applications")
    assert modes(shared_gateway) == {"default": "baseline", "batch": "baseline"}
    for change in ("All applications: set mode baseline", "batch: set mode baseline"):
        expect(page.locator("#changes")).to_contain_text(change)
    assert asked == [
        "Send every routed request of batch alone to its baseline?",
        "Send every routed request of all 2 applications to its baseline?",
    ]


def test_a_rollback_freezes_only_the_chosen_application(page, shared_gateway):
    def version():
        shared_gateway.chat(model="auto:batch")
        return shared_gateway.admin.get("/api/v1/evolution/status?application=batch").json()["policy_version"]

    eventually(lambda: version() >= 3)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{shared_gateway.url}/console?application=batch")
    page.get_by_label("Only versions in which something moved").uncheck()
    page.get_by_role("button", name="Roll back to version 2", exact=True).dispatch_event("click")
    expect(page.locator("#alerts")).to_contain_text("The policy of batch is frozen at version 2.")
    assert modes(shared_gateway) == {"default": "learning", "batch": "frozen"}


def test_it_shows_what_audits_cost_and_says_when_the_judge_has_failed(page, tmp_path):
    settings = SETTINGS | {"shadow_mode": {"enabled": True, "sample_rate": 1, "judge_model": "judge"}}
    settings["routing"] = {"baseline_model": "large"}
    with Provider() as provider:
        provider.script("judge", Script(status=500))
        models = [*two_models(provider), model("judge", provider, 0.02)]
        with in_thread(tmp_path, models, settings) as gateway:
            for _ in range(5):
                gateway.chat()
            page.goto(f"{gateway.url}/console")
            expect(page.locator("#alerts")).to_contain_text("the judge, judge, are paused")
            expect(page.locator("#pipeline")).to_contain_text("today, judged by judge")
