"""The routing report: what each model was given, how it did, and what could still be saved."""

from collections.abc import Iterator
from datetime import date, datetime

import msgspec

from turnout.domain.account_rows import QUALITY_SCALE, Answers, Calls, DeploymentSpend, Episodes
from turnout.domain.prices import NANO
from turnout.domain.tally import Counts, grouped
from turnout.policy.snapshot import Estimates
from turnout.reports.applications import ApplicationSummary, applications_section, evidence_of, summaries
from turnout.reports.cost_report import Waste, largest_waste, waste_section
from turnout.reports.page import Block, Heading, Table, counted, dollars
from turnout.reports.period import Gaps, Period, freshness, title
from turnout.reports.saving import (
    LEAST_RATINGS,
    Opportunity,
    Savings,
    has_ratings_to_compare,
    opportunities,
    saving_section,
    savings,
)

SHOWN_INTENTS = 3
SHOWN_MISFITS = 10


class DeploymentUse(msgspec.Struct, frozen=True):
    calls: int
    failures: int
    cost_usd: float


class ModelUse(msgspec.Struct, frozen=True, kw_only=True):
    model: str
    calls: int
    """With failed, audit and classifier calls."""
    failures: int
    cost_usd: float
    deployments: dict[str, DeploymentUse]
    episodes: int
    """Those that began on it."""
    answers: int
    latency_ms: float | None
    """The mean over its answers."""
    rated: int
    quality: float | None
    """The mean over its rated answers only, from 0 to 1."""
    overkill: int
    underkill: int
    intents: dict[str, int]
    """Answers by intent, the most first."""


class Misfit(msgspec.Struct, frozen=True):
    intent: str
    model: str
    rated: int
    overkill: int
    underkill: int


class RoutingReport(msgspec.Struct, frozen=True, kw_only=True):
    application: str | None
    """None if it covers them all."""
    first_day: date
    last_day: date
    as_of: datetime | None
    baseline: str | None
    """None if it covers several applications."""
    models: list[ModelUse]
    overkill: int
    underkill: int
    misfits: list[Misfit]
    saving_to_be_had_usd: float | None
    """None if there are too few ratings to tell."""
    opportunities: list[Opportunity]
    largest_waste: list[Waste]
    savings: Savings
    evidence: Estimates
    applications: list[ApplicationSummary]
    gaps: Gaps


def model_uses(accounts: Counts) -> list[ModelUse]:
    """The dearest first."""
    calls = grouped(accounts, Calls, lambda model, _: model)
    answers = grouped(accounts, Answers, lambda _, model, __: model)
    deployments = grouped(accounts, DeploymentSpend, lambda model, name: (model, name))
    episodes = grouped(accounts, Episodes, lambda model, _: model)
    intents: dict[str, dict[str, int]] = {model: {} for model in sorted({*calls, *answers})}
    served = grouped(accounts, Answers, lambda intent, model, _: (intent, model))
    for (intent, model), row in sorted(served.items(), key=lambda entry: -entry[1].answers):
        if row.answers:
            intents[model][intent] = row.answers
    uses = [
        ModelUse(
            model=model,
            calls=called.calls,
            failures=called.failures,
            cost_usd=called.cost_nano / NANO,
            deployments={
                name: DeploymentUse(spent.calls, spent.failures, spent.cost_nano / NANO)
                for (of, name), spent in deployments.items()
                if of == model
            },
            episodes=episodes.get(model, Episodes()).episodes,
            answers=row.answers,
            latency_ms=row.latency_ms / row.answers if row.answers else None,
            rated=row.rated,
            quality=row.quality / row.rated / QUALITY_SCALE if row.rated else None,
            overkill=row.overkill,
            underkill=row.underkill,
            intents=intents[model],
        )
        for model in intents
        for called, row in [(calls.get(model, Calls()), answers.get(model, Answers()))]
    ]
    return sorted(uses, key=lambda use: -use.cost_usd)


def routing_report(period: Period) -> RoutingReport:
    accounts = period.accounts
    misfits = [
        Misfit(intent, model, row.rated, row.overkill, row.underkill)
        for (intent, model), row in grouped(accounts, Answers, lambda *labels: labels[:2]).items()
        if row.overkill or row.underkill
    ]
    found = opportunities(period)
    to_be_had_usd = round(sum(opportunity.saving_usd for opportunity in found), 9)
    return RoutingReport(
        application=period.scope.application,
        first_day=period.first,
        last_day=period.last,
        as_of=period.as_of,
        baseline=period.scope.baseline,
        models=model_uses(accounts),
        overkill=sum(misfit.overkill for misfit in misfits),
        underkill=sum(misfit.underkill for misfit in misfits),
        misfits=sorted(misfits, key=lambda misfit: -misfit.overkill - misfit.underkill),
        saving_to_be_had_usd=to_be_had_usd if found or has_ratings_to_compare(period) else None,
        opportunities=found,
        largest_waste=largest_waste(period, imputed=False),
        savings=savings(accounts),
        evidence=evidence_of(period.scope),
        applications=summaries(period),
        gaps=Gaps.of(accounts),
    )


def routing_page(report: RoutingReport) -> Iterator[Block]:
    yield title("Routing report", report.application, report.first_day, report.last_day)
    yield freshness(report.as_of)
    if report.models:
        columns = ["Model", "Calls", "Failed", "Cost", "Latency", "Rated", "Quality", "Main intents"]
        yield Table(columns, [_model_row(use) for use in report.models])
    if gaps := report.gaps.described():
        yield f"Not in the table: {gaps}."
    yield Heading("Overkill and underkill")
    yield (
        f"{counted(report.overkill, 'answer')} came from a stronger model than was needed, and "
        f"{report.underkill:,} from one that was too weak."
    )
    if report.misfits:
        yield Table(
            ["Intent", "Model", "Rated", "Overkill", "Underkill"],
            [
                [row.intent, row.model, *(f"{count:,}" for count in (row.rated, row.overkill, row.underkill))]
                for row in report.misfits[:SHOWN_MISFITS]
            ],
        )
    yield Heading("Saving still to be had")
    if report.saving_to_be_had_usd is None:
        yield (
            f"Not known: it takes two models with {LEAST_RATINGS} ratings each on one intent. A judge's "
            "verdicts do not count here; the shadow report has those."
        )
    else:
        yield (
            f"About {dollars(report.saving_to_be_had_usd)}, had each intent gone to the cheapest model whose "
            f"mean rating on it keeps the floor. A model needs {LEAST_RATINGS} ratings on the intent "
            "to count."
        )
    yield from waste_section(report.largest_waste)
    yield from saving_section(report.baseline, report.savings, report.evidence)
    yield from applications_section(report.applications)


def _model_row(use: ModelUse) -> list[str]:
    main = [f"{intent} ({count:,})" for intent, count in use.intents.items()]
    more = [f"{len(main) - SHOWN_INTENTS} more"] if len(main) > SHOWN_INTENTS else []
    return [
        use.model,
        f"{use.calls:,}",
        f"{use.failures:,}",
        dollars(use.cost_usd),
        "-" if use.latency_ms is None else f"{use.latency_ms:,.0f} ms",
        f"{use.rated:,}",
        "-" if use.quality is None else f"{use.quality:.2f}",
        ", ".join(main[:SHOWN_INTENTS] + more),
    ]
