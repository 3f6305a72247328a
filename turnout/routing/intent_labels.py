"""Keeps the intents that callers send to a bounded set of clean labels."""

import re
from collections.abc import Callable

from turnout.domain.names import label_key
from turnout.domain.times import DAY_MS

MAX_INTENTS = 200
MAX_INTENT_CHARS = 128
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class IntentLabels:
    """Beyond the bound, a new intent is refused until another has gone unused for a day."""

    def __init__(self) -> None:
        self._last_used_ms: dict[str, int] = {}

    def admit(self, intent: str, is_declared: Callable[[str], bool], now_ms: int) -> str | None:
        """The label to record, or None. An intent that the operator has declared is always admitted."""
        label = _UNPRINTABLE.sub(" ", intent[: MAX_INTENT_CHARS + 1]).strip()
        if not label or len(intent) > MAX_INTENT_CHARS:
            return None
        used = self._last_used_ms
        if used.pop(label, None) is None and len(used) >= MAX_INTENTS:
            idlest = next(iter(used))
            if now_ms - used[idlest] < DAY_MS:
                return label_key(label) if is_declared(label_key(label)) else None
            del used[idlest]
        used[label] = now_ms
        return label
