"""`turnout report`."""

from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Annotated

import typer

from turnout.domain.errors import TurnoutError
from turnout.reports.scope import Scope
from turnout_cli.options import DEFAULT_CONFIG, AnyApplication, AsJson, ConfigFile
from turnout_cli.output import show
from turnout_cli.stored import state_in_force


class Kind(StrEnum):
    cost = "cost"
    shadow = "shadow"
    routing = "routing"
    ledger = "ledger"


def _day_option(name: str, help_text: str) -> object:
    return typer.Option(name, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help_text)


def report(
    kind: Annotated[
        Kind, typer.Argument(help="Which report. shadow is that of audits, live or in shadow mode.")
    ],
    config_file: ConfigFile = DEFAULT_CONFIG,
    start: Annotated[
        datetime | None, _day_option("--from", "The first day (UTC). Default: the last; for the ledger, all.")
    ] = None,
    end: Annotated[datetime | None, _day_option("--to", "The last day (UTC). Default: today.")] = None,
    application: AnyApplication = None,
    as_json: AsJson = False,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print the report as Markdown.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the ledger as CSV.")] = False,
    save: Annotated[
        bool, typer.Option("--save", help="Write the daily cost report to reports_dir, as a gateway does.")
    ] = False,
) -> None:
    """Show where the money went. It needs no running gateway."""
    from turnout.reports import audit_report, cost_report, ledger, routing_report
    from turnout.reports.period import Period, chosen_days
    from turnout_gateway.admin.daily_file import save_daily_report

    if as_json + as_markdown + as_csv > 1:
        raise TurnoutError("give only one of --json, --markdown and --csv")
    if as_csv and kind is not Kind.ledger:
        raise TurnoutError("only the ledger has a CSV form; use --json or --markdown")
    if save and (kind is not Kind.cost or any((start, end, application, as_json))):
        raise TurnoutError(
            "--save goes with the cost report, and with no --from, --to, --application or --json"
        )
    config, shared = state_in_force(config_file)
    scope, today = Scope(config, shared, application), datetime.now(UTC).date()
    if save:
        written = [f"Wrote {path}" for path in save_daily_report(scope, today)]
        typer.echo(
            "\n".join(written) or "No request was recorded yesterday or today, so nothing was written."
        )
        return
    first, last = chosen_days(scope, _date(start), _date(end) or today, all_kept=kind is Kind.ledger)
    if kind is Kind.ledger:
        book = ledger.ledger(scope, first, last)
        if as_csv:
            typer.echo(ledger.ledger_csv(book), nl=False)
        else:
            show(book, ledger.ledger_page(book), as_json, as_markdown)
    elif kind is Kind.cost:
        costs = cost_report.cost_report(Period.of(scope, first, last))
        show(costs, cost_report.cost_page(costs), as_json, as_markdown)
    elif kind is Kind.shadow:
        audits = audit_report.audit_report(Period.of(scope, first, last))
        show(audits, audit_report.audit_page(audits), as_json, as_markdown)
    else:
        routes = routing_report.routing_report(Period.of(scope, first, last))
        show(routes, routing_report.routing_page(routes), as_json, as_markdown)


def _date(moment: datetime | None) -> date | None:
    return moment.date() if moment else None
