"""Each framework calls a tool, answers, sends a rating and takes a second turn, by its recipe."""

import pytest

from tests.support.recipes import recipes_of
from tests.support.tool_users import forecaster

SECOND_TURNS = {
    "LangChain": 'agent.invoke({"messages": [*messages, "Thanks!"]})',
    "LangGraph": 'agent.invoke({"messages": ["Thanks!"]}, task)',
    "PydanticAI": 'agent.run_sync("Thanks!", message_history=result.all_messages())',
    "LlamaIndex": 'llm.reuse_client = False\nasyncio.run(ask("Thanks!"))',
    "OpenAI Agents SDK": (
        'history = [*result.to_input_list(), {"role": "user", "content": "Thanks!"}]\n'
        "Runner.run_sync(agent, history, run_config=turnout)"
    ),
    "Vercel AI SDK": (
        'messages.push(...response.messages, { role: "user", content: "Thanks!" });\n'
        "await generateText({ ...agent, messages });"
    ),
}
RECIPES = {
    f"{client}-{number}": recipe.then(second_turn)
    for client, second_turn in SECOND_TURNS.items()
    for number, recipe in enumerate(recipes_of(client), 1)
}


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_a_conversation_with_a_tool_is_one_rated_episode_on_the_cheap_model(bench, recipe, api, folder):
    bench.script(forecaster)
    run = bench.run(recipe, api, folder)
    assert run.models == [f"small-{api}"] * 3
    assert b"Rain in Oslo" in run.calls[1].raw
    assert run.is_one_episode
    assert bench.rewards(run) == [1]
