"""What a shadow call adds to the accounts, beyond its spend."""

from turnout.domain.account_rows import QUALITY_SCALE, Shadow
from turnout.domain.events import ResponseEvent
from turnout.domain.prices import nano_usd
from turnout.domain.tally import Counts, row


def shadow_rows(intent: str, response: ResponseEvent) -> Counts:
    call = next((attempt for attempt in response.attempts if attempt.purpose == "shadow"), None)
    if call is None:
        return {}
    served = next(
        (each for each in response.attempts if (each.purpose, each.status) == ("answer", "ok")), None
    )
    compared = response.shadow
    if compared is None or served is None:
        return row(Shadow(failures=int(call.status == "error")), intent, call.model)
    pair = Shadow(
        pairs=1,
        latency_ms=call.latency_ms,
        baseline_latency_ms=served.latency_ms,
        output_tokens=call.usage.output_tokens,
        baseline_output_tokens=served.usage.output_tokens,
        cost_nano=nano_usd(call.cost_usd),
        baseline_nano=nano_usd(served.cost_usd),
    )
    own, baseline = (round(share * QUALITY_SCALE) for share in (compared.quality, compared.baseline_quality))
    if compared.judged:
        pair = pair._replace(judged=1, score=own, baseline_score=baseline, gap_squares=(own - baseline) ** 2)
    else:
        pair = pair._replace(estimate=own, baseline_estimate=baseline)
    return row(pair, intent, call.model)
