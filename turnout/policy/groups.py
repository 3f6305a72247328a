"""How requests are told apart for learning: by their group, and by their length."""

import math
from typing import NamedTuple, Self

from turnout.domain.events import Situation
from turnout.domain.names import label_key

BANDS = 33
_LEAST_TOKENS = 8


class Group(NamedTuple):
    """Requests that share an intent, or an operator's rule, and a suggestion."""

    label: str
    suggested_model: str = ""
    suggested_by: str = ""
    rule_edition: str = ""

    @classmethod
    def of(cls, situation: Situation) -> Self:
        by_rule = situation.suggested_by == "rule"
        label = (situation.rule_id or "") if by_rule else label_key(situation.intent)
        return cls(
            label, situation.suggested_model or "", situation.suggested_by or "", situation.rule_edition
        )

    @property
    def by_rule(self) -> bool:
        return self.suggested_by == "rule"

    def __str__(self) -> str:
        return f"{'rule' if self.by_rule else 'intent'} {self.label}"


def band_of(input_tokens: int) -> int:
    """Length in half doublings: 0 for up to 8 tokens, 2 for 16, and the last for half a million."""
    return min(BANDS - 1, round(2 * math.log2(max(input_tokens / _LEAST_TOKENS, 1))))


BAND_TOKENS = tuple(_LEAST_TOKENS * math.sqrt(2**band) for band in range(BANDS))
