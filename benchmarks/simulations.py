"""Seeded simulations of learning, in which the truth is known. No real model or user takes part.

Usage: python -m benchmarks.simulations [long-run | short-run | drift | feedback | coverage ...] [--seeds N]
"""

import argparse
import itertools
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.world import (
    BASELINE,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    PRICES,
    Qualities,
    Stretch,
    World,
    complainers,
    copiers,
    raters,
)
from turnout.domain.facts import Caller
from turnout.policy.snapshot import Interval


def table_of(models: tuple[str, ...], *rows: tuple[float, ...]) -> Qualities:
    return {f"intent-{number}": dict(zip(models, row, strict=True)) for number, row in enumerate(rows)}


THREE, TWO = ("large", "medium", "small"), ("large", "small")
HARD = (0.85, 0.7, 0.5), (0.8, 0.65, 0.4), (0.75, 0.6, 0.45)
DISTINCT = table_of(THREE, (0.85, 0.85, 0.89), (0.8, 0.82, 0.84), (0.8, 0.84, 0.6), *HARD)
"""Where a cheaper model will do, users like it a little better."""
TIED = table_of(THREE, (0.95, 0.95, 0.95), (0.9, 0.9, 0.9), (0.85, 0.85, 0.6), *HARD)
"""Where a cheaper model will do, it is exactly as good, which is the hardest thing to prove."""
GRADED = table_of(TWO, (0.85, 0.85), (0.8, 0.75), (0.8, 0.65), (0.75, 0.5))
MOSTLY_CHEAP = table_of(THREE, (0.9, 0.9, 0.9), (0.92, 0.92, 0.91), (0.88, 0.88, 0.87))


def best_table(qualities: Qualities, floor: float) -> float:
    """The greatest saving of any choice of one model for each intent that keeps the floor."""
    cost = {name: PRICES[name] * (INPUT_TOKENS + 3 * OUTPUT_TOKENS[name]) for name in PRICES}
    rows = list(qualities.values())
    needed = floor * sum(row[BASELINE] for row in rows)
    return max(
        1 - sum(cost[name] for name in names) / (len(rows) * cost[BASELINE])
        for names in itertools.product(*rows)
        if sum(row[name] for row, name in zip(rows, names, strict=True)) >= needed
    )


def ratings_until_retreat(seed: int, record_requests: int) -> tuple[int, World]:
    """The cheap model's ratings between its fall from 0.8 to 0.6 and its share's fall to under a half."""
    world = World(table_of(TWO, (0.8, 0.8), (0.8, 0.8)), seed, floor=0.95, users=raters(0.5), per_update=500)
    world.run(record_requests)
    world.change(table_of(TWO, (0.8, 0.6), (0.8, 0.6)))
    world.per_update, after = 30, Stretch()
    while after.ratings["small"] < 2000 and planned_share(world, "small") >= 0.5:
        world.run(30, after)
    return after.ratings["small"], world


def requests_until_found(seed: int, floor: float) -> int:
    """The requests from the arrival of a cheap model that beats the baseline until it takes most of them."""
    world = World(table_of(TWO, (0.8, 0.75), (0.8, 0.6)), seed, floor=floor)
    world.run(6000)
    world.change(table_of((*TWO, "new"), (0.8, 0.75, 0.85), (0.8, 0.6, 0.85)))
    requests = 0
    while requests < 100_000 and planned_share(world, "new") < 0.5:
        requests += world.run(300).served.total()
    return requests


def planned_share(world: World, model: str) -> float:
    return sum(each.share for each in world.snapshot.estimates.models if each.model == model)


def flood(world: World, requests: int) -> None:
    """One user sends as many requests as everyone else, praises the cheap model and damns the baseline."""
    for number in range(requests):
        world.run(1)
        trace_id, model = world.ask(
            Caller(intent=[*world.qualities][number % len(world.qualities)], user_id="flooder"), Stretch()
        )
        world.loop.signal(trace_id, "quality_score", -1.0 if model == BASELINE else 1.0)


def covered(qualities: Qualities, seed: int, requests: int, **settings: Any) -> list[bool | None]:
    """Whether the intervals for the saving, the quality and the holdout's quality hold the truth."""
    world = World(qualities, seed, users=raters(0.6), **settings)
    truth = world.run(requests)
    world.loop.update()
    found = world.snapshot.estimates
    holdout_rate = world.loop.router.config.settings.routing.holdout_rate

    def holds(interval: Interval | None, value: float) -> bool | None:
        return interval.low <= value <= interval.high if interval else None

    outside_holdout = (truth.retention - holdout_rate) / (1 - holdout_rate)
    return [
        holds(found.saving, truth.saving),
        holds(found.quality, truth.retention),
        holds(found.holdout_quality, outside_holdout),
    ]


