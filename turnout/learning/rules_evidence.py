"""What one trace says about the rule or the semantic match behind it, as rows that add up."""

import math

from turnout.domain.events import Outcome
from turnout.domain.names import label_key
from turnout.domain.tally import Counts, row_key
from turnout.rules.induced import LEARNED

PREFIX = "rules-"
TOTAL = "rules-total"
"""The sum of an hour's other rows, by which a changed hour is known."""
RULE = "rules-rule"
"""By rule id and model: firings, ratings and points. `BASELINE` stands for the baseline on such requests."""
LENGTH = "rules-length"
"""By rule id, model and length bucket: ratings and points."""
MATCH = "rules-match"
"""By intent, model and role, where semantic matching gave the starting belief: ratings and points."""

BASELINE = ""
MATCHED, PASSED_OVER = "matched", "passed-over"
SUCCESS = 2
"""A good rating's points. A neutral one has half, and a bad one none."""
_BUCKETS_PER_DOUBLING = 4


def rule_evidence(outcome: Outcome) -> Counts:
    request, response, quality = outcome.request, outcome.response, outcome.quality
    situation, model = request.situation, request.model
    rating = [0, 0]
    if quality is not None and response is not None and response.model == model:
        rating = [1, SUCCESS if quality > 0.5 else SUCCESS // 2 if quality == 0.5 else 0]
    rated, on_baseline = bool(rating[0]), model == situation.baseline

    counts: Counts = {}
    if situation.rule_id is not None:
        if model == situation.prior_model or request.reason == "pinned-rule":
            if request.arm in ("policy", "pinned"):
                counts[row_key(RULE, situation.rule_id, model)] = [1, *rating]
            if rated and request.arm == "policy":
                bucket = str(length_bucket(situation.prompt_chars))
                counts[row_key(LENGTH, situation.rule_id, model, bucket)] = rating
        if rated and on_baseline:
            counts[row_key(RULE, situation.rule_id, BASELINE)] = [0, *rating]
    if request.randomised:
        intent = label_key(situation.intent)
        if situation.prior_source != "rule" and (rated or not on_baseline):
            key = row_key(RULE, LEARNED + intent, BASELINE if on_baseline else model)
            counts[key] = [int(not on_baseline), *rating]
        if rated and situation.prior_source == "semantic":
            role = MATCHED if model == situation.prior_model else PASSED_OVER
            counts[row_key(MATCH, intent, model, role)] = rating
    if counts:
        counts[TOTAL] = [1, *rating]
    return counts


def length_bucket(chars: int) -> int:
    return int(_BUCKETS_PER_DOUBLING * math.log2(chars + 1))


def bucket_start(bucket: int) -> int:
    """The least length that is in this bucket or a later one."""
    return math.ceil(math.pow(2, bucket / _BUCKETS_PER_DOUBLING)) - 1
