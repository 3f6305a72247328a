"""How much of a prompt the baseline would have had in its cache, had it been sent every request."""

from cachetools import LRUCache

from turnout.domain.events import Stay
from turnout.domain.facts import Ask
from turnout.domain.prices import LEAST_CACHED_TOKENS

PROMPT_CACHE_MS = 600_000
"""About how long providers cache a prefix."""
MAX_PREFIXES = 20_000


class Prefixes:
    """The beginnings of prompts that this gateway has lately sent anywhere, and to a baseline."""

    def __init__(self) -> None:
        self._sent_ms: LRUCache[tuple[int, bool], int] = LRUCache(MAX_PREFIXES)

    def shares(
        self, application: str, ask: Ask, stay: Stay | None, baseline: str, now_ms: int
    ) -> tuple[float, float]:
        """Of the prompt: what has just been sent to any model, and what to the baseline."""
        if ask.input_tokens < LEAST_CACHED_TOKENS:
            return 0.0, 0.0
        on_model = ask.bound_model or (
            stay.model if stay and now_ms - stay.time_ms <= PROMPT_CACHE_MS else None
        )
        anywhere, on_baseline = (
            max(
                (tokens for key, tokens in _prefixes(application, ask) if self._is_warm((key, only), now_ms)),
                default=0,
            )
            for only in (False, True)
        )
        if on_model:
            anywhere = max(anywhere, ask.earlier_tokens)
            on_baseline = anywhere if on_model == baseline else on_baseline
        return _share(anywhere, ask), _share(on_baseline, ask)

    def note(self, application: str, ask: Ask, now_ms: int, *, to_baseline: bool) -> None:
        if ask.input_tokens >= LEAST_CACHED_TOKENS:
            for key, _ in _prefixes(application, ask):
                self._sent_ms[key, False] = self._sent_ms[key, to_baseline] = now_ms

    def _is_warm(self, key: tuple[int, bool], now_ms: int) -> bool:
        return key in self._sent_ms and now_ms - self._sent_ms[key] <= PROMPT_CACHE_MS


def _prefixes(application: str, ask: Ask) -> list[tuple[int, int]]:
    """What conversations share, and this one's history, known by its opening. Each with its tokens."""
    opening = hash((application, ask.system, ask.opening_tokens))
    return [(opening, ask.opening_tokens), (hash((opening, *ask.user_turns[:1])), ask.earlier_tokens)]


def _share(tokens: int, ask: Ask) -> float:
    return round(min(tokens / ask.input_tokens, 1.0), 4) if tokens >= LEAST_CACHED_TOKENS else 0.0
