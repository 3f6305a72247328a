"""Reads the tallies and the publisher's state of format version 1, all of which are `default`'s.

Each record is converted as it is read, and is stored in today's format when it next changes. So there is no
step that could be left half done.
"""

from msgspec.structs import replace

from turnout.domain.events import SCHEMA_VERSION, Tally
from turnout.domain.version_1 import learning_counts
from turnout.pipeline.application_publisher import PublisherState


def current_tally(tally: Tally) -> Tally:
    if tally.schema_version > 1:
        return tally
    return replace(tally, schema_version=SCHEMA_VERSION, learning=learning_counts(tally.learning))


def current_state(state: PublisherState) -> PublisherState:
    if state.schema_version > 1:
        return state
    breaks = {model: replace(each, before=None) for model, each in state.learner.breaks.items()}
    seen = state.rules.seen
    hours = {hour: learning_counts(counts) for hour, counts in seen.hours.items()}
    rules = replace(state.rules, seen=replace(seen, hours=hours))
    return replace(
        state,
        schema_version=SCHEMA_VERSION,
        learner=replace(state.learner, breaks=breaks),
        rules=rules,
        last_version=state.versions[-1][0] if state.versions else 0,
    )
