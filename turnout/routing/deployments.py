"""The order in which a model's deployments are tried."""

from collections.abc import Collection, Sequence

from cachetools import LRUCache

from turnout.config.model import Deployment
from turnout.domain.events import RequestEvent
from turnout.domain.facts import Ask, Caller
from turnout.domain.prices import LEAST_CACHED_TOKENS
from turnout.routing.conversation import opening_hash
from turnout.routing.draw import ranked

MAX_OPENINGS = 10_000


def in_order(
    deployments: Sequence[Deployment],
    seed: str,
    *,
    failing: Collection[str],
    latest: Collection[str] = (),
    wants_storage: bool = False,
) -> list[Deployment]:
    """Drawn by weight from `seed`, alike on every replica. The failing come last, and standbys before them.

    `latest` is where the conversation last was, and comes first. It and `failing` hold `Deployment.id`s.
    """
    drawn = ranked({each.name: each.weight or 1 for each in deployments}, seed)
    return sorted(
        deployments,
        key=lambda each: (
            each.id in failing,
            wants_storage and not each.stores_responses,
            not each.weight,
            each.id not in latest,
            drawn.index(each.name),
        ),
    )


class Seeds:
    """Gives every request of a conversation the same seed."""

    def __init__(self) -> None:
        self._short_openings: LRUCache[str, bool] = LRUCache(MAX_OPENINGS)

    def of(self, ask: Ask, caller: Caller, event: RequestEvent) -> str:
        """A conversation that nothing names is known by its opening, which its first turn has too."""
        if not (ask.user_turns or ask.first_answer):
            return event.id
        if caller.session_id or caller.client_session or caller.cache_key or caller.user_id or ask.user:
            return event.conversation
        opening = opening_hash(ask)
        if ask.first_answer is None and ask.input_tokens < LEAST_CACHED_TOKENS:
            # Too short to be cached, so its repeats are spread and not all sent to one deployment.
            if opening in self._short_openings:
                return event.id
            self._short_openings[opening] = True
        return opening
