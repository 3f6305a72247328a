"""An episode is kept on its first trace, to which each later request adds a step."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from turnout.domain.events import Outcome, RequestEvent, ResponseEvent
from turnout.domain.ids import scoped
from turnout.domain.prices import as_on_the_baseline
from turnout.feedback.rating import counted_rating
from turnout.feedback.trace import Step, Trace

MAX_STEPS = 1000
"""The earliest are kept, so that the order of arrival does not matter."""


def tells_of_its_model(response: ResponseEvent) -> bool:
    """An answer that fell back says nothing of the model that failed, and a cached one nothing new.

    One from another of the model's deployments is the model's own.
    """
    calls = [each for each in response.attempts if each.purpose == "answer"]
    fell_back = any(
        each.status == "error" and (each.model != response.model or each is calls[-1]) for each in calls
    )
    return not (fell_back or response.cached)


def step_of(outcome: Outcome) -> Step | None:
    """None until it has ended."""
    request, response = outcome.request, outcome.response
    if response is None:
        return None
    answering = [each for each in response.attempts if each.purpose == "answer"]
    answered = [each for each in answering if each.model == response.model and each.status != "error"]
    return Step(
        model=response.model,
        bill_usd=response.cost_usd,
        answering_usd=sum(each.cost_usd for each in answering),
        answer_usd=answered[-1].cost_usd if answered else 0.0,
        token_usd=response.baseline_cost_usd,
        usage=response.usage,
        warm_tokens=as_on_the_baseline(request, response.model, response.usage).cached_tokens,
        rating=counted_rating(outcome) if tells_of_its_model(response) else None,
        stuck=request.stuck,
    )


def mean_rating(steps: Iterable[Step]) -> float | None:
    ratings = [step.rating for step in steps if step.rating is not None]
    return math.fsum(ratings) / len(ratings) if ratings else None


def with_step(first: Trace, request: RequestEvent, step: Step) -> Trace:
    """A request of another application adds nothing.

    An episode that got stuck has that for its one rating, on its first trace, however well it then ended.
    """
    if first.request and first.request.application != request.application:
        return first
    steps = first.steps | {scoped(request.id[2:14] + request.id[30:36], request.application): step}
    kept = sorted(steps.items())[:MAX_STEPS]
    if any(each.stuck for _, each in kept):
        kept = [(key, replace(each, rating=None)) for key, each in kept]
    return replace(first, steps=dict(kept))
