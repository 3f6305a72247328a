"""What a request's words predict, as the critic or a warm start found it: corrections to expected quality."""

import msgspec

from turnout.domain.events import Event

MAX_CORRECTION = 0.5


class Head(msgspec.Struct, frozen=True, kw_only=True):
    """A linear function of `projection.vector_of` a request's features. Fewer weights are repeated."""

    weights: tuple[float, ...]
    bias: float = 0.0


class Findings(Event, frozen=True, kw_only=True, tag="findings"):
    id: str
    time_ms: int
    encoder: str = ""
    """The heads apply only to features in this space."""
    editions: dict[str, str] = msgspec.field(default_factory=dict)
    """Of the models as they were when it was trained."""
    heads: dict[str, Head] = msgspec.field(default_factory=dict)
    """By model."""
    by_intent: dict[str, dict[str, float]] = msgspec.field(default_factory=dict)
    """By the `label_key` of the intent, and then by model. No other intent is corrected."""
