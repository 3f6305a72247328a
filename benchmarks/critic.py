"""What the critic changes: the same traffic through the real policy and pipeline, with it and without.

python benchmarks/critic.py simulated [--seeds 3]
python benchmarks/critic.py recorded DATA_FOLDER [--seeds 3] [--feedback-rate 0.2] [--audit] [--no-intent]
python benchmarks/critic.py audited DATA_FOLDER [--seeds 3] [--no-intent]

DATA_FOLDER holds one folder a set, each with `dev.jsonl.gz` (graded outcomes) and `models.yaml`.
"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from turnout.config.document import Document
from turnout.config.load import Config, assemble
from turnout.config.settings import Settings
from turnout.domain.events import Outcome
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout.learning.graded import Grade, GradedRow, read_rows
from turnout.pipeline.driver import Rejected
from turnout.pipeline.partition import Effect
from turnout.state.control import fold
from turnout.state.critic_runs import Verdict
from turnout_critic.review import review
from turnout_lab.replay.audits import JUDGE_ERROR, RecordedJudge
from turnout_lab.replay.loop import Loop, with_settings
from turnout_lab.replay.run import Player, Score, for_replay, score

RUNS = 3
"""The critic runs after each quarter of the traffic, and the last quarter is what is measured."""
BASELINES = {
    "mmlu_pro": "gemini-1.5-pro-002",
    "routellm_mmlu": "gpt-4-1106-preview",
    "zeroeval_mix": "gpt-4o-2024-08-06",
}
PRICES = [
    {"name": "large", "cost_per_1k_input": 0.005, "cost_per_1k_output": 0.015},
    {"name": "small", "cost_per_1k_input": 0.0005, "cost_per_1k_output": 0.0015},
]
WORLDS = {
    # The chance of a good answer from (large, small), on orders and on disputes.
    "small fails on one topic": ((0.85, 0.85), (0.85, 0.35)),
    "one topic is hard for both": ((0.9, 0.8), (0.5, 0.4)),
    "the topic does not matter": ((0.85, 0.7), (0.85, 0.7)),
}
_COMMON = "please help me with my the account today again last week about this thanks hello need can you our"
_ORDERS = "parcel delivery tracking address courier shipping basket voucher receipt colour size stock"
_DISPUTES = "chargeback liability warranty clause contract tribunal statute negligence breach damages"


class Run(NamedTuple):
    last_quarter: Score
    verdicts: list[Verdict]


class CriticLoop(Loop):
    def __init__(self, config: Config, seed: int) -> None:
        super().__init__(config, seed)
        self._outcomes: dict[str, Outcome] = {}

    def criticise(self) -> Verdict:
        control, name = self.shared.control, DEFAULT_APPLICATION
        learned, application = self.shared.log(name).learned, self.router.config.applications[name]
        verdict = review(self._outcomes.values(), learned, control.of(name).verdict, application, self.now_ms)
        self.shared.control = fold(control, verdict)
        return verdict

    def _follow(self, effects: Sequence[Effect | Rejected]) -> None:
        super()._follow(effects)
        self._outcomes.update({effect.id: effect for effect in effects if isinstance(effect, Outcome)})


def play(
    rows: Sequence[GradedRow], config: Config, seed: int, given: argparse.Namespace, *, critic: bool
) -> Run:
    """Each row is seen once, so the words are always tested on rows that they were not trained on."""
    loop = CriticLoop(for_replay(config, DEFAULT_APPLICATION, audits=given.audit), seed)
    application, served, verdicts = config.applications[DEFAULT_APPLICATION], [], []
    grades = [row.outcomes[application.baseline].quality for row in rows]
    judge = RecordedJudge(grades, JUDGE_ERROR, seed) if given.audit else None
    player = Player(
        loop, DEFAULT_APPLICATION, seed, given.feedback_rate, judge, with_intent=not given.no_intent
    )
    quarter = -(-len(rows) // (RUNS + 1))
    for number, row in enumerate(random.Random(seed).sample(rows, len(rows))):
        if critic and number and number % quarter == 0:
            verdicts.append(loop.criticise())
        served.append(player.serve(row))
    return Run(score(served[RUNS * quarter :], application), verdicts)


def print_audited(folder: Path, given: argparse.Namespace) -> None:
    """One run of the critic after shadow mode has audited every row once, with no feedback."""
    rows, baseline, gates = read_rows(folder / "dev.jsonl.gz"), BASELINES[folder.name], []
    config = config_of(Document.read(folder / "models.yaml"), baseline, given.quality_floor)
    config = for_replay(config, DEFAULT_APPLICATION, audits=True)
    config = with_settings(config, shadow_mode={"enabled": True, "sample_rate": 1.0})
    for seed in range(given.seeds):
        loop = CriticLoop(config, seed)
        judge = RecordedJudge([row.outcomes[baseline].quality for row in rows], JUDGE_ERROR, seed)
        player = Player(loop, DEFAULT_APPLICATION, seed, 0, judge, with_intent=not given.no_intent)
        for row in random.Random(seed).sample(rows, len(rows)):
            player.serve(row)
        verdict = loop.criticise()
        gates.append(f"{verdict.result} at {verdict.gate.score:.1f}, {verdict.gate.contrast_score:.1f}")
    print(f"| {folder.name} | {len(rows):,} | {'; '.join(gates)} |", flush=True)


def simulated_rows(world: str, seed: int, count: int) -> list[GradedRow]:
    """One intent and one length, of which 30% are disputes. Only their words tell them from orders."""
    chance, rows = random.Random(f"world {seed}"), []
    for number in range(count):
        is_dispute = chance.random() < 0.3
        words = chance.sample(_COMMON.split(), 9) + chance.sample(
            (_DISPUTES if is_dispute else _ORDERS).split(), 3
        )
        luck = chance.random()
        grades = {
            name: Grade(quality=float(luck < good), input_tokens=20, output_tokens=200)
            for name, good in zip(("large", "small"), WORLDS[world][is_dispute], strict=True)
        }
        prompt = " ".join(chance.sample(words, len(words)))
        rows.append(GradedRow(id=number, prompt=prompt, intent="support", outcomes=grades))
    return rows


def config_of(models: Document, baseline: str, floor: float) -> Config:
    source = Document(
        "config",
        {
            "routing": {"baseline_model": baseline, "quality_floor": floor},
            "evolution_agent": {"silent_period_sec": 0},
        },
    )
    return assemble(source.validate(Settings), source, models, Document("rules", []), {})


def print_line(name: str, without: Sequence[Run], with_critic: Sequence[Run]) -> None:
    def figures(runs: Sequence[Run]) -> str:
        saving = fmean(run.last_quarter.saving or 0 for run in runs)
        return f"{saving:.1%} at {fmean(run.last_quarter.retention or 0 for run in runs):.1%}"

    verdicts = [verdict for run in with_critic for verdict in run.verdicts]
    gates = [verdict.gate for verdict in verdicts if verdict.gate]
    scores = (
        f"{fmean(g.score for g in gates):.1f}, {fmean(g.contrast_score for g in gates):.1f}" if gates else "-"
    )
    adopted = sum(verdict.result == "adopted" for verdict in verdicts)
    print(
        f"| {name} | {adopted} of {len(gates)} | {scores} | {figures(without)} | {figures(with_critic)} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("traffic", choices=["simulated", "recorded", "audited"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--requests", type=int, default=24_000, help="in a simulation")
    parser.add_argument("--feedback-rate", type=float, default=0.2)
    parser.add_argument("--audit", action="store_true")
    parser.add_argument("--no-intent", action="store_true")
    parser.add_argument("--quality-floor", type=float, default=0.98)
    given = parser.parse_args()
    if given.traffic != "simulated" and given.folder is None:
        parser.error("recorded traffic needs its folder")
    if given.traffic == "audited":
        for name in BASELINES:
            print_audited(given.folder / name, given)
        return
    print("| Traffic | Runs adopted | Mean scores | Without the critic | With it |\n|---|---|---|---|---|")
    for name in WORLDS if given.traffic == "simulated" else BASELINES:
        without, with_critic = [], []
        for seed in range(given.seeds):
            if given.traffic == "simulated":
                rows, models = simulated_rows(name, seed, given.requests), Document("models", PRICES)
            else:
                rows = read_rows(given.folder / name / "dev.jsonl.gz")
                models = Document.read(given.folder / name / "models.yaml")
            config = config_of(models, BASELINES.get(name, "large"), given.quality_floor)
            with_critic.append(run := play(rows, config, seed, given, critic=True))
            changed = any(verdict.findings for verdict in run.verdicts)  # else the two runs are the same
            without.append(play(rows, config, seed, given, critic=False) if changed else run)
        print_line(name, without, with_critic)


if __name__ == "__main__":
    main()
