"""The simulated world: three models, and a support desk's kinds of request. Every figure here is made up."""

from typing import NamedTuple

PRICES_PER_1K = {"sim-small": (0.00015, 0.0006), "sim-medium": (0.0008, 0.003), "sim-large": (0.0025, 0.01)}
BASELINE = "sim-large"


class Task(NamedTuple):
    intent: str
    share: float
    prompt: str
    output_tokens: int
    success: tuple[float, float, float]
    """How often each model answers well, the smallest first. The router is not told."""


TASKS = [
    Task("order-status", 0.28, "Where is my order {}?", 120, (0.95, 0.95, 0.95)),
    Task("refund-request", 0.20, "I would like a refund for order {}.", 180, (0.93, 0.94, 0.94)),
    Task("summarise-ticket", 0.18, "Summarise ticket {} in three sentences.", 260, (0.70, 0.92, 0.92)),
    Task("draft-reply", 0.16, "Draft a kind reply to the complaint in ticket {}.", 300, (0.62, 0.89, 0.90)),
    Task(
        "debug-integration", 0.12, "Find the bug in the webhook handler of shop {}.", 420, (0.30, 0.58, 0.86)
    ),
    Task("contract-question", 0.06, "Does clause {} of our terms limit liability?", 380, (0.35, 0.62, 0.88)),
]
RULES = [
    {
        "id": "legal-questions",
        "pinned": True,
        "condition": {"contains_keywords": ["liability", "lawyer"]},
        "action": {"model": BASELINE},
    }
]


def task_of(prompt: str) -> Task | None:
    return next((task for task in TASKS if prompt.startswith(task.prompt.partition("{")[0])), None)


def success_rate(task: Task, model: str) -> float:
    return task.success[list(PRICES_PER_1K).index(model)]
