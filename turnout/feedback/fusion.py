"""Fuses a trace's signals into one reward."""

import math

from turnout.domain.decay import decay
from turnout.domain.events import FusedSignal, Kind, Outcome, RequestEvent, Signal
from turnout.domain.ids import trace_parts
from turnout.feedback.rating import uses_the_cap
from turnout.feedback.trace import Trace

WEIGHTS: dict[Kind, float] = {
    "quality_score": 1.0,
    "redundancy_score": 0.2,
    "copy_text": 0.7,
    "regenerate_click": 0.9,
    "downstream": 1.2,
    "dwell": 0.2,
    "repeat": 0.2,
    "user_left": 0.0,
    "stuck": 1.0,
}
BOOSTS: dict[Kind, float] = {"quality_score": 2, "copy_text": 1.5, "regenerate_click": 3, "downstream": 1.8}


def _says_something(kind: Kind, value: float) -> bool:
    """A middling score is an opinion. Leaving the page, or a middling dwell, is none."""
    return value != 0 or kind in ("quality_score", "redundancy_score")


def has_result(trace: Trace) -> bool:
    """Whether it has a reward or a judge's verdict, and so is kept for the critic."""
    if trace.response and trace.response.shadow and trace.response.shadow.judged:
        return True
    signals = trace.latest_signals().values()
    if trace.repeated_us is not None or trace.got_stuck:
        return True
    return any(_says_something(one.kind, one.value) for one in signals)


def fuse(trace: Trace) -> Outcome | None:
    """The trace's outcome, or None while its request has not arrived."""
    if trace.request is None:
        return None
    signals = _weighed(trace, trace.request) if trace.signals or has_result(trace) else ()
    parts = [s.value * s.weight * s.boost * s.decay for s in signals if _says_something(s.kind, s.value)]
    if trace.got_stuck:  # what went well after that is not the work of the model that was drawn
        parts = [-1.0]
    return Outcome(
        id=trace.id,
        time_ms=trace_parts(trace.id).time_ms,
        revision=trace.revision,
        request=trace.request,
        response=trace.response,
        signals=signals,
        reward=round(min(1.0, max(-1.0, math.fsum(parts))), 9) if parts else None,
        counted=trace.standing.counted or not uses_the_cap(signal.kind for signal in signals),
    )


def _weighed(trace: Trace, request: RequestEvent) -> tuple[FusedSignal, ...]:
    signals = list(trace.latest_signals().values())
    if trace.repeated_us is not None:
        signals.append(Signal(time_us=trace.repeated_us, kind="repeat", value=-1.0))
    if trace.got_stuck:
        signals.append(Signal(time_us=trace_parts(trace.id).time_ms * 1000, kind="stuck", value=-1.0))
    signals.sort(key=lambda signal: (signal.time_us, signal.kind))
    return tuple(
        FusedSignal(
            kind=signal.kind,
            time_ms=signal.time_us // 1000,
            value=signal.value,
            weight=request.weights.get(signal.kind, WEIGHTS[signal.kind]),
            boost=_boost(trace, signal),
            decay=decay((signals[-1].time_us - signal.time_us) / 1000),
        )
        for signal in signals
    )


def _boost(trace: Trace, signal: Signal) -> float:
    waiting = signal.kind == "copy_text" and trace.settled_copy_us != signal.time_us
    return float(BOOSTS[signal.kind]) if signal.kind in trace.standing.boosted and not waiting else 1.0
