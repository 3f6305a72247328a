"""What an audit adds to the accounts, beyond its spend."""

from turnout.domain.account_rows import QUALITY_SCALE, Shadow
from turnout.domain.events import Comparison, ResponseEvent, Situation
from turnout.domain.prices import nano_usd
from turnout.domain.tally import Counts, row


def audit_rows(situation: Situation, response: ResponseEvent) -> Counts:
    """A candidate that refused the request has a failure and a score, and no answer to make a pair of."""
    second = next((each for each in reversed(response.attempts) if each.purpose == "shadow"), None)
    served = next(
        (each for each in response.attempts if (each.purpose, each.status) == ("answer", "ok")), None
    )
    if second is None or served is None:
        return {}
    own, baseline = (served, second) if second.model == situation.baseline else (second, served)
    compared = response.shadow
    pair = _qualities(compared) if compared else Shadow()
    if own.status == "error":
        pair = pair._replace(failures=1, refused=pair.judged)
    elif compared:
        pair = pair._replace(
            pairs=1,
            latency_ms=own.latency_ms,
            baseline_latency_ms=baseline.latency_ms,
            output_tokens=own.usage.output_tokens,
            baseline_output_tokens=baseline.usage.output_tokens,
            cost_nano=nano_usd(own.cost_usd),
            baseline_nano=nano_usd(baseline.cost_usd),
        )
    return row(pair, situation.intent, own.model)


def _qualities(compared: Comparison) -> Shadow:
    own, baseline = (round(share * QUALITY_SCALE) for share in (compared.quality, compared.baseline_quality))
    if not compared.judged:
        return Shadow(estimate=own, baseline_estimate=baseline)
    squares = (own - baseline) ** 2
    return Shadow(judged=1, score=own, baseline_score=baseline, gap_squares=squares, same=int(compared.same))
