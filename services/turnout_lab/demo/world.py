"""The simulated world: three models, and three applications' kinds of request. Every figure is made up."""

import random
from typing import NamedTuple

from turnout.domain.ids import DEFAULT_APPLICATION

PRICES_PER_1K = {"sim-small": (0.00015, 0.0006), "sim-medium": (0.0008, 0.003), "sim-large": (0.0025, 0.01)}
BASELINE = "sim-large"


class Task(NamedTuple):
    name: str
    share: float
    prompt: str
    output_tokens: int
    success: tuple[float, float, float]
    """How often each model answers well, the smallest first. The router is not told."""
    system: str = ""
    """A task with no system prompt sends its name as the intent header."""


class Product(NamedTuple):
    """One of the gateway's applications."""

    name: str
    about: str
    requests_a_round: int
    feedback_rate: float
    is_audited: bool
    tasks: list[Task]


_SUPPORT = [
    Task("order-status", 0.28, "Where is my order {}?", 120, (0.95, 0.95, 0.95)),
    Task("refund-request", 0.20, "I would like a refund for order {}.", 180, (0.93, 0.94, 0.94)),
    Task("summarise-ticket", 0.18, "Summarise ticket {} in three sentences.", 260, (0.70, 0.92, 0.92)),
    Task("draft-reply", 0.16, "Draft a kind reply to the complaint in ticket {}.", 300, (0.62, 0.89, 0.90)),
    Task(
        "debug-integration", 0.12, "Find the bug in the webhook handler of shop {}.", 420, (0.30, 0.58, 0.86)
    ),
    Task("contract-question", 0.06, "Does clause {} of our terms limit liability?", 380, (0.35, 0.62, 0.88)),
]
_READ = "You read scanned invoices for the accounts team. Reply with the amount that is due, as JSON."
_MATCH = "Compare a supplier's statement with our purchase orders, and give what is still owed as JSON."
_MEND = "You are a careful programmer. Find why the test fails, and mend the code with the smallest change."
_INVOICES = [
    Task("read-invoice", 0.7, "Invoice {} is attached.", 200, (0.96, 0.96, 0.96), _READ),
    Task("match-statement", 0.3, "Statement {} is attached.", 300, (0.45, 0.93, 0.93), _MATCH),
]
_CODING = [Task("mend-test", 1, "Test {} fails.", 400, (0.25, 0.5, 0.88), _MEND)]
PRODUCTS = [
    Product(DEFAULT_APPLICATION, "a support desk, whose users rate 60% of answers", 16, 0.6, False, _SUPPORT),
    Product("invoices", "a batch with no feedback and no headers: audits alone", 8, 0, True, _INVOICES),
    Product("coding", "few ratings and audits; no cheaper model is good enough", 2, 0.05, True, _CODING),
]
RULES = [
    {
        "id": "legal-questions",
        "pinned": True,
        "condition": {"contains_keywords": ["liability", "lawyer"]},
        "action": {"model": BASELINE},
    }
]


def task_of(prompt: str) -> tuple[Product, Task] | None:
    known = ((product, task) for product in PRODUCTS for task in product.tasks)
    return next((each for each in known if prompt.startswith(each[1].prompt.partition("{")[0])), None)


def success_rate(task: Task, model: str) -> float:
    return task.success[list(PRICES_PER_1K).index(model)]


def succeeds(task: Task, model: str, prompt: str, seed: int) -> bool:
    """A prompt is as hard for one model as for another."""
    return random.Random(f"{seed} {prompt}").random() < success_rate(task, model)
