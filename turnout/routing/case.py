"""One request, as the steps of routing see it."""

from typing import NamedTuple

from turnout.domain.events import Arm
from turnout.domain.facts import Ask
from turnout.routing.candidates import Candidates
from turnout.routing.conversation import Conversation
from turnout.rules.matching import Facts
from turnout.semantics.asked import Asked
from turnout.semantics.reading import Reading
from turnout.semantics.site_search import Sample


class Content(NamedTuple):
    """All that is read from a request's text. It stands for any request with the same text and intent."""

    asked: Asked
    reading: Reading
    sample: Sample


class Case(NamedTuple):
    ask: Ask
    facts: Facts
    content: Content
    models: Candidates
    conversation: Conversation
    arm: Arm
    now_ms: int
    dry_run: bool
    site: str = ""
    """As `Situation.site`."""

    @property
    def reading(self) -> Reading:
        return self.content.reading
