"""A gateway's question about one trace, and its owner's answer. Both travel through Kafka."""

from turnout.domain.events import Event, Outcome

LOOKUP_SEC = 5
"""How long a gateway waits for the answer."""


class Lookup(Event, frozen=True, kw_only=True):
    id: str
    trace_id: str


class Answer(Event, frozen=True, kw_only=True):
    id: str
    outcome: Outcome | None
