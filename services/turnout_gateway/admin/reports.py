"""The reports over HTTP. They read the shared totals, so every replica serves the same."""

import asyncio
from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response

from turnout.domain.times import DAY_MS, date_of
from turnout.reports.cost_report import CostReport, cost_page, cost_report
from turnout.reports.ledger import ledger, ledger_csv
from turnout.reports.page import markdown
from turnout.reports.period import Period, chosen_days
from turnout.reports.routing_report import routing_report
from turnout.reports.shadow_report import shadow_report
from turnout_gateway.gateway import Gateway
from turnout_gateway.web.dependencies import ADMIN, TheGateway, json_response

router = APIRouter(dependencies=[ADMIN])

_TEXT_ONLY = {"x-content-type-options": "nosniff"}


async def _days(
    gateway: TheGateway,
    first: Annotated[date | None, Query(alias="from", description="The first day, in UTC.")] = None,
    last: Annotated[date | None, Query(alias="to", description="The last day. Default: today.")] = None,
) -> tuple[date, date]:
    return chosen_days(gateway.shared, first, last or date_of(gateway.now_ms() // DAY_MS), all_kept=False)


Days = Annotated[tuple[date, date], Depends(_days)]


@router.get("/reports/daily-cost-breakdown.md")
async def get_cost_breakdown(gateway: TheGateway, days: Days) -> Response:
    """The cost report as Markdown, by default for today so far."""
    text = await asyncio.to_thread(lambda: markdown(cost_page(_costs(gateway, days))))
    return Response(text, media_type="text/markdown", headers=_TEXT_ONLY)


@router.get("/api/v1/reports/cost")
async def get_cost_report(gateway: TheGateway, days: Days) -> Response:
    return json_response(await asyncio.to_thread(_costs, gateway, days))


@router.get("/api/v1/reports/routing")
async def get_routing_report(gateway: TheGateway, days: Days) -> Response:
    period = await asyncio.to_thread(Period.of, gateway.shared, *days)
    evidence = gateway.shared.learned.estimates
    return json_response(await asyncio.to_thread(routing_report, period, gateway.config, evidence))


@router.get("/api/v1/reports/shadow")
async def get_shadow_report(gateway: TheGateway, days: Days) -> Response:
    period = await asyncio.to_thread(Period.of, gateway.shared, *days)
    return json_response(await asyncio.to_thread(shadow_report, period, gateway.config))


@router.get("/api/v1/reports/ledger")
async def get_ledger(
    gateway: TheGateway, days: Days, form: Annotated[Literal["json", "csv"], Query(alias="format")] = "json"
) -> Response:
    book = await asyncio.to_thread(ledger, gateway.shared, gateway.config, *days)
    if form == "json":
        return json_response(book)
    return Response(await asyncio.to_thread(ledger_csv, book), media_type="text/csv", headers=_TEXT_ONLY)


def _costs(gateway: Gateway, days: tuple[date, date]) -> CostReport:
    return cost_report(Period.of(gateway.shared, *days), gateway.config, gateway.shared.learned.estimates)
