"""A baseline never changes by itself, and a name that stands for another model earns its traffic again."""

import json
from contextlib import ExitStack

import pytest

from tests.support.billing import await_updates, change, choice_of, model_of, read
from tests.support.gateway import as_process, eventually, in_thread, model, two_models, write_config

SETTINGS = {
    "secret": "a fixed secret, so that every run has the same keys",
    "routing": {"quality_floor": 0.9, "holdout_rate": 0.05},
    "rule_engine": {"rule_update_interval_sec": 0.1},
    "evolution_agent": {"silent_period_sec": 0},
}
STRONG = {"reasoning_strength": 9, "knowledge_breadth": 9}
GRADE = {"quality": 1, "input_tokens": 100, "output_tokens": 50}


class Site:
    """One folder's gateway, which gets new files by a reload or by a restart."""

    def __init__(self, stack, folder, way):
        self._stack, self._folder, self.way, self.gateway = stack, folder, way, None

    def serve(self, models, settings=SETTINGS, rules=None):
        """Gives what a reload says has changed."""
        if self.gateway and self.way == "reload":
            write_config(self._folder, models, settings, rules)
            return self.gateway.admin.post("/reload").raise_for_status().json()["changes"]
        self._stack.close()
        self.gateway = self._stack.enter_context(in_thread(self._folder, models, settings, rules))
        return None

    def chances(self, prompt="Hello", intent="faq"):
        body = {"messages": [{"role": "user", "content": prompt}]}
        answer = self.gateway.http.post("/api/v1/route", json=body, headers={"x-user-intent": intent})
        return answer.raise_for_status().json()["probabilities"]

    def teach_that_small_is_enough(self):
        row = {"prompt": "Hello", "intent": "faq", "outcomes": {"small": GRADE, "large": GRADE}}
        lines = "\n".join(json.dumps({"id": str(number), **row}) for number in range(300))
        self.gateway.admin.post("/api/v1/warm-start", content=lines).raise_for_status()
        eventually(lambda: self.chances().get("small", 0) > 0.6)


@pytest.fixture(params=["reload", "restart"])
def site(request, tmp_path):
    with ExitStack() as stack:
        yield Site(stack, tmp_path, request.param)


@pytest.mark.parametrize(
    "claims",
    [{}, {"capabilities": ["faq", "code-analysis"]}, STRONG],
    ids=["plain", "capabilities", "strengths"],
)
def test_a_dearer_model_takes_nothing_from_an_unnamed_baseline(site, provider, claims):
    def strength(score):
        return dict.fromkeys(STRONG, score) if claims is STRONG else {}

    models = [model("small", provider, 0.001, **strength(2)), model("large", provider, 0.01, **strength(5))]
    site.serve(models)
    site.gateway.chat().raise_for_status()
    said = site.serve([*models, model("huge", provider, 0.05, **claims)])
    assert said in (None, ["huge is dearer than the baseline of default (large), which does not change"])

    for _ in range(2):  # at once, and under the policy of the new catalogue
        assert read(site.gateway, "config")["baseline"] == "large"
        for prompt in ("Hello", "Prove step by step that this quicksort terminates, and analyse its cost."):
            for intent in ("faq", "code-analysis", ""):
                assert "huge" not in site.chances(prompt, intent)
                assert model_of(site.gateway.chat(prompt, headers={"x-user-intent": intent})) != "huge"
        await_updates(site.gateway)
    change(site.gateway, "policy/mode", mode="baseline")
    assert choice_of(site.gateway.chat()) == ("large", "baseline")
    assert model_of(site.gateway.chat(model="huge")) == "huge"


def test_a_named_baseline_stays_when_its_setting_is_removed(site, provider):
    site.serve(two_models(provider), SETTINGS | {"routing": {"baseline_model": "small"}})
    assert not site.serve(two_models(provider))
    assert read(site.gateway, "config")["baseline"] == "small"


def test_a_removed_baseline_gives_way_to_the_dearest_which_then_stays(site, provider):
    small, large = two_models(provider)
    medium = model("medium", provider, 0.003)
    site.serve([small, medium, large])
    assert site.serve([small, medium]) in (None, ["the baseline of default changes from large to medium"])
    site.serve([small, medium, large])
    assert read(site.gateway, "config")["baseline"] == "medium"


@pytest.mark.parametrize(
    ("edit", "mode"),
    [
        ({"upstream_model": "small-2"}, "learning"),
        ({"params": {"temperature": 2}}, "learning"),
        ({"upstream_model": "small-2"}, "frozen"),
    ],
    ids=["upstream_model", "params", "frozen"],
)
def test_a_changed_model_loses_its_traffic_and_changing_back_restores_it(site, provider, edit, mode):
    site.serve(two_models(provider))
    site.teach_that_small_is_enough()
    change(site.gateway, "policy/mode", mode=mode)
    said = site.serve(two_models(provider, **edit))
    assert said is None or (len(said), said[0].startswith("small has another upstream_model")) == (1, True)
    assert site.chances().get("small", 0) < 0.3
    await_updates(site.gateway)
    assert site.chances().get("small", 0) < 0.3

    site.serve(two_models(provider))
    await_updates(site.gateway)
    assert site.chances()["small"] > 0.6


def test_a_new_endpoint_and_a_new_price_keep_the_evidence(site, provider):
    small, large = two_models(provider)
    site.serve([small, large])
    site.teach_that_small_is_enough()
    moved = small | {"endpoint": f"{provider.url}/elsewhere", "cost_per_1k_input": 0.0015}
    assert not site.serve([moved, large])
    assert site.chances()["small"] > 0.6
    await_updates(site.gateway)
    assert site.chances()["small"] > 0.6


def test_a_start_logs_what_has_changed_since_the_last(tmp_path, provider):
    with in_thread(tmp_path, two_models(provider)):
        pass
    models = [*two_models(provider, upstream_model="small-2"), model("huge", provider, 0.05)]
    with as_process(tmp_path, models) as gateway:
        eventually(lambda: gateway.log.count("config_changed") == 2)
        assert "small has another upstream_model" in gateway.log
        assert "huge is dearer than the baseline of default (large)" in gateway.log


def test_a_pinned_rule_whose_model_has_gone_refuses_its_requests_and_the_status_says_so(tmp_path, provider):
    with in_thread(tmp_path, two_models(provider)) as gateway:
        change(
            gateway, "rules", id="eu", pinned=True, condition={"region": ["eu"]}, action={"model": "small"}
        )
    with in_thread(tmp_path, two_models(provider)[1:]) as gateway:
        calls = len(provider.received)
        assert gateway.chat(headers={"x-region": "eu"}).status_code == 400
        assert len(provider.received) == calls
        problem = gateway.status()["config_problem"]
        assert problem.startswith("pinned rules whose model has gone refuse")
        assert problem.endswith(": eu")
