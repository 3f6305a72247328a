"""How requests are told apart for learning: by their group, and by their length."""

import math
from base64 import urlsafe_b64encode
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple, Self

from turnout.domain.events import Situation
from turnout.domain.names import label_key

GROUP_TAG_CHARS, MODEL_TAG_CHARS = 5, 4
BANDS = 33
_LEAST_TOKENS = 8


class Group(NamedTuple):
    """Requests that share an intent, or an operator's rule, and a starting belief."""

    label: str
    prior_model: str = ""
    prior_source: str = ""
    rule_edition: str = ""

    @classmethod
    def of(cls, situation: Situation) -> Self:
        by_rule = situation.prior_source == "rule"
        label = (situation.rule_id or "") if by_rule else label_key(situation.intent)
        return cls(label, situation.prior_model or "", situation.prior_source or "", situation.rule_edition)

    @property
    def by_rule(self) -> bool:
        return self.prior_source == "rule"

    def __str__(self) -> str:
        return f"{'rule' if self.by_rule else 'intent'} {self.label}"


def band_of(input_tokens: int) -> int:
    """Length in half doublings: 0 for up to 8 tokens, 2 for 16, and the last for half a million."""
    return min(BANDS - 1, round(2 * math.log2(max(input_tokens / _LEAST_TOKENS, 1))))


BAND_TOKENS = tuple(_LEAST_TOKENS * math.sqrt(2**band) for band in range(BANDS))


@lru_cache(maxsize=8192)
def group_tag(group: Group) -> str:
    """Tallies have a row for each group and model, so they name both by short hashes."""
    return _tag("\n".join(group))[:GROUP_TAG_CHARS]


@lru_cache(maxsize=1024)
def model_tag(name: str) -> str:
    return _tag(name)[:MODEL_TAG_CHARS]


def _tag(text: str) -> str:
    return urlsafe_b64encode(blake2b(text.encode(errors="replace"), digest_size=6).digest()).decode()
