"""Money saved and quality kept on graded outcomes, beside a random mix of models and Vowpal Wabbit.

Usage: python -m benchmarks.routing DATA [--seeds N] [--first-seed N] [--only WORD] [--checks]

DATA has a folder for each set, with `dev.jsonl.gz` and `models.yaml`. Install the `benchmarks` extra first.
"""

import argparse
import itertools
import random
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.graded_sets import RememberingReader, config_of, rows_of
from turnout.config.load import Config
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout.learning.graded import GradedRow
from turnout_lab.replay.run import Score, Served, play, score

FEEDBACK_RATE = 0.2


class Case(NamedTuple):
    name: str
    floor: float
    warm: bool = False
    with_intent: bool = True
    without: tuple[str, ...] = ()
    """Intents whose rows are left out."""

    def __str__(self) -> str:
        notes = ["no intent"] * (not self.with_intent) + [f"no {intent}" for intent in self.without]
        return f"{', '.join([self.name, *notes])} | {'warm' if self.warm else 'cold'} | {self.floor}"


CASES = [
    Case("mmlu_pro", 0.95),
    Case("routellm_mmlu", 0.95),
    Case("zeroeval_mix", 0.95),
    Case("mmlu_pro", 0.995, warm=True),
    Case("routellm_mmlu", 0.995, warm=True),
    Case("mmlu_pro", 0.98, warm=True, with_intent=False),
]
CHECKS = [
    Case("mmlu_pro", 0.995, warm=True, without=("math", "chemistry")),
    Case("mmlu_pro", 0.995),
    Case("routellm_mmlu", 0.95, with_intent=False),
    Case("routellm_gsm8k", 0.95),
    Case("zeroeval_mix", 0.98, warm=True),
]


def random_mix(rows: Sequence[GradedRow], config: Config) -> float:
    """The most that fixed shares of two models can save at the floor, with every model's mean known."""
    floor = config.settings.routing.quality_floor
    application = config.applications[DEFAULT_APPLICATION]
    scores = [score([Served(row, name) for row in rows], application) for name in config.models]
    points = [(each.saving or 0.0, each.retention or 0.0) for each in scores]
    savings = [saving for saving, kept in points if kept >= floor]
    for (good_saving, good), (poor_saving, poor) in itertools.permutations(points, 2):
        if poor < floor <= good:
            savings.append(good_saving + (poor_saving - good_saving) * (good - floor) / (good - poor))
    return max(savings)


def vowpal_wabbit(
    case: Case, rows: Sequence[GradedRow], warm_rows: Sequence[GradedRow], config: Config, seed: int
) -> Score:
    """SquareCB on the intent (else the words) and the length, with a price on cost steered toward the floor.

    It has no floor of its own, so the price rises while rated quality is above the floor, and falls below.
    """
    from vowpalwabbit import Workspace

    learner = Workspace(f"--cb_explore_adf --squarecb --gamma_scale 10 -q sa --quiet --random_seed {seed}")
    names, chance, floor = list(config.models), random.Random(seed), config.settings.routing.quality_floor
    application = config.applications[DEFAULT_APPLICATION]
    dearest = config.models[application.baseline].price_per_1k
    price, rated, of_baseline = 0.0, [], []

    def example(row: GradedRow, label: tuple[str, float] | None = None) -> list[str]:
        words = [row.intent or ""] if case.with_intent else row.prompt.lower().split()[:60]
        features = " ".join(
            f"{''.join(filter(str.isalnum, word))}_:{len(words) ** -0.5:.3f}" for word in words
        )
        lines = [f"shared |s {features} band{row.outcomes[application.baseline].input_tokens.bit_length()}"]
        for index, name in enumerate(names):
            grade, given = row.outcomes[name], ""
            if label and label[0] == name:
                given = f"0:{price * config.models[name].price_per_1k / dearest - grade.quality}:{label[1]} "
            lines.append(f"{given}|a model{index}")
        return lines

    for row in warm_rows:
        for name in chance.sample(names, len(names)):
            learner.learn(example(row, (name, 1.0)))
    served = []
    for row in chance.sample(rows, len(rows)):
        chances = dict(zip(names, learner.predict(example(row)), strict=True))
        held_out = chance.random() < 0.05
        model = application.baseline if held_out else chance.choices(names, list(chances.values()))[0]
        served.append(Served(row, model))
        if chance.random() < FEEDBACK_RATE:
            learner.learn(
                example(row, (model, 0.95 * chances[model] + 0.05 * (model == application.baseline)))
            )
            rated.append(row.outcomes[model].quality)
            of_baseline += rated[-1:] * (model == application.baseline)
            if of_baseline:
                price = max(0.0, price + 0.02 * (rated[-1] - floor * statistics.fmean(of_baseline)))
    learner.finish()
    return score(served, application)


def summary(scores: Sequence[Score]) -> str:
    def mean(shares: list[float]) -> str:
        error = statistics.stdev(shares) / len(shares) ** 0.5 if len(shares) > 1 else float("nan")
        return f"{100 * statistics.fmean(shares):.1f} ± {100 * error:.1f}"

    savings, retentions = [each.saving or 0.0 for each in scores], [each.retention or 0.0 for each in scores]
    return f"{mean(savings)} | {mean(retentions)}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="only the rows of the table that hold this text")
    parser.add_argument("--checks", action="store_true", help="further sets and floors")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("| Set | Start | Floor | Saved | Kept | Worst seed | Random mix saves | VW saves | VW keeps |")
    print("|---" * 9 + "|")
    reader = None
    for case in (case for case in (CHECKS if options.checks else CASES) if options.only in str(case)):
        folder = options.data / case.name
        config = config_of(folder, case.floor)
        reader = reader or RememberingReader(config)
        rows = [row for row in rows_of(folder) if row.intent not in case.without]
        half = len(rows) // 2 * case.warm
        warm_rows, rows = rows[:half], rows[half:]
        ours = [
            play(
                rows,
                config,
                seed=seed,
                feedback_rate=FEEDBACK_RATE,
                with_intent=case.with_intent,
                warm_rows=warm_rows,
                reader=reader,
            )[0]
            for seed in seeds
        ]
        theirs = [vowpal_wabbit(case, rows, warm_rows, config, seed) for seed in seeds]
        worst = min(each.retention or 0.0 for each in ours)
        mixed = random_mix(rows, config)
        print(
            f"| {case} | {summary(ours)} | {100 * worst:.1f} | {100 * mixed:.0f} | {summary(theirs)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
