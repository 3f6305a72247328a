"""The rows of the accounts: what each kind's labels and values mean, and the bound on their size.

Money is in billionths of a dollar, at the prices of the time.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from turnout.domain.events import DayTotals
from turnout.domain.prices import NANO
from turnout.domain.tally import Counts, rows

OTHER = "(other)"
"""Stands for the labels of the smallest rows, once they have been merged to keep that bound."""
QUALITY_SCALE = 10_000


class Join(NamedTuple):
    """By result: rated, unrated, no_response, no_request, feedback_only or dropped."""

    traces: int = 0
    cost_nano: int = 0


class Spend(NamedTuple):
    """By API key and model: every call to a provider."""

    calls: int = 0
    cost_nano: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Calls(NamedTuple):
    """By model and purpose."""

    calls: int = 0
    failures: int = 0
    cost_nano: int = 0


class Answers(NamedTuple):
    """By intent, the model that answered or was tried last, and arm."""

    requests: int = 0
    answers: int = 0
    cost_nano: int = 0
    """Of every call that these requests caused."""
    answer_nano: int = 0
    baseline_nano: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    latency_ms: int = 0
    """Of the answers."""
    waiting_ms: int = 0
    rated: int = 0
    quality: int = 0
    overkill: int = 0
    underkill: int = 0


class Loss(NamedTuple):
    """By intent and cause. No dollar stands under two causes."""

    times: int = 0
    cost_nano: int = 0


class Traffic(NamedTuple):
    """By intent, what steered the request, the model believed in, rule, size class and answering model."""

    answers: int = 0
    prompt_chars: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    input_squares: int = 0
    output_squares: int = 0
    products: int = 0
    latency_ms: int = 0


class Shadow(NamedTuple):
    """By intent and shadow model. A pair is a shadow answer and the baseline's answer to the same request."""

    pairs: int = 0
    failures: int = 0
    latency_ms: int = 0
    baseline_latency_ms: int = 0
    output_tokens: int = 0
    baseline_output_tokens: int = 0
    cost_nano: int = 0
    baseline_nano: int = 0
    judged: int = 0
    score: int = 0
    baseline_score: int = 0
    gap_squares: int = 0
    estimate: int = 0
    """Of the pairs that were not judged."""
    baseline_estimate: int = 0


class Minute(NamedTuple):
    """By the minute of the day."""

    requests: int = 0


Row = TypeVar("Row", Join, Spend, Calls, Answers, Loss, Traffic, Shadow, Minute)
Group = TypeVar("Group", bound=Hashable)


def read(counts: Counts, kind: type[Row]) -> Iterator[tuple[list[str], Row]]:
    return ((labels, kind(*values)) for labels, values in rows(counts, kind.__name__.lower()))


def total(kind: type[Row], parts: Iterable[Row]) -> Row:
    return kind(*map(sum, zip(*parts, strict=True)))


def grouped(counts: Counts, kind: type[Row], group: Callable[..., Group]) -> dict[Group, Row]:
    """Totals by `group(*labels)`, in the groups' order, so that every replica lists them alike."""
    parts: defaultdict[Group, list[Row]] = defaultdict(list)
    for labels, row in read(counts, kind):
        parts[group(*labels)].append(row)
    return {name: total(kind, parts[name]) for name in sorted(parts, key=str)}


def spend_by_key(totals: DayTotals | None) -> dict[str, float]:
    """Dollars that each API key spent that day, with its shadow, judge and failed calls."""
    spent = grouped(totals.accounts if totals else {}, Spend, lambda key_name, _: key_name)
    return {key_name: row.cost_nano / NANO for key_name, row in spent.items()}


def shadow_spend_usd(accounts: Counts) -> float:
    spent = grouped(accounts, Calls, lambda _, purpose: purpose)
    return sum(spent.get(purpose, Calls()).cost_nano for purpose in ("shadow", "judge")) / NANO
