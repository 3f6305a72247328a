from turnout.routing.health import Health


def after(results, step_ms=100):
    health = Health()
    changes = [health.record("small", result, index * step_ms) for index, result in enumerate(results)]
    return health, [change.healthy for change in changes if change]


def test_more_than_five_errors_in_a_hundred_calls_is_unhealthy():
    assert after(["ok"] * 95 + ["error"] * 5)[1] == []
    health, changes = after(["ok"] * 94 + ["error"] * 6)
    assert (changes, health.of("small", 10_000).confidence, health.last_in_line(10_000)) == (
        [False],
        0.1,
        ["small"],
    )


def test_a_few_calls_are_too_few_to_tell():
    assert after(["error"] * 9)[1] == after(["ok"] * 20 + ["error"] * 4)[1] == []


def test_more_than_a_hundred_429s_is_unhealthy_whatever_their_share():
    assert after(["rate_limited"] * 100)[1] == []
    assert after(["ok"] * 5000 + ["rate_limited"] * 101, step_ms=1)[1] == [False]


def test_only_the_last_five_minutes_count():
    assert after(["rate_limited"] * 500, step_ms=3100)[1] == []
    assert after(["ok"] * 10_000 + ["error"] * 30, step_ms=1000)[1] == [False]


def test_two_successes_in_a_row_bring_a_model_back_with_a_clean_record():
    assert after(["error"] * 10 + ["ok", "error", "ok"])[1] == [False]
    health, changes = after(["error"] * 10 + ["ok", "ok", "error"])
    assert (changes, health.of("small", 2000).errors) == ([False, True], 1)


def test_a_retry_after_is_obeyed_for_a_minute_at_most():
    health = Health()
    health.rest("small", 3_600_000, now_ms=0)
    assert (health.last_in_line(59_999), health.last_in_line(60_000)) == (["small"], [])
