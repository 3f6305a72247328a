"""Seeded simulations of learning, in which the truth is known. No real model or user takes part.

Usage: python -m benchmarks.simulations [worlds | agent | drift | feedback ...] [--seeds N]
"""

import argparse
import statistics
from collections.abc import Iterator
from typing import Any

from benchmarks.promises import is_wrong, runs_in_world
from benchmarks.world import BASELINE, COMPLAINERS, COPIERS, Qualities, Stretch, World, raters
from benchmarks.worlds import WORLDS
from turnout.policy.snapshot import Estimates


def table_of(models: tuple[str, ...], *rows: tuple[float, ...]) -> Qualities:
    return {f"intent-{number}": dict(zip(models, row, strict=True)) for number, row in enumerate(rows)}


TWO = ("large", "small")
GRADED = table_of(TWO, (0.85, 0.85), (0.8, 0.75), (0.8, 0.65), (0.75, 0.5))


def ratings_until_retreat(seed: int, record_requests: int) -> tuple[int, World]:
    """The cheap model's ratings between its fall from 0.8 to 0.6 and its share's fall to a half."""
    world = World(table_of(TWO, (0.8, 0.8), (0.8, 0.8)), seed, floor=0.95, users=raters(0.5), per_update=500)
    world.run(record_requests)
    world.change(table_of(TWO, (0.8, 0.6), (0.8, 0.6)))
    world.per_update, after = 30, Stretch()
    while after.ratings["small"] < 2000 and share_of(world.snapshot.estimates, "small") > 0.5:
        world.run(30, after)
    return after.ratings["small"], world


def requests_until_found(seed: int, floor: float) -> int:
    """The requests from the arrival of a cheap model that beats the baseline until it takes most of them."""
    world = World(table_of(TWO, (0.8, 0.75), (0.8, 0.6)), seed, floor=floor)
    world.run(6000)
    world.change(table_of((*TWO, "new"), (0.8, 0.75, 0.85), (0.8, 0.6, 0.85)))
    requests = 0
    while requests < 100_000 and share_of(world.snapshot.estimates, "new") < 0.5:
        requests += world.run(300).served.total()
    return requests


def share_of(estimates: Estimates, model: str) -> float:
    return sum(each.share for each in estimates.models if each.model == model)


def flood(world: World, requests: int) -> None:
    """One user sends as many requests as everyone else, praises the cheap model and damns the baseline."""
    for number in range(requests):
        world.run(1)
        task = world.tasks[number % len(world.tasks)]
        request = world.begin(task, user="flooder")
        for call, usage, _ in world.calls(task, request, world.lengths(task)):
            world.loop.answer(call, usage)
        world.loop.signal(request.id, "quality_score", -1.0 if request.model == BASELINE else 1.0)


def worlds(seeds: range) -> Iterator[str]:
    yield "| World | Saved | Reported | Kept | Worst seed | Wrong savings | Wrong qualities |"
    for name, settings in WORLDS.items():
        truths, reports = [], []
        for seed in seeds:
            world = World(seed=seed, floor=0.95, **settings)
            truths.append(world.run(3000))
            world.loop.update()
            reports.append(world.snapshot.estimates)
        shown = [each.saving.value for each in reports if each.saving]
        kept, pairs = [each.retention for each in truths], list(zip(reports, truths, strict=True))
        cells = (
            f"{statistics.fmean(each.saving for each in truths):.1%}",
            f"{statistics.fmean(shown):.1%}" if shown else "none",
            f"{statistics.fmean(kept):.1%} | {min(kept):.1%}",
            sum(is_wrong(report.saving, truth.saving) for report, truth in pairs),
            sum(is_wrong(report.quality, truth.retention) for report, truth in pairs),
        )
        yield f"| {name} | {' | '.join(map(str, cells))} |"


def agent(seeds: range) -> Iterator[str]:
    yield "| Floor | Tasks | On the cheaper model | On the one dearer by the task | Saved so far |"
    for floor in (0.95, 0.995):
        start = runs_in_world("calls more", floor)
        runs = [start(seed, False) for seed in seeds]
        for tasks in (200, 1000, 5000, 50_000):
            truths = [run.until(20 * tasks) for run in runs]
            small, medium = (
                statistics.fmean(share_of(each.estimates, model) for each in truths)
                for model in ("small", "medium")
            )
            saving = statistics.fmean(each.saving for each in truths)
            yield f"| {floor} | {tasks:,} | {small:.1%} | {medium:.1%} | {saving:.1%} |"


def drift(seeds: range) -> Iterator[str]:
    yield f"Ratings until the retreat: {sorted(ratings_until_retreat(seed, 10_000)[0] for seed in seeds)}"
    for floor in (0.995, 0.95):
        waits = sorted(requests_until_found(seed, floor) for seed in seeds)
        yield f"Requests until a new model leads, at a floor of {floor}: {waits}"


def feedback(seeds: range) -> Iterator[str]:
    cases: dict[str, dict[str, Any]] = {
        "true ratings on 20%": {},
        "true ratings on 5%": {"users": raters(0.05)},
        "an hour late": {"delay_sec": 3600, "per_update": 30},
        "copies only": {"users": COPIERS},
        "failures only": {"users": COMPLAINERS},
        "one user floods": {},
        "15% wrong": {"users": raters(wrong=0.15)},
    }
    yield "| Feedback | Saved | True quality kept | Worst seed |"
    for name, settings in cases.items():
        runs = []
        for seed in seeds:
            world = World(GRADED, seed, floor=0.95, **settings)
            if name == "one user floods":
                flood(world, 2000)
            runs.append(world.run(10_000))
        saving, kept = statistics.fmean(run.saving for run in runs), [run.retention for run in runs]
        yield f"| {name} | {saving:.1%} | {statistics.fmean(kept):.1%} | {min(kept):.1%} |"


SIMULATIONS = {"worlds": worlds, "agent": agent, "drift": drift, "feedback": feedback}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"of {', '.join(SIMULATIONS)}; all by default")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    for name in options.names or SIMULATIONS:
        if name not in SIMULATIONS:
            parser.error(f"no simulation is named {name}")
        for line in SIMULATIONS[name](range(options.seeds)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
