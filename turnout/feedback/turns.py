"""One session's requests in one hour: what shows that a user asked again, or went on asking."""

from typing import NamedTuple

from turnout.domain.events import RequestEvent
from turnout.domain.ids import trace_parts
from turnout.domain.times import HOUR_MS

MAX_TURNS = 240
"""The earliest of an hour are kept, so that the order of arrival does not matter."""
REPEAT_MS = 120_000


class Turn(NamedTuple):
    time_ms: int
    trace_id: str
    conversation: str
    prompt_hash: str
    repeats: str | None

    @classmethod
    def of(cls, request: RequestEvent) -> "Turn":
        time_ms = trace_parts(request.id).time_ms
        return cls(time_ms, request.id, request.conversation, request.prompt_hash, request.repeats)

    def hours(self) -> list[int]:
        """Its own hour, and the one before if it may repeat a turn from then."""
        return sorted({self.time_ms // HOUR_MS, (self.time_ms - REPEAT_MS * bool(self.repeats)) // HOUR_MS})


def with_turn(turns: list[Turn], turn: Turn) -> list[Turn]:
    return turns if turn in turns else sorted([*turns, turn])[:MAX_TURNS]


def repeated(turns: list[Turn], hour: int, limit: int) -> dict[str, int]:
    """The hour's first `limit` traces that were soon asked again, each with the microsecond of that."""
    found: dict[str, int] = {}
    if not any(turn.repeats for turn in turns):
        return found
    asked: dict[tuple[str, str | None], Turn] = {}
    for turn in turns:
        first = asked.get((turn.conversation, turn.repeats))
        soon = first and turn.time_ms - first.time_ms <= REPEAT_MS and first.time_ms // HOUR_MS == hour
        if first and soon and len(found) < limit:
            found.setdefault(first.trace_id, turn.time_ms * 1000)
        asked[turn.conversation, turn.prompt_hash] = turn
    return found


def asked_within(turns: list[Turn], after_us: int, until_us: int) -> bool:
    """A session with more turns than are kept counts as asking all through the rest of that hour."""
    overflowed = len(turns) == MAX_TURNS and turns[-1].time_ms * 1000 <= until_us
    return overflowed or any(after_us < turn.time_ms * 1000 <= until_us for turn in turns)
