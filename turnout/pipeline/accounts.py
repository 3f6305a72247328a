"""What each trace adds to the accounts. `rows` says what the values mean."""

from collections.abc import Iterator

from turnout.domain.account_rows import QUALITY_SCALE, Answers
from turnout.domain.events import Gap, Outcome, RequestEvent, ResponseEvent
from turnout.domain.prices import nano_usd
from turnout.domain.tally import Counts, add, row_key
from turnout.domain.times import DAY_MS
from turnout.learning.overkill import verdict
from turnout.pipeline.shadow_rows import shadow_rows

CHARS_A_TOKEN = 4
MAX_TOKENS = 2_000_000
"""Keeps sums of squares within 64 bits, whatever a provider reports."""


def accounts(outcome: Outcome) -> Counts:
    request, response = outcome.request, outcome.response
    if response is None:
        return {row_key("join", "no_response"): [1]}
    intent = request.situation.intent
    rows: Counts = {}
    cost_nano = answer_nano = 0
    for attempt in response.attempts:
        nano, usage = nano_usd(attempt.cost_usd), attempt.usage
        cost_nano += nano
        call = {
            row_key("spend", request.key_name, attempt.model): [
                1,
                nano,
                usage.input_tokens,
                usage.output_tokens,
            ],
            row_key("calls", attempt.model, attempt.purpose): [1, int(attempt.status == "error"), nano],
        }
        if attempt.purpose != "answer":
            call[row_key("loss", intent, attempt.purpose)] = [1, nano]
        elif attempt.status in ("error", "rejected"):
            call[row_key("loss", intent, attempt.status)] = [1, nano]
        else:
            answer_nano += nano
        if rows:
            add(rows, call)
        else:
            rows = call
    rows[row_key("join", "unrated" if outcome.reward is None else "rated")] = [1, cost_nano]
    rows[row_key("answers", intent, response.model, request.arm)] = [
        *_answers(outcome, response, cost_nano, answer_nano)
    ]
    if response.status != "error":
        for cause, nano in _losses(outcome, response, answer_nano):
            rows[row_key("loss", intent, cause)] = [1, nano]
    if request.reason == "shadow":
        rows.update(shadow_rows(intent, response))
    if not response.cached:
        rows[row_key("minute", str(outcome.time_ms % DAY_MS // 60_000))] = [1]
        if response.status == "ok":
            rows.update(_traffic(request, response))
    return rows


def unjoined(response: ResponseEvent | None, gap: Gap | None) -> Counts:
    """The rows of a trace whose request has not arrived, or was dropped."""
    if response is not None:
        return {row_key("join", "no_request"): [1, nano_usd(response.cost_usd)]}
    if gap is not None:
        return {row_key("join", "dropped"): [gap.events, nano_usd(gap.cost_usd)]}
    return {row_key("join", "feedback_only"): [1]}


def _answers(outcome: Outcome, response: ResponseEvent, cost_nano: int, answer_nano: int) -> Answers:
    waiting_ms = response.latency_ms if response.first_token_ms is None else response.first_token_ms
    if response.status == "error":
        return Answers(requests=1, cost_nano=cost_nano, waiting_ms=waiting_ms)
    reward = outcome.reward
    judged = verdict(outcome)
    return Answers(
        requests=1,
        answers=1,
        cost_nano=cost_nano,
        answer_nano=answer_nano,
        baseline_nano=nano_usd(response.baseline_cost_usd),
        input_tokens=response.usage.input_tokens,
        output_tokens=response.usage.output_tokens,
        latency_ms=response.latency_ms,
        waiting_ms=waiting_ms,
        rated=int(reward is not None),
        quality=0 if reward is None else round((reward + 1) / 2 * QUALITY_SCALE),
        overkill=int(judged == "overkill"),
        underkill=int(judged == "underkill"),
    )


def _losses(outcome: Outcome, response: ResponseEvent, answer_nano: int) -> Iterator[tuple[str, int]]:
    """A bad answer is lost whole. Any other may have lost a part of its output and a part of its input."""
    against = {signal.kind for signal in outcome.signals if signal.value < 0}
    if "regenerate_click" in against:
        yield "regenerated", answer_nano
        return
    if (outcome.reward or 0) < 0 and not against.isdisjoint(("quality_score", "downstream")):
        yield "wrong", answer_nano
        return
    output_nano = min(answer_nano, nano_usd(response.output_cost_usd))
    if response.status == "cancelled":
        yield "cancelled", output_nano
    elif "redundancy_score" in against:
        yield "redundant", output_nano
    request, usage = outcome.request, response.usage
    if request.previous_model not in (None, response.model):
        uncached_tokens = usage.input_tokens - usage.cached_tokens
        earlier_tokens = max(0, uncached_tokens - request.situation.prompt_chars // CHARS_A_TOKEN)
        missed_usd = response.uncached_cost_usd * earlier_tokens / max(1, uncached_tokens)
        yield "switched", min(answer_nano - output_nano, nano_usd(missed_usd))


def _traffic(request: RequestEvent, response: ResponseEvent) -> Counts:
    situation, usage = request.situation, response.usage
    if request.arm in ("named", "pinned"):
        steered: str = request.arm
    elif len(situation.eligible) == 1 or request.reason in ("bound", "escalated"):
        steered = "fixed"
    else:
        steered = situation.prior_source or "policy"
    size = str(situation.prompt_chars.bit_length() // 2)
    belief = situation.prior_model or "", situation.rule_id or ""
    read, written = min(usage.input_tokens, MAX_TOKENS), min(usage.output_tokens, MAX_TOKENS)
    sizes = [1, situation.prompt_chars, read, usage.cached_tokens, written]
    return {
        row_key("traffic", situation.intent, steered, *belief, size, response.model): [
            *sizes,
            read * read,
            written * written,
            read * written,
            response.latency_ms,
        ]
    }
