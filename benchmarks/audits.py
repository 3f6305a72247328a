"""What audits save with little or no feedback, what they cost, and how soon they notice a fall.

Usage: python -m benchmarks.audits sets DATA [--requests N] [--seeds N] [--feedback-rate F] [--only WORD ...]
       python -m benchmarks.audits worlds [--seeds N]
       python -m benchmarks.audits headerless DATA [--seeds N]

DATA has a folder for each set, with `dev.jsonl.gz` and `models.yaml`. The floor is the default one.
"""

import argparse
import random
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from benchmarks.batches import Run, Traffic, Truth, traffic_of_rows, traffic_of_world
from benchmarks.graded_sets import BASELINES, RememberingReader, config_of, rows_of
from benchmarks.promises import is_wrong
from benchmarks.simulations import TWO, share_of, table_of
from benchmarks.world import Qualities, Task, World, raters
from benchmarks.worlds import WORLDS
from turnout.config.load import Config
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout.domain.learning_rows import Decided
from turnout.learning.graded import GradedRow
from turnout_lab.replay.loop import Loop
from turnout_lab.replay.run import Result, for_replay, play

FLOOR = 0.995
EQUAL, FALLEN = table_of(TWO, (0.8, 0.8), (0.8, 0.8)), table_of(TWO, (0.8, 0.6), (0.8, 0.6))
HOPELESS = table_of(TWO, (0.8, 0.5), (0.8, 0.3))
TEMPLATE = (
    "You are a patient tutor in {subject}. Today is {day:%A, %d %B %Y}, and the student is {name}. "
    "Think it through, and then give the letter of the best answer."
)
NAMES = "Ada Bela Chen Dara Emil Farah Goran Hana Ivo Jun Kofi Lena Malik Noor Oleg Pia Ravi Sana Timo Uma"


