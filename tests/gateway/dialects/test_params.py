import pytest

from tests.support.dialects import KEY, PAIRS, WEATHER, hello, model, parse, sent
from turnout_gateway.dialects.params import output_limit_tokens


def body_for(client, upstream, params, **fields):
    return sent(parse(client, hello(client, **fields)).call(model(upstream, params=params), KEY))


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_params_win_over_the_clients_values_with_or_without_translation(client, upstream):
    body = body_for(client, upstream, {"temperature": 0.25, "top_k": 3}, temperature=1, top_p=0.5)
    assert (body["temperature"], body["top_k"], body["top_p"]) == (0.25, 3, 0.5)


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_an_effort_is_set_in_the_terms_of_each_api_and_wins_over_the_clients(client, upstream):
    spelt = {
        "chat": lambda effort: {"reasoning_effort": effort},
        "responses": lambda effort: {"reasoning": {"effort": effort}},
        "messages": lambda effort: {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}},
    }
    for effort in ("low", "high"):
        body = body_for(client, upstream, {"reasoning_effort": effort}, **spelt[client]("medium"))
        body.get("reasoning", {}).pop("summary", None)
        assert spelt[upstream](effort).items() <= body.items()
        assert ("reasoning_effort" in body) == (upstream == "chat")


def test_an_effort_becomes_a_budget_and_drops_what_a_model_refuses_while_it_reasons():
    request = parse("chat", hello("chat", temperature=0.2, max_tokens=50_000))
    for effort, budget_tokens in {"low": 4096, "high": 32_768}.items():
        sonnet = model("messages", upstream_model="claude-sonnet-4-5", params={"reasoning_effort": effort})
        body = sent(request.call(sonnet, KEY))
        assert body["thinking"] == {"type": "enabled", "budget_tokens": budget_tokens}
        assert not {"temperature", "output_config"} & body.keys()


def test_an_object_is_merged_with_the_clients():
    shape = {"type": "json_schema", "schema": WEATHER}
    body = body_for(
        "messages", "messages", {"output_config": {"effort": "low"}}, output_config={"format": shape}
    )
    assert body["output_config"] == {"format": shape, "effort": "low"}


def test_an_object_with_a_type_replaces_the_clients():
    asked, off = {"type": "enabled", "budget_tokens": 1024}, {"type": "disabled"}
    assert body_for("messages", "messages", {"thinking": off}, thinking=asked)["thinking"] == off


def test_a_token_limit_replaces_its_other_spelling():
    body = body_for("chat", "chat", {"max_completion_tokens": 9}, max_tokens=100)
    assert (body["max_completion_tokens"], "max_tokens" in body) == (9, False)


@pytest.mark.parametrize(
    ("api", "params", "limit"),
    [
        ("chat", {"max_completion_tokens": 9}, 9),
        ("messages", {"max_tokens": 9000}, 9000),
        ("responses", {"max_output_tokens": 9}, 9),
        ("chat", {"max_output_tokens": 9}, 100),
        ("chat", {"max_tokens": -1}, None),
        ("chat", {"max_tokens": "many"}, None),
    ],
)
def test_the_limit_of_a_call_is_the_param_that_its_api_reads_else_the_requests(api, params, limit):
    assert output_limit_tokens(100, model(api, params=params), api) == limit


def test_embeddings_get_them_too():
    request = parse("embeddings", {"model": "e5", "input": "Hi"})
    assert sent(request.call(model("embeddings", params={"dimensions": 64}), KEY))["dimensions"] == 64
