"""Simulated worlds in which a learner can go wrong. Each is the arguments of a `World`."""

from typing import Any

from benchmarks.world import Raters, Task, raters

TOOLS = {"supports": ["tools"]}
CACHING = {"cost_per_1k_input": 0.003, "cost_per_1k_cached_input": 0.0003, "cost_per_1k_output": 0.015}
NO_CACHE = {"cost_per_1k_input": 0.0012, "cost_per_1k_output": 0.006}


def _mixed(**more: Any) -> list[Task]:
    """A third each: the cheap model is as good, only the middle one is, and neither is."""
    return [
        Task("easy", {"large": 0.8, "medium": 0.8, "small": 0.8}, **more),
        Task("middling", {"large": 0.75, "medium": 0.75, "small": 0.6}, **more),
        Task("hard", {"large": 0.7, "medium": 0.55, "small": 0.35}, **more),
    ]


WORLDS: dict[str, dict[str, Any]] = {
    "plain": {"tasks": _mixed()},
    # The hard half of an intent carries tools, which `small` cannot take. On the rest it is 0.15 worse.
    "eligibility": {
        "tasks": [
            Task("help", {"large": 0.9, "medium": 0.8, "small": 0.75}),
            Task("help", {"large": 0.45, "medium": 0.35, "small": 0.0}, tools=True),
        ],
        "models": {"medium": TOOLS},
    },
    "tool loops": {
        "tasks": _mixed(tools=True, calls=(2, 12)),
        "models": {"medium": TOOLS, "small": TOOLS},
        "users": raters(0.5),
    },
    # `medium` is as good and has the lower list price, but caches nothing.
    "prompt cache": {
        "tasks": [
            Task("chat", {"large": 0.8, "medium": 0.8}, weight=16),
            Task(
                "agent",
                {"large": 0.8, "medium": 0.8},
                tools=True,
                calls=(10, 30),
                system_tokens=12_000,
                prompt_tokens=4000,
            ),
        ],
        "models": {"large": CACHING, "medium": NO_CACHE | TOOLS},
        "users": raters(0.5),
    },
    # `medium` is as good at a fifth of the price, and writes eight times as much.
    "writes more": {"tasks": [Task("essay", {"large": 0.8, "medium": 0.8}, more_output={"medium": 8})]},
    # Both are as good. `small` is truly cheaper, and `medium` takes three times the calls.
    "calls more": {
        "tasks": [
            Task(
                "agent",
                {"large": 0.8, "medium": 0.8, "small": 0.8},
                tools=True,
                calls=(20, 20),
                more_calls={"medium": 3},
            )
        ],
        "models": {"medium": TOOLS, "small": TOOLS},
        "users": raters(1.0, kind="downstream"),
    },
    # Every model's ratings rise by 0.2 at once, and later fall back.
    "drifting ratings": {
        "tasks": {"help": {"large": 0.7, "medium": 0.64, "small": 0.5}},
        "lift": lambda requests: 0.2 * (2000 <= requests < 50_000),
    },
    "pleased raters": {"tasks": _mixed(), "users": Raters(0.25, 0.05)},
    "displeased raters": {"tasks": _mixed(), "users": Raters(0.1, 0.5)},
    "no raters": {"tasks": _mixed(), "users": raters(0.0)},
}
