"""What a model's deployments are, and the order in which they are tried."""

from collections import Counter

import pytest
from pydantic import ValidationError

from turnout.config.catalog import ModelEntry
from turnout.routing.deployments import in_order
from turnout.routing.refusals import Refusals

EAST, WEST, SPARE = ({"endpoint": f"https://{host}.example.com/v1"} for host in ("east", "west", "spare"))


def deployments(*listed, **fields):
    entry = {"name": "small", "cost_per_1k_input": 1, "cost_per_1k_output": 2, "deployments": list(listed)}
    return ModelEntry.model_validate(entry | fields).model().deployments


def test_a_deployment_takes_the_models_keys_where_it_has_none():
    own = {"auth": "azure", "cost_per_1k_input": 3, "headers": {"X-B": 2}, "timeouts": {"answer_sec": 9}}
    shared = {"api_key_env": "KEY", "headers": {"X-A": "1"}, "timeouts": {"connect_sec": 1}}
    east, west = deployments(EAST, WEST | own, **shared)
    assert (east.api_key_env, east.prices.input, east.headers) == ("KEY", 1, {"x-a": "1"})
    assert (west.api_key_env, west.prices.input, west.headers) == (None, 3, {"x-a": "1", "x-b": "2"})
    assert (west.timeouts.connect_sec, west.timeouts.answer_sec) == (1, 9)


@pytest.mark.parametrize(
    ("listed", "fields", "problem"),
    [
        ([EAST, EAST], {}, "two deployments are named"),
        ([EAST | {"weight": 0}], {}, "every deployment has weight 0"),
        ([EAST, WEST | {"api": "embeddings"}], {}, "both embedding and chat"),
        ([EAST], WEST, "both endpoint and deployments"),
        ([EAST | {"headers": {"x-a": "1\nx-b: 2"}}], {}, "on one line"),
        ([EAST | {"headers": {"Content-Length": "1"}}], {}, "is set by Turnout"),
    ],
)
def test_deployments_that_cannot_work_are_refused_with_the_cause(listed, fields, problem):
    with pytest.raises(ValidationError, match=problem):
        deployments(*listed, **fields)


def test_conversations_are_shared_by_weight_whatever_the_order_of_the_list():
    listed = [EAST | {"weight": 3}, WEST, SPARE | {"weight": 0}]
    one, other = (
        [in_order(each, str(seed), failing=()) for seed in range(1000)]
        for each in (deployments(*listed), deployments(*reversed(listed)))
    )
    assert one == other
    firsts = Counter(order[0].endpoint for order in one)
    assert firsts[EAST["endpoint"]] == pytest.approx(750, abs=45)  # three standard errors
    assert {order[-1].endpoint for order in one} == {SPARE["endpoint"]}


def test_a_conversation_stays_where_it_was_unless_that_is_failing():
    east, west, spare = listed = deployments(EAST | {"weight": 1000}, WEST, SPARE | {"weight": 0})
    assert in_order(listed, "seed", failing=(), latest=[west.id]) == [west, east, spare]
    assert in_order(listed, "seed", failing=[west.id], latest=[west.id]) == [east, spare, west]


def test_a_shape_is_avoided_after_three_refusals_for_ten_minutes_or_after_ten_if_it_was_ever_answered():
    refusals = Refusals()

    def avoided_after(count):
        for _ in range(count):
            refusals.refused("app", "shape", "small", 0)
        return refusals.avoided("app", "shape", 599_999)

    assert [avoided_after(2), avoided_after(1)] == [[], ["small"]]
    others = [("app", "shape", 600_000), ("app", "other", 0), ("other", "shape", 0)]
    assert not any(refusals.avoided(*each) for each in others)
    refusals.answered("app", "shape", "small")
    assert [avoided_after(9), avoided_after(1)] == [[], ["small"]]
