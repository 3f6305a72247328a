"""One request, as the steps of routing see it."""

from typing import NamedTuple

from turnout.domain.events import Arm
from turnout.domain.facts import Ask
from turnout.routing.candidates import Candidates
from turnout.routing.conversation import Conversation
from turnout.rules.matching import Facts
from turnout.semantics.reading import Reading


class Case(NamedTuple):
    ask: Ask
    facts: Facts
    reading: Reading
    models: Candidates
    conversation: Conversation
    arm: Arm
    now_ms: int
    dry_run: bool
    site: str = ""
    """As `Situation.site`."""