class Audited(NamedTuple):
    end: Truth
    last_third: float
    """Its saving."""

    @classmethod
    def of(cls, run: Run, requests: int) -> "Audited":
        before, end = run.until(requests * 2 // 3), run.until(requests)
        return cls(end, 1 - (end.bill_nano - before.bill_nano) / (end.baseline_nano - before.baseline_nano))

    @property
    def audit_cost(self) -> float:
        return self.end.estimates.audits.cost_usd * 1e9 / self.end.baseline_nano


def audited_world(tasks: Qualities | Sequence[Task], **more: object) -> tuple[Traffic, Config]:
    world = World(tasks, seed=0, **more)
    return traffic_of_world(world), for_replay(world.loop.router.config, DEFAULT_APPLICATION, audits=True)


def best_table(traffic: Traffic, baseline: int) -> float:
    """The most that shares by intent can save at the floor, with every row's grades known: a linear
    programme, whose value is the least of its dual."""
    intents = np.array([each.situation.intent for each in traffic.requests])[traffic.class_of]
    members = (np.unique(intents)[:, None] == intents) * 1.0
    quality, cost = (
        members @ traffic.quality,
        members @ traffic.decided[..., Decided._fields.index("bill_nano")],
    )
    worths = np.linspace(0, 100, 20_001)[:, None, None]
    gains = worths * quality / quality[:, baseline].sum() - cost / cost[:, baseline].sum()
    return float((1 + gains.max(2).sum(1) - worths[:, 0, 0] * FLOOR).min())


def requests_until_noticed(seed: int, record_requests: int) -> int:
    """From a cheap model's fall by 0.2 until its share has halved."""
    (before, config), (after, _) = audited_world(EQUAL), audited_world(FALLEN)
    run = Run(before, config, seed, raters(0))
    share, requests = share_of(run.until(record_requests).estimates, "small"), 0
    run.traffic = after
    while requests < 50_000 and share_of(run.snapshot.estimates, "small") > share / 2:
        requests += 250
        run.until(record_requests + requests)
    return requests


def line(name: str, runs: Sequence[Audited]) -> str:
    ends = [each.end for each in runs]
    wrong = (
        sum(is_wrong(end.estimates.saving, end.saving) for end in ends),
        sum(is_wrong(end.estimates.quality, end.retention) for end in ends),
    )
    cells = (
        _mean([end.saving for end in ends]),
        _mean([end.retention for end in ends], 2),
        f"{100 * min(end.retention for end in ends):.2f}",
        f"{100 * fmean(each.last_third for each in runs):.1f}",
        f"{100 * fmean(each.audit_cost for each in runs):.1f}",
        "{} / {}".format(*wrong),
    )
    return f"| {name} | {' | '.join(cells)} |"


def on_sets(given: argparse.Namespace) -> Iterator[str]:
    yield "| Set | Saved | Kept | Worst seed | Last third | Audits | Wrong intervals | Best table |"
    for name in BASELINES:
        if given.only and not any(word in name for word in given.only):
            continue
        config = for_replay(config_of(given.data / name, FLOOR), DEFAULT_APPLICATION, audits=True)
        traffic, users = (
            traffic_of_rows(rows_of(given.data / name), Loop(config, 0)),
            raters(given.feedback_rate),
        )
        # Only ratings fade, so only with them does replay's clock of one request a second matter.
        request_ms = 1000 if given.feedback_rate else 30
        runs = (Run(traffic, config, seed, users, request_ms=request_ms) for seed in range(given.seeds))
        best = best_table(traffic, traffic.models.index(BASELINES[name]))
        yield f"{line(name, [Audited.of(run, given.requests) for run in runs])} {100 * best:.1f} |"


def in_worlds(given: argparse.Namespace) -> Iterator[str]:
    yield "| World | Saved | Kept | Worst seed | Last third | Audits | Wrong intervals |"
    seeds, plain = range(given.seeds), WORLDS["plain"]["tasks"]
    cases = {
        "plain": (plain, 0.1),
        "plain, with a judge wrong on 30%": (plain, 0.3),
        "no model is good enough": (HOPELESS, 0.1),
    }
    for name, (tasks, error) in cases.items():
        traffic, config = audited_world(tasks)
        runs = (Run(traffic, config, seed, raters(0), judge_error=error) for seed in seeds)
        yield line(name, [Audited.of(run, given.requests) for run in runs])
    noticed = sorted(requests_until_noticed(seed, 50_000) for seed in seeds)
    yield f"Requests until a fall of 0.2 was noticed: {noticed}"


def headerless(given: argparse.Namespace) -> Iterator[str]:
    """Whole replays from a warm start. Over the seeds, each row is among the tested as often as any other."""
    yield "| Set | Floor | What tells requests apart | Saved | Kept |"
    cases = (
        ("mmlu_pro", FLOOR, 2, "the header"),
        ("mmlu_pro", FLOOR, 2, "the system prompt"),
        ("mmlu_pro", FLOOR, 2, "the words"),
        ("bfcl_tools", 0.98, 5, "the header"),
        ("bfcl_tools", 0.98, 5, "the words"),
    )
    reader = RememberingReader(config_of(given.data / "mmlu_pro", FLOOR))
    for name, floor, folds, told_by in cases:
        rows, config = rows_of(given.data / name), config_of(given.data / name, floor)
        rows = _templated(rows) if told_by == "the system prompt" else rows
        results = [
            _warm(rows, config, reader, seed, folds, with_intent=told_by == "the header")
            for seed in range(given.seeds)
        ]
        saved, kept = _mean([each.saving for each in results]), _mean([each.retention for each in results], 2)
        yield f"| {name} | {floor} | {told_by} | {saved} | {kept} |"


def _warm(
    rows: Sequence[GradedRow],
    config: Config,
    reader: RememberingReader,
    seed: int,
    folds: int,
    *,
    with_intent: bool,
) -> Result:
    shuffled = random.Random(seed // folds).sample(rows, len(rows))
    taught = [row for at, row in enumerate(shuffled) if at % folds != seed % folds]
    tested = shuffled[seed % folds :: folds]
    return play(
        tested, config, seed=seed, feedback_rate=0, with_intent=with_intent, warm_rows=taught, reader=reader
    )[0]


def _templated(rows: Sequence[GradedRow]) -> list[GradedRow]:
    chance = random.Random("templates")

    def system(row: GradedRow) -> str:
        day = date(2026, 1, 1) + timedelta(chance.randrange(365))
        return TEMPLATE.format(subject=row.intent, day=day, name=chance.choice(NAMES.split()))

    return [replace(row, system=system(row)) for row in rows]


def _mean(shares: Sequence[float], digits: int = 1) -> str:
    """In percent, with its standard error."""
    return f"{100 * fmean(shares):.{digits}f} ± {100 * stdev(shares) / len(shares) ** 0.5:.{digits}f}"


def main() -> None:
    tables = {"sets": on_sets, "worlds": in_worlds, "headerless": headerless}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=tables)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--feedback-rate", type=float, default=0.0)
    parser.add_argument("--only", nargs="+")
    given = parser.parse_args()
    if given.table != "worlds" and given.data is None:
        parser.error("this table needs DATA")
    for text in tables[given.table](given):
        print(text, flush=True)


if __name__ == "__main__":
    main()
