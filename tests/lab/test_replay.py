import json
import random
import subprocess
import sys

import pytest

MODELS = """models:
  - {name: large, cost_per_1k_input: 0.01, cost_per_1k_output: 0.01}
  - {name: small, cost_per_1k_input: 1e-3, cost_per_1k_output: 1e-3}
"""
PROMPTS = {
    "easy": "Hello there, how are you today? ({})",
    "hard": "Prove that the integral of x^{} over [0, 1] converges, and solve the equation for x.",
}


def graded(count, seed):
    """The small model is right on every easy row and wrong on every hard one."""
    chance = random.Random(seed)
    for number in range(count):
        intent = chance.choice([*PROMPTS])
        qualities = {"large": float(chance.random() < 0.85), "small": float(intent == "easy")}
        outcomes = {
            name: {"quality": quality, "input_tokens": 50, "output_tokens": 50}
            for name, quality in qualities.items()
        }
        yield {
            "id": f"row-{number}",
            "prompt": PROMPTS[intent].format(number),
            "intent": intent,
            "outcomes": outcomes,
        }


@pytest.fixture
def replay(tmp_path):
    (tmp_path / "models.yaml").write_text(MODELS)
    for name, seed in (("rows", 0), ("warm", 1)):
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in graded(600, seed)))

    def run(*options, data="rows.jsonl"):
        command = [sys.executable, "-m", "turnout_cli", "replay", data, *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def test_the_figures_follow_from_the_decisions_and_the_seed_alone(replay, tmp_path):
    options = ["--models", "models.yaml", "--quality-floor", "0.95", "--feedback-rate", "0.5", "--json"]
    first = replay(*options, "--seed", "3", "--decisions", "chosen.jsonl", "--plot", "plot.png")
    result = json.loads(first.stdout)
    chosen = [json.loads(line) for line in (tmp_path / "chosen.jsonl").read_text().splitlines()]
    rows = {row["id"]: row["outcomes"] for row in graded(600, 0)}
    assert sorted(each["id"] for each in chosen) == sorted(rows)
    for part, figures in ((chosen, result), (chosen[400:], result["last_third"])):
        kept = sum(rows[each["id"]][each["model"]]["quality"] for each in part)
        assert figures["requests"] == len(part)
        assert figures["saving"] == pytest.approx(
            0.9 * sum(each["model"] == "small" for each in part) / len(part)
        )
        assert figures["retention"] == pytest.approx(
            kept / sum(rows[each["id"]]["large"]["quality"] for each in part)
        )
    assert result["last_third"]["saving"] > 0.35
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert replay(*options, "--seed", "3").stdout == first.stdout != replay(*options, "--seed", "4").stdout


def test_audits_are_charged_as_the_manual_says_and_save_with_no_feedback(replay, tmp_path):
    options = ["--models", "models.yaml", "--feedback-rate", "0", "--audit", "--requests", "1500", "--json"]
    result = json.loads(replay(*options, "--decisions", "chosen.jsonl").stdout)
    chosen = [json.loads(line) for line in (tmp_path / "chosen.jsonl").read_text().splitlines()]
    # In answers of the baseline, 100 tokens: the judge reads 50 + 50 + 50 + 150 tokens, and writes 60.
    answer = {"large": 1, "small": 0.1}
    bill = sum(1.1 + 3.6 if each["audited"] == ["small"] else answer[each["model"]] for each in chosen)
    assert (len(chosen), result["saving"]) == (1500, pytest.approx(1 - bill / 1500))
    assert result["audits"] == sum(len(each["audited"]) for each in chosen) > 0
    assert result["last_third"]["shares"]["small"] > 0.4
    assert (result["judge_error"], result["estimates"]["quality_basis"]) == (0.1, "judge")


def test_a_warm_start_routes_by_the_prompt_with_no_intent_and_no_feedback(replay):
    options = ["--models", "models.yaml", "--no-intent", "--feedback-rate", "0", "--json"]
    cold, warm = (json.loads(replay(*options, *more).stdout) for more in ([], ["--warm-start", "warm.jsonl"]))
    assert cold["saving"] < 0.1
    assert warm["saving"] > 0.4
    assert warm["retention"] > 0.97


def test_a_config_gives_the_models_and_the_rules(replay, tmp_path):
    (tmp_path / "config.yaml").write_text("rules_config_path: rules.yaml\n")
    (tmp_path / "rules.yaml").write_text("- {id: all, pinned: true, action: {model: small}}\n")
    assert "90.0%" in replay("--config", "config.yaml").stdout


def test_an_application_is_replayed_with_its_own_baseline_floor_models_and_rules(replay, tmp_path):
    (tmp_path / "models.yaml").write_text(
        MODELS + "  - {name: huge, cost_per_1k_input: 1, cost_per_1k_output: 1}\n"
    )
    (tmp_path / "config.yaml").write_text(
        """
        rules_config_path: rules.yaml
        applications:
          - {name: support, baseline_model: large, models: [small, large], quality_floor: 0.9}
          - {name: batch, baseline_model: small, models: [small, large]}
        auth: {api_keys: [{name: nightly, key: a-key, application: batch}]}
        """
    )
    (tmp_path / "rules.yaml").write_text(
        "- {id: all, pinned: true, condition: {NOT: {application: batch}}, action: {model: small}}"
    )
    support, batch = (
        json.loads(replay("--config", "config.yaml", "--application", name, "--json").stdout)
        for name in ("support", "batch")
    )
    assert (support["application"], support["baseline"], support["quality_floor"]) == (
        "support",
        "large",
        0.9,
    )
    assert (support["shares"], support["saving"]) == ({"large": 0, "small": 1}, pytest.approx(0.9))
    assert (batch["baseline"], batch["quality_floor"]) == ("small", 0.995)
    assert (batch["shares"], batch["saving"]) == ({"large": 0, "small": 1}, 0)
    outside = replay("--config", "config.yaml", "--application", "batch", "--baseline", "huge")
    assert "no model is named 'huge' among those of batch" in outside.stderr


def test_a_plot_without_its_extra_says_what_to_install(tmp_path):
    program = "import sys; sys.modules['matplotlib'] = None; from turnout_cli.main import main; main()"
    command = [sys.executable, "-c", program, "replay", "rows.jsonl", "--plot", "plot.png"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (
        1,
        "Error: --plot needs an extra: in a clone, pip install '.[plot]'\n",
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--baseline", "lrage"], "did you mean 'large'"),
        (["--application", "support"], "no application is named 'support'"),
        (["--quality-floor", "95"], "--quality-floor should be a share"),
        (["--judge-error", "0.2"], "no effect without --audit"),
        (["--audit", "--judge-error", "10"], "--judge-error should be a share"),
        (["--requests", "0"], "--requests should be from 1"),
        (["--decisions", "rows.jsonl"], "uses that file already"),
        (["--warm-start", "models.yaml"], "models.yaml, line 1"),
    ],
)
def test_a_mistake_gives_one_clear_message(replay, options, message):
    done = replay("--models", "models.yaml", *options)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