def long_run(seeds: range) -> Iterator[str]:
    yield "| World | Best table saves | Saved | Share of the best | In the last quarter | Kept | Worst seed |"
    for name, qualities in {"distinct": DISTINCT, "tied": TIED}.items():
        best, whole, last = best_table(qualities, 0.995), [], []
        for seed in seeds:
            world = World(qualities, seed, per_update=600)
            start, end = world.run(150_000), world.run(50_000)
            whole.append(start + end)
            last.append(end.saving / best)
        saving, kept = statistics.fmean(each.saving for each in whole), [each.retention for each in whole]
        yield (
            f"| {name} | {best:.1%} | {saving:.1%} | {saving / best:.0%} | {statistics.fmean(last):.0%} | "
            f"{statistics.fmean(kept):.2%} | {min(kept):.2%} |"
        )


def short_run(seeds: range) -> Iterator[str]:
    yield "| The cheap model is worse by | Kept over 500 requests | Worst seed | Over 3,000 | Worst seed |"
    for gap in (0.05, 0.15):
        worlds = [World(table_of(TWO, (0.85, 0.85 - gap)), seed, per_update=60) for seed in seeds]
        starts = [world.run(500) for world in worlds]
        wholes = [start + world.run(2500) for start, world in zip(starts, worlds, strict=True)]
        kept = [[run.retention for run in runs] for runs in (starts, wholes)]
        yield f"| {gap} | {' | '.join(f'{statistics.fmean(each):.1%} | {min(each):.1%}' for each in kept)} |"


def drift(seeds: range) -> Iterator[str]:
    yield f"Ratings until the retreat: {sorted(ratings_until_retreat(seed, 10_000)[0] for seed in seeds)}"
    for floor in (0.995, 0.95):
        waits = sorted(requests_until_found(seed, floor) for seed in seeds)
        yield f"Requests until a new model leads, at a floor of {floor}: {waits}"


def feedback(seeds: range) -> Iterator[str]:
    cases: dict[str, dict[str, Any]] = {
        "true ratings on 20%": {},
        "true ratings on 5%": {"users": raters(0.05)},
        "three hours late": {"delay_sec": 3 * 3600, "per_update": 30},
        "copies only": {"users": copiers()},
        "failures only": {"users": complainers()},
        "one user floods": {},
        "15% wrong": {"users": raters(wrong=0.15)},
        "the happy rate five times as often": {"users": raters(0.25, unhappy_rate=0.05)},
    }
    yield "| Feedback | Saved | True quality kept | Worst seed |"
    for name, settings in cases.items():
        runs = []
        for seed in seeds:
            world = World(GRADED, seed, floor=0.95, **settings)
            if name == "one user floods":
                flood(world, 5000)
            runs.append(world.run(30_000))
        saving, kept = statistics.fmean(run.saving for run in runs), [run.retention for run in runs]
        yield f"| {name} | {saving:.1%} | {statistics.fmean(kept):.1%} | {min(kept):.1%} |"


def coverage(seeds: range) -> Iterator[str]:
    cases: dict[str, tuple[Qualities, dict[str, Any]]] = {
        "mixed, three turns a conversation": (GRADED, {"floor": 0.95, "turns": 3, "holdout_rate": 0.1}),
        "nearly all to cheap models": (MOSTLY_CHEAP, {"floor": 0.95}),
    }
    yield "| World | Saving | Quality | Quality by the holdout |"
    for name, (qualities, settings) in cases.items():
        runs = [covered(qualities, seed, 1800, **settings) for seed in seeds]
        counts = (
            f"{column.count(True)} of {len(column) - column.count(None)}"
            for column in zip(*runs, strict=True)
        )
        yield f"| {name} | {' | '.join(counts)} |"


SIMULATIONS: dict[str, tuple[Callable[[range], Iterator[str]], int]] = {
    "long-run": (long_run, 2),
    "short-run": (short_run, 15),
    "drift": (drift, 10),
    "feedback": (feedback, 2),
    "coverage": (coverage, 100),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"of {', '.join(SIMULATIONS)}; all by default")
    parser.add_argument("--seeds", type=int)
    options = parser.parse_args()
    for name in options.names or SIMULATIONS:
        if name not in SIMULATIONS:
            parser.error(f"no simulation is named {name}")
        simulation, seeds = SIMULATIONS[name]
        for line in simulation(range(options.seeds or seeds)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
