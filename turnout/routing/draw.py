"""The one place where a model is drawn. Draws hash the conversation, so every replica makes the same."""

import math
from collections.abc import Mapping
from hashlib import blake2b


def is_held_out(conversation: str, holdout_rate: float) -> bool:
    return _uniform(f"holdout {conversation}") < holdout_rate


def draw(distribution: Mapping[str, float], seed: str) -> str:
    """Weighted rendezvous hashing: each model wins with its chance, and new chances move few seeds."""
    chances = [(name, chance) for name, chance in distribution.items() if chance > 0]
    if len(chances) == 1:
        return chances[0][0]
    return min(chances, key=lambda entry: _wait(seed, *entry))[0]


def ranked(weights: Mapping[str, float], seed: str) -> list[str]:
    """The draw's winner, then the winner among the rest, and so on. It is independent of a model's draw."""
    return sorted(weights, key=lambda name: _wait(f"rank {seed}", name, weights[name]))


def _wait(seed: str, name: str, weight: float) -> float:
    return -math.log(_uniform(f"draw {seed} {name}")) / weight


def _uniform(text: str) -> float:
    return (int.from_bytes(blake2b(text.encode(), digest_size=6).digest()) + 0.5) / 2**48
