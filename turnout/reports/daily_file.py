"""The daily cost report in `reports_dir`. Processes that share the folder write the same text."""

import uuid
from datetime import date, timedelta
from pathlib import Path

from turnout.config.load import Config
from turnout.policy.records import LEDGER_DAYS
from turnout.reports.cost_report import cost_page, cost_report
from turnout.reports.page import markdown
from turnout.reports.period import Period
from turnout.state.shared import SharedState

NAME = "daily-cost-breakdown"


def save_daily_report(shared: SharedState, config: Config, today: date) -> list[Path]:
    """Writes yesterday's, also under its date; after a day with no traffic, today's so far, if it has any."""
    folder, yesterday = config.settings.reports_dir, today - timedelta(days=1)
    oldest = f"{NAME}-{today - timedelta(days=LEDGER_DAYS)}.md"
    for path in folder.glob(f"{NAME}-????-??-??.md"):
        if path.name < oldest:
            path.unlink(missing_ok=True)
    latest, dated = folder / f"{NAME}.md", folder / f"{NAME}-{yesterday}.md"
    for day, paths in ((yesterday, [latest, dated]), (today, [latest])):
        period = Period.of(shared, day, day)
        if period.accounts:
            text = markdown(cost_page(cost_report(period, config, shared.learned.estimates)))
            folder.mkdir(parents=True, exist_ok=True)
            for path in paths:
                _replace(path, text.encode())
            return paths
    return []


def _replace(path: Path, content: bytes) -> None:
    """A reader never sees half a file."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
