"""Claude Code and Codex read and edit a file through the gateway, by their recipes."""

from itertools import pairwise

import pytest

from tests.support.provider_cache import STEP_TOKENS
from tests.support.recipes import PAGE_URL, recipes_of
from tests.support.tool_users import editor, rereader

(CLAUDE_CODE,) = recipes_of("Claude Code")
# Codex's own sandbox needs user namespaces, which a container may lack. Its commands are the test's own.
CODEX = recipes_of("Codex")[0].changed("workspace-write", "danger-full-access")
AGENTS = {"claude-code": CLAUDE_CODE, "codex": CODEX}
# Each of these sends other fields or other kinds of tool. Aliases make the agents' own models `auto`.
SET_UP_OTHERWISE = {
    "claude-code-safeguards": CLAUDE_CODE.changed("acceptEdits", "auto"),
    "claude-code-default": CLAUDE_CODE.changed(" ANTHROPIC_MODEL=auto", ""),
    "codex-default": CODEX.changed('model = "auto"', ""),
    "codex-gpt-5.5": CODEX.changed('"auto"', '"gpt-5.5"'),
    "codex-own-provider": CODEX.changed(
        'model_provider = "turnout"', f'openai_base_url = "{PAGE_URL}/v1"'
    ).changed("codex exec", "CODEX_API_KEY=$TURNOUT_KEY codex exec"),
}


def each_of(recipes):
    return pytest.mark.parametrize("recipe", recipes.values(), ids=recipes)


@pytest.fixture
def note(bench, folder):
    bench.script(editor(folder / "note.txt"))
    return folder / "note.txt"


def assert_done_by(name, run, note, bench):
    assert note.read_text() == "colour: blue\n"
    assert run.models == [name] * 4  # read, edit, read, and the answer
    for before, call in pairwise(run.calls):
        assert call.billed.cached > before.billed.input - STEP_TOKENS
    assert bench.rewards(run) == [1]
    bench.assert_ledger_equals_bill()


@each_of(AGENTS)
def test_an_agent_finishes_its_task_on_a_named_model(bench, recipe, api, folder, note):
    run = bench.run(recipe.changed(r"\bauto\b", f"small-{api}"), api, folder)
    assert run.traces[0]["reason"] == "named"
    assert_done_by(f"small-{api}", run, note, bench)


@each_of(AGENTS | SET_UP_OTHERWISE)
def test_an_easy_task_is_routed_to_the_cheap_model_and_finished_there(bench, recipe, api, folder, note):
    run = bench.run(recipe, api, folder)
    assert run.traces[0]["probabilities"][f"small-{api}"] > 0.9
    assert run.is_one_episode
    assert_done_by(f"small-{api}", run, note, bench)


@each_of(AGENTS)
def test_a_stuck_agent_moves_to_a_baseline_of_another_api_and_finishes(bench, recipe, api, folder, note):
    bench.script(rereader(note), [f"small-{api}"])
    run = bench.run(recipe, api, folder)
    assert note.read_text() == "colour: blue\n"
    assert [name.partition("-")[0] for name in run.models] == ["small"] * 3 + ["large"] * 3
    assert run.calls[-1].api != api
    assert run.is_one_episode
    bench.assert_ledger_equals_bill()
