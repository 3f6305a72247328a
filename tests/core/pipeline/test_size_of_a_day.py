import random

import msgspec
import pytest

from turnout.domain.account_rows import OTHER, Answers, Calls, Loss, Minute, Spend, Traffic
from turnout.domain.tally import grouped, key_of, read, total
from turnout.pipeline.bounded import within_size


def busy_day(models, name_chars=12):
    rng = random.Random(0)
    keys, intents, names = (
        [f"{prefix}{number}".ljust(name_chars, "x") for number in range(count)]
        for prefix, count in (("key", 1000), ("intent", 200), ("model", models))
    )
    labels = {
        Spend: [(key, name) for key in keys for name in names],
        Calls: [(name, purpose) for name in names for purpose in ("answer", "shadow")],
        Answers: [(intent, name, "policy") for intent in intents for name in names],
        Loss: [
            (intent, cause) for intent in intents for cause in ("wrong", "error", "redundant", "switched")
        ],
        Traffic: [
            (intent, "policy", "", "", size, name) for intent in intents for name in names for size in "34"
        ],
        Minute: [(str(minute),) for minute in range(1440)],
    }
    return {
        key_of(kind, *each): [rng.randrange(1, 10**7) for _ in kind._fields]
        for kind, all_labels in labels.items()
        for each in all_labels
    }


@pytest.mark.parametrize(("models", "name_chars"), [(20, 12), (8, 128)])
def test_a_day_fits_in_one_message_and_every_sum_stays_exact(models, name_chars):
    whole = busy_day(models, name_chars)
    day = within_size(whole)
    assert len(msgspec.json.encode(day)) <= 700_000 < len(msgspec.json.encode(whole))
    for kind in (Spend, Calls, Answers, Loss, Traffic):
        assert total(kind, (row for _, row in read(day, kind))) == total(
            kind, (r for _, r in read(whole, kind))
        )
    assert grouped(day, Spend, lambda key, _: key) == grouped(whole, Spend, lambda key, _: key)
    assert within_size(dict(reversed(whole.items()))) == day


def test_the_ledger_is_the_last_to_give_up_detail():
    day = within_size(busy_day(models=5))
    assert any(intent == OTHER for (intent, *_), _ in read(day, Traffic))
    assert len(list(read(day, Spend))) == 5000
