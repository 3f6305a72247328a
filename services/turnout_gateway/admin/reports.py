"""The reports over HTTP. They read the shared totals, so every replica serves the same."""

import asyncio
from datetime import date
from typing import Annotated, Literal

from fastapi import Depends, Query, Response

from turnout.config.load import Config
from turnout.reports.cost_report import CostReport, cost_page, cost_report
from turnout.reports.ledger import Ledger, ledger, ledger_csv
from turnout.reports.page import markdown
from turnout.reports.period import Period, chosen_days
from turnout.reports.routing_report import RoutingReport, routing_report
from turnout.reports.shadow_report import ShadowReport, shadow_report
from turnout.state.shared import SharedState
from turnout_gateway.web.credentials import ADMIN
from turnout_gateway.web.parts import TheClock, TheConfig, TheShared
from turnout_gateway.web.typed import typed_router

router = typed_router(ADMIN)

_TEXT_ONLY = {"x-content-type-options": "nosniff"}


class Markdown(Response):
    media_type = "text/markdown"


class Csv(Response):
    media_type = "text/csv"


async def _days(
    shared: TheShared,
    clock: TheClock,
    first: Annotated[date | None, Query(alias="from", description="The first day, in UTC.")] = None,
    last: Annotated[date | None, Query(alias="to", description="The last day. Default: today.")] = None,
) -> tuple[date, date]:
    return chosen_days(shared, first, last or clock.today(), all_kept=False)


Days = Annotated[tuple[date, date], Depends(_days)]


@router.get("/reports/daily-cost-breakdown.md")
async def get_cost_breakdown(shared: TheShared, config: TheConfig, days: Days) -> Markdown:
    """The cost report as Markdown, by default for today so far."""
    text = await asyncio.to_thread(lambda: markdown(cost_page(_costs(shared, config, days))))
    return Markdown(text, headers=_TEXT_ONLY)


@router.get("/api/v1/reports/cost")
async def get_cost_report(shared: TheShared, config: TheConfig, days: Days) -> CostReport:
    return await asyncio.to_thread(_costs, shared, config, days)


@router.get("/api/v1/reports/routing")
async def get_routing_report(shared: TheShared, config: TheConfig, days: Days) -> RoutingReport:
    period = await asyncio.to_thread(Period.of, shared, *days)
    evidence = shared.learned.estimates
    return await asyncio.to_thread(routing_report, period, config, evidence)


@router.get("/api/v1/reports/shadow")
async def get_shadow_report(shared: TheShared, config: TheConfig, days: Days) -> ShadowReport:
    period = await asyncio.to_thread(Period.of, shared, *days)
    return await asyncio.to_thread(shadow_report, period, config)


@router.get("/api/v1/reports/ledger")
async def get_ledger(
    shared: TheShared,
    config: TheConfig,
    days: Days,
    form: Annotated[Literal["json", "csv"], Query(alias="format")] = "json",
) -> Ledger | Csv:
    book = await asyncio.to_thread(ledger, shared, config, *days)
    if form == "json":
        return book
    return Csv(await asyncio.to_thread(ledger_csv, book), headers=_TEXT_ONLY)


def _costs(shared: SharedState, config: Config, days: tuple[date, date]) -> CostReport:
    return cost_report(Period.of(shared, *days), config, shared.learned.estimates)
