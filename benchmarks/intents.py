"""Intent accuracy from ten examples a class, the built-in intents on public prompts, and the cost of reading.

Usage: python benchmarks/intents.py DATA [--encoder NAME ...] [--draws N]

DATA has a folder for each set, with gzipped JSON Lines of {"text", "intent"} or, for exam sets, {"prompt"}.
"""

import argparse
import functools
import gzip
import json
import random
import statistics
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from turnout.config.semantics import HASHED_NGRAMS, SemanticSettings
from turnout.domain.facts import Ask
from turnout.semantics.encoder import Encoded, Encoder
from turnout.semantics.intents import HARD, SIMPLE_QA
from turnout.semantics.own_intents import OwnIntents
from turnout.semantics.reader import Reader, trained
from turnout.semantics.reading import Reading
from turnout.semantics.text import excerpt

Row = dict[str, Any]
EXAMPLES = 10
FEW_INTENTS = 10
EXAM_SETS = ("mmlu_pro", "routellm_mmlu", "zeroeval_mix")
CODE = {"code-generation", "code-analysis"}
ACCEPTED = {
    "coding": CODE,
    "math": {"math"},
    "extraction": {"extraction"},
    "writing": {"writing"},
    "roleplay": {"writing"},
    "reasoning": {"reasoning", "math"},
    "fermi": {"reasoning", "math"},
    "counterfactual": {"reasoning"},
    **{
        name: {"expert-qa", "reasoning"}
        for name in ("stem", "humanities", "knowledge", "common-sense", "generic")
    },
}
"""The built-in intents that count as right for each category of MT-Bench and Vicuna-Bench."""


class Remembering:
    """Encodes each text once over all the draws."""

    def __init__(self, encoder: Encoder) -> None:
        self.name = encoder.name
        self._encode = functools.cache(encoder.encode)

    def encode(self, text: str) -> Encoded:
        return self._encode(text)


def load(folder: Path) -> list[Row]:
    paths = sorted(folder.glob("*.jsonl.gz"))
    if not paths:
        raise SystemExit(f"{folder} has no .jsonl.gz file")
    return [json.loads(line) for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()]


def few_shot(settings: SemanticSettings, rows: list[Row], draws: int) -> str:
    """Each draw takes its examples at random, and is tested on all the other rows."""
    plain, tasks, _ = trained(settings)
    encoder = Remembering(plain)
    texts = [excerpt(row["text"]) for row in rows]
    task = functools.cache(lambda text: tasks.task(text, encoder.encode(text), len(text)))
    shares: dict[str, list[float]] = defaultdict(list)
    for seed in range(draws):
        rng = random.Random(seed)
        examples: dict[str, list[str]] = defaultdict(list)
        tests = []
        for text, row in rng.sample(list(zip(texts, rows, strict=True)), len(rows)):
            if len(examples[row["intent"]]) < EXAMPLES:
                examples[row["intent"]].append(text)
            else:
                tests.append((text, row["intent"]))
        own = OwnIntents(encoder, tasks, examples)
        few = {name: examples[name] for name in rng.sample(sorted(examples), FEW_INTENTS)}
        some = OwnIntents(encoder, tasks, few)
        right: dict[str, list[bool]] = defaultdict(list)
        for text, intent in tests:
            encoded = encoder.encode(text)
            right["nearest"].append(own.nearest(encoded) == intent)
            right["may abstain"].append(own.intent(text, encoded, task(text)) == intent)
            if intent not in few:
                right["others claimed"].append(some.intent(text, encoded, task(text)) is not None)
        for name, outcomes in right.items():
            shares[name].append(100 * statistics.mean(outcomes))
    return ", ".join(
        f"{name} {statistics.mean(each):.1f}% ({min(each):.1f}-{max(each):.1f})"
        for name, each in shares.items()
    )


def read_all(settings: SemanticSettings, texts: list[str]) -> list[Reading]:
    reader = Reader(settings, b"benchmark")
    return [reader.read(Ask(user_turns=(text,)), None, 0) for text in texts]


def built_in(settings: SemanticSettings, rows: list[Row]) -> str:
    readings = read_all(settings, [row["text"] for row in rows])
    hard = {intent.name for intent in HARD}
    counts: Counter[str] = Counter()
    for row, reading in zip(rows, readings, strict=True):
        accepted = ACCEPTED[row["intent"]]
        counts["right"] += reading.task in accepted
        counts["unknown"] += reading.task == "unknown"
        counts["simple"] += SIMPLE_QA in reading.capabilities
        counts["hard, read as easier"] += accepted <= hard and reading.needs.difficulty < 0.5
    return f"{len(rows)} prompts: " + ", ".join(f"{name} {count}" for name, count in counts.items())


def read_as_simple(settings: SemanticSettings, prompts: list[str]) -> str:
    simple = sum(SIMPLE_QA in reading.capabilities for reading in read_all(settings, prompts))
    return f"{simple} of {len(prompts)} ({simple / len(prompts):.2%})"


def reading_cost(settings: SemanticSettings, prompts: list[str]) -> str:
    costs = []
    for chars in (80, 2000, 200_000):
        texts = [(prompt * (chars // len(prompt) + 1))[:chars] for prompt in prompts[:500]]
        start = time.process_time()
        read_all(settings, texts)
        costs.append(f"{chars} characters {(time.process_time() - start) / len(texts) * 1000:.2f} ms")
    return ", ".join(costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", action="append")
    parser.add_argument("--draws", type=int, default=5)
    options = parser.parse_args()
    exams = {name: [row["prompt"] for row in load(options.data / name)][:2000] for name in EXAM_SETS}
    for encoder in options.encoder or (HASHED_NGRAMS, "Xenova/all-MiniLM-L6-v2"):
        settings = SemanticSettings(encoder=encoder)
        start = time.process_time()
        trained(settings)
        print(f"{encoder}: fitted in {time.process_time() - start:.2f} s of CPU")
        print("  CPU for an uncached prompt:", reading_cost(settings, exams["mmlu_pro"]))
        print("  intent_mtbench_vicuna:", built_in(settings, load(options.data / "intent_mtbench_vicuna")))
        for name, prompts in exams.items():
            stems = [prompt.partition("\n")[0] for prompt in prompts]
            shares = read_as_simple(settings, prompts), read_as_simple(settings, stems)
            print(f"  {name} read as simple: {shares[0]}; the first line alone: {shares[1]}")
        for name in ("intent_clinc150", "intent_banking77"):
            print(f"  {name}:", few_shot(settings, load(options.data / name), options.draws), flush=True)


if __name__ == "__main__":
    main()
