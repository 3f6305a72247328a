"""A provider that bills by its own price list, and a gateway's ledger to hold against that bill."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.gateway import eventually
from tests.support.kafka import settles_on
from tests.support.provider import Price, Provider, Script, Tokens

PRICES = {"small": Price(1, 2), "medium": Price(3, 6), "large": Price(10, 20), "huge": Price(50, 100)}
USAGE = Tokens(input=100, output=50)
"""So an answer costs $0.0002 from `small`, $0.0006 from `medium` and $0.002 from `large`."""

_TODAY = datetime.now(UTC).date()
DAYS = {"from": str(_TODAY), "to": str(_TODAY + timedelta(1))}
"""A run may pass midnight."""


@contextmanager
def billing_provider():
    """As a judge, each of its models finds both answers good."""

    def answer(received):
        is_judging = b"answer_a" in received.raw
        return Script(text=json.dumps({"score_a": 8, "score_b": 8}) if is_judging else None, usage=USAGE)

    with Provider(PRICES) as provider:
        for name in PRICES:
            provider.script(name, answer)
        yield provider


def read(gateway, path, **query):
    return gateway.admin.get(f"/api/v1/{path}", params=query).raise_for_status().json()


def change(gateway, path, **body):
    return gateway.admin.post(f"/api/v1/{path}", json=body).raise_for_status().json()


def report(gateway, kind, **query):
    return read(gateway, f"reports/{kind}", **DAYS, **query)


def dollars(amount):
    """Equal to within the ledger's unit, a billionth of a dollar."""
    return pytest.approx(amount, abs=1e-9)


def assert_ledger_reaches(gateway, bill_usd, **query):
    """With no gap, and it is still there after further updates."""
    settles_on(dollars(bill_usd), lambda: report(gateway, "ledger", **query)["total_usd"])
    await_updates(gateway)
    ledger = report(gateway, "ledger", **query)
    assert (ledger["total_usd"], ledger["gaps"]) == (dollars(bill_usd), {})


def await_updates(gateway, count=2):
    """One update may be under way, so the second is the first that surely began after this call."""
    wanted = gateway.status()["update_count"] + count
    eventually(lambda: gateway.status()["update_count"] >= wanted)


def await_ratings(gateway, count, **query):
    """Waits until the totals, and so the policy, hold this many rated answers."""
    settles_on(count, lambda: rated_answers(gateway, **query))


def rated_answers(gateway, **query):
    return sum(line["rated"] for line in report(gateway, "routing", **query)["models"])


def answers_until_spent(gateway, keys, **fields):
    """How many answers the keys get, taking turns, before their budget refuses one."""
    for count in range(20):
        answer = gateway.chat(key=keys[count % len(keys)], **fields)
        if answer.status_code != 200:
            assert (answer.status_code, answer.json()["error"]["code"]) == (429, "budget_exceeded")
            return count
    pytest.fail("the budget refused nothing")


def model_of(answer):
    return answer.raise_for_status().headers["x-router-model-used"]


def choice_of(answer):
    return model_of(answer), answer.headers["x-router-reason"]
