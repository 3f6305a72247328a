import random
from datetime import UTC, datetime

import msgspec

from tests.support.core import config_of
from turnout.config.auth import ApiKey
from turnout.domain.account_rows import Calls, Spend
from turnout.domain.events import DayTotals
from turnout.domain.prices import nano_usd
from turnout.domain.tally import row
from turnout.domain.times import DAY_MS
from turnout.policy.records import Update
from turnout.routing.budgets import Budgets, Lack, audit_budget, budgets_of
from turnout.state.shared import SharedState

KEY = budgets_of(ApiKey(name="app", budget_usd=100), None)


def at(month, day):
    return int(datetime(2027, month, day, 12, tzinfo=UTC).timestamp() * 1000)


def roll_up(shared, time_ms, spent_usd):
    accounts = row(Spend(1, nano_usd(spent_usd)), "app", "small")
    totals = DayTotals(day=time_ms // DAY_MS, time_ms=time_ms, accounts=accounts)
    shared.read_policy(f"day/{totals.day}", msgspec.json.encode(totals))
    shared.read_policy("update", msgspec.json.encode(Update(time_ms=time_ms)))


def test_a_months_budget_sums_that_months_days_alone():
    shared = SharedState()
    for time_ms, spent_usd in ((at(1, 31), 50), (at(2, 1), 30), (at(2, 28), 70)):
        roll_up(shared, time_ms, spent_usd)
    budgets = Budgets(shared.spending)
    assert budgets.reserve(KEY, 1, 1, at(2, 28), replicas=1) == Lack(KEY[0], spent=True)
    assert budgets.reserve(KEY, 0, 0, at(2, 28), replicas=1) is None  # a model that costs nothing
    assert budgets.renews_ms(*KEY, at(2, 28)) == at(3, 1) - DAY_MS // 2
    assert budgets.reserve(KEY, 1, 1, at(3, 1), replicas=1) is None


def test_a_call_counts_once_whether_or_not_the_roll_up_has_it_yet():
    shared, now_ms = SharedState(), at(2, 1)
    budgets = Budgets(shared.spending)
    for _ in range(3):
        budgets.reserve(KEY, 1, 40, now_ms, replicas=1)
        budgets.settle(KEY, 40, 10, now_ms)
    for rolled_up_usd, spent_usd in ((10, 30), (30, 30), (45, 45)):
        roll_up(shared, now_ms, rolled_up_usd)
        assert budgets.spent_usd(*KEY, now_ms) == spent_usd


def test_replicas_that_share_a_budget_overshoot_by_at_most_a_call_each():
    for seed in range(30):
        rng, shared, now_ms = random.Random(seed), SharedState(), at(2, 1)
        replicas = [Budgets(shared.spending) for _ in range(rng.randint(1, 5))]
        in_flight, spent_usd = [], 0
        for _ in range(600):
            budgets = rng.choice(replicas)
            if budgets.reserve(KEY, 0.5, 3, now_ms, len(replicas)) is None:
                in_flight.append(budgets)
            if rng.random() < 0.3:
                rolls_up = rng.random() < 0.1
                while in_flight and (rolls_up or rng.random() < 0.5):
                    cost_usd = rng.choice((1, 2, 3))
                    in_flight.pop().settle(KEY, 3, cost_usd, now_ms)
                    spent_usd += cost_usd
                if rolls_up:
                    roll_up(shared, now_ms, spent_usd)
        assert 100 - 0.5 <= spent_usd <= 100 + 3 * len(replicas), seed


def test_replicas_never_pass_the_audits_cap_however_late_the_roll_ups_are():
    cap, now_ms = audit_budget(config_of(audit={"daily_budget_usd": 100}).application("default")), at(2, 1)
    for seed in range(30):
        rng, shared = random.Random(seed), SharedState()
        replicas = [Budgets(shared.spending) for _ in range(rng.randint(1, 5))]
        in_flight, totals_usd, rolled_up = [], [0], 0
        for _ in range(600):
            budgets = rng.choice(replicas)
            if budgets.free_for_audits_usd(cap, now_ms, len(replicas)) >= 3:
                budgets.set_aside([cap], 3)
                in_flight.append(budgets)
            while in_flight and rng.random() < 0.4:
                in_flight.pop().settle([cap], 3, cost_usd := rng.choice((1, 3)), now_ms)
                totals_usd.append(totals_usd[-1] + cost_usd)
            if rng.random() < 0.1:
                rolled_up = rng.randrange(rolled_up, len(totals_usd))
                accounts = row(Calls(1, 0, nano_usd(totals_usd[rolled_up])), "small", "shadow")
                shared.spending.take(DayTotals(day=now_ms // DAY_MS, time_ms=now_ms, accounts=accounts))
        assert 70 <= totals_usd[-1] <= 100, seed


def test_audits_leave_clients_half_of_a_budget_with_what_is_in_flight_counted():
    budgets, now_ms = Budgets(SharedState().spending), at(2, 1)
    budgets.set_aside(KEY, 30)
    budgets.settle(KEY, 10, 5, now_ms)
    assert budgets.free_for_audits_usd(*KEY, now_ms, replicas=1) == 50 - 5 - 20
