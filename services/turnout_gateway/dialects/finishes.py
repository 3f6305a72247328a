"""Why a model stopped, in any provider's words."""

import re

from turnout.domain.events import Usage
from turnout_gateway.dialects.errors import BadAnswer
from turnout_gateway.dialects.form import Finish

_BROKEN = re.compile(
    "error|fail|abort|cancel|interrupt|time_?out|timed_out|insufficient|resource|overload|unavailable"
    "|malformed|invalid|unexpected|missing"
)
_FINISHES: dict[Finish, re.Pattern[str]] = {
    "length": re.compile("length|max_|context_window|pause_turn"),
    "content_filter": re.compile("filter|refusal|safety|sensitive|recitation|guardrail|prohibited|blocklist"),
}


def finish_named(reason: str, usage: Usage | None = None, otherwise: Finish = "stop") -> Finish:
    """Raises `BadAnswer`, with the `usage` that is charged all the same, if the reason is a failure."""
    reason = reason[:64].lower()
    if _BROKEN.search(reason):
        error = BadAnswer(f"it ended with {reason if reason.isidentifier() else 'a failure'}")
        error.usage = usage
        raise error
    return next((finish for finish, words in _FINISHES.items() if words.search(reason)), otherwise)
