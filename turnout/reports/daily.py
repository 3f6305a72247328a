"""The daily cost report: what it says, and the names of its files."""

from datetime import date, timedelta
from fnmatch import fnmatch

from turnout.policy.records import LEDGER_DAYS
from turnout.reports.cost_report import cost_page, cost_report
from turnout.reports.page import markdown
from turnout.reports.period import Period
from turnout.reports.scope import Scope

NAME = "daily-cost-breakdown"


def daily_files(scope: Scope, today: date) -> dict[str, str]:
    """By name: yesterday's, also under its date. After a day with no traffic, today's so far."""
    yesterday = today - timedelta(days=1)
    for day, names in ((yesterday, [f"{NAME}.md", f"{NAME}-{yesterday}.md"]), (today, [f"{NAME}.md"])):
        period = Period.of(scope, day, day)
        if period.accounts:
            return dict.fromkeys(names, markdown(cost_page(cost_report(period))))
    return {}


def has_expired(name: str, today: date) -> bool:
    return (
        fnmatch(name, f"{NAME}-????-??-??.md") and name < f"{NAME}-{today - timedelta(days=LEDGER_DAYS)}.md"
    )
