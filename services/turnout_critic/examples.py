"""Rated outcomes as arrays, and their split by time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from turnout.config.application import Application
from turnout.domain.events import Outcome
from turnout.domain.names import label_key
from turnout.feedback.rating import counted_rating
from turnout.policy.chances import Policy
from turnout.semantics.projection import FEATURE_DIMENSIONS, FEATURE_SCALE

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]

MAX_INTENTS = 64
"""The rarer intents are pooled."""
TRAINING_SHARE, TUNING_SHARE = 0.6, 0.15
"""The rest, which is the latest traffic, is held out."""


@dataclass(frozen=True)
class Space:
    """What the indices in `Examples` stand for."""

    encoder: str
    models: Sequence[str]
    """The baseline first."""
    intents: Sequence[str]
    """The index after the last is for all the others."""


@dataclass(frozen=True)
class Examples:
    """One row for each rating, oldest first."""

    trace_ids: NDArray[np.bytes_]
    time_ms: Indices
    conversation: Indices
    intent: Indices
    model: Indices
    prompt_chars: Indices
    features: Floats
    needs: Floats
    estimates: Floats
    """The quality that the bandit expects of each model, without the critic."""
    corrections: Floats
    """What the findings in force add to that."""
    quality: Floats

    def __len__(self) -> int:
        return len(self.quality)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def answered(self, by_model: Floats) -> Floats:
        """Of a value for each model, the one for the model that answered."""
        chosen: Floats = by_model[np.arange(len(self)), self.model]
        return chosen

    def errors(self, corrections: Floats | float = 0.0) -> Floats:
        """The squared error of each corrected estimate."""
        errors: Floats = (self.quality - self.answered(np.clip(self.estimates + corrections, 0, 1))) ** 2
        return errors

    def split(self) -> tuple[Self, Self, Self]:
        """For training, for tuning and held out. A conversation belongs to the part in which it began."""
        edges = np.array([TRAINING_SHARE, TRAINING_SHARE + TUNING_SHARE]) * len(self)
        _, first, conversation = np.unique(self.conversation, return_index=True, return_inverse=True)
        part, began_in = (np.searchsorted(edges, at, side="right") for at in (np.arange(len(self)), first))
        whole = part == began_in[conversation]
        return self[whole & (part == 0)], self[whole & (part == 1)], self[whole & (part == 2)]


def gather(outcomes: Iterable[Outcome], policy: Policy, models: Sequence[str]) -> tuple[Space, Examples]:
    """Keeps the ratings that the bandit learns from too, in the feature space of the newest."""
    usable = [outcome for outcome in outcomes if _teaches(outcome, policy.application)]
    encoder = usable[-1].request.situation.encoder if usable else ""
    usable = [outcome for outcome in usable if outcome.request.situation.encoder == encoder]
    situations = [outcome.request.situation for outcome in usable]
    labels = [label_key(situation.intent) for situation in situations]
    intents = {label: index for index, (label, _) in enumerate(Counter(labels).most_common(MAX_INTENTS))}
    conversations: dict[str, int] = {}

    def table(values: Iterable[float], columns: int) -> Floats:
        return np.fromiter(values, np.float32).reshape(len(usable), columns)

    def expected(corrected: bool) -> Floats:
        values = (policy.quality(each, name, corrected=corrected) for each in situations for name in models)
        return table(values, len(models))

    features = np.frombuffer(b"".join(situation.features for situation in situations), np.int8)
    estimates = expected(corrected=False)
    return Space(encoder, models, list(intents)), Examples(
        trace_ids=np.array([outcome.id.encode() for outcome in usable]),
        time_ms=np.array([outcome.time_ms for outcome in usable]),
        conversation=np.array(
            [conversations.setdefault(outcome.request.conversation, len(conversations)) for outcome in usable]
        ),
        intent=np.array([intents.get(label, len(intents)) for label in labels], int),
        model=np.array([models.index(outcome.request.model) for outcome in usable], int),
        prompt_chars=np.array([situation.prompt_chars for situation in situations]),
        features=features.reshape(-1, FEATURE_DIMENSIONS) / np.float32(FEATURE_SCALE),
        needs=table((need for each in situations for need in (*each.needs, 0, 0, 0, 0)[:4]), 4),
        estimates=estimates,
        corrections=expected(corrected=True) - estimates,
        quality=np.array([counted_rating(outcome) for outcome in usable], np.float32),
    )


def _teaches(outcome: Outcome, application: Application) -> bool:
    request, response = outcome.request, outcome.response
    if (
        response is None
        or response.cached
        or response.model != request.model
        or request.model not in application.models
    ):
        return False
    if request.situation.tag(request.model) != application.tag(request.model):
        return False
    unselected = request.randomised or request.arm == "baseline"
    return (
        unselected
        and counted_rating(outcome) is not None
        and len(request.situation.features) == FEATURE_DIMENSIONS
    )
