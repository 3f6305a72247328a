"""Reads events in Mixpanel's format, `{"event": name, "properties": {...}}`, as feedback."""

from typing import Any, NamedTuple, get_args

import msgspec

from turnout.domain.errors import Refused
from turnout.domain.ids import Keyring
from turnout.domain.names import label_key
from turnout.feedback.intake import Accepted, EventName, accept_event

MAX_EVENTS = 2000
MAX_BYTES = 10 * 1024 * 1024
"""Mixpanel's own limits for a batch."""
_FIELDS = {
    "trace_id": "trace_id",
    "quality_score": "quality_score",
    "redundancy_score": "redundancy_score",
    "dwell_ms": "dwell_ms",
    "$insert_id": "event_id",
    "time": "timestamp",
}


class MixpanelEvent(msgspec.Struct):
    event: str
    properties: dict[str, msgspec.Raw]


class Batch(NamedTuple):
    accepted: list[Accepted]
    ignored: int
    """Events that are not feedback: an analytics stream is mostly those."""
    failed: list[tuple[int, Refused]]


_decoder = msgspec.json.Decoder(MixpanelEvent | list[MixpanelEvent])


def accept_mixpanel(raw: bytes, keyring: Keyring, arrival_us: int, join_window_sec: float) -> Batch:
    """Reads one event, a list, or one event a line. As with Mixpanel, a bad event does not stop the rest."""
    try:
        entries = _decoder.decode_lines(raw.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        cause = (
            error if isinstance(error, msgspec.DecodeError) else "it is not UTF-8, or is nested too deeply"
        )
        raise Refused(f"not in Mixpanel's event format: {cause}", code="malformed_json") from None
    events = [event for entry in entries for event in (entry if isinstance(entry, list) else [entry])]
    if not events:
        raise Refused("the body holds no event", code="invalid_feedback")
    if len(events) > MAX_EVENTS:
        raise Refused(f"a batch is limited to {MAX_EVENTS} events", code="too_large", status=413)
    accepted, failed = [], []
    for index, event in enumerate(events):
        try:
            if feedback := _as_feedback(event):
                accepted += accept_event(feedback, keyring, arrival_us + index, join_window_sec)
        except Refused as error:
            failed.append((index, error))
    return Batch(accepted, len(events) - len(accepted) - len(failed), failed)


def _as_feedback(event: MixpanelEvent) -> dict[str, Any] | None:
    given = {ours: event.properties[theirs] for theirs, ours in _FIELDS.items() if theirs in event.properties}
    try:
        feedback = {field: msgspec.json.decode(value) for field, value in given.items()}
    except (ValueError, RecursionError):
        raise Refused("a property is out of range, or nested too deeply", code="invalid_feedback") from None
    name = label_key(event.event).replace("-", "_")
    if name in get_args(EventName):
        return feedback | {"event": name}
    return (
        feedback
        if "trace_id" in feedback and feedback.keys() & {"quality_score", "redundancy_score"}
        else None
    )
