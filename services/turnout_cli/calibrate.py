"""`turnout calibrate`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turnout.domain.errors import TurnoutError
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout_cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, OneApplication

if TYPE_CHECKING:
    from turnout.config.application import Application
    from turnout.config.load import Config
    from turnout.config.model import Model
    from turnout.learning.graded import GradedRow
    from turnout_lab.calibration.asking import Asker
    from turnout_lab.calibration.plan import Pairing
    from turnout_lab.calibration.summary import Summary

LEEWAY_USD = 5
"""With no `--max-cost`, a run may spend twice its quote and this much more."""


def calibrate(
    prompts: Annotated[
        Path, typer.Argument(help="JSON Lines of {prompt, intent?, reference?}, or of chat requests.")
    ],
    out: Annotated[Path, typer.Option(metavar="DATA", help="Where the graded outcomes go.")],
    config_file: ConfigFile = DEFAULT_CONFIG,
    application_name: OneApplication = DEFAULT_APPLICATION,
    judge: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="Grades what has no short reference. Default: a judge_model, else the baseline.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Agree to the quoted cost.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only quote the cost.")] = False,
    sample: Annotated[int | None, typer.Option(min=1, help="Ask only this many of the prompts.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="The most calls at once.")] = 8,
    max_cost: Annotated[
        float | None,
        typer.Option(min=0, metavar="USD", help="Stop at this spend. Default: twice the quote, plus $5."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Ask an application's models your prompts, and grade the answers. Run it again to resume."""
    from turnout.config.load import load_config, require_callable
    from turnout.reports.page import plain_text
    from turnout_cli.output import show
    from turnout_lab.calibration.asking import Asker
    from turnout_lab.calibration.journal import journal_for
    from turnout_lab.calibration.plan import Plan
    from turnout_lab.calibration.prompts import read_cases, sampled
    from turnout_lab.calibration.summary import Quote, Summary, model_results, quote_page, summary_page

    config = load_config(config_file, os.environ)
    application = config.application(application_name)
    require_callable(config, os.environ)
    cases = sampled(read_cases(prompts), sample)
    plan = Plan(cases, config, application, _judge(config, application, judge))
    if out.is_dir() or not out.parent.is_dir() or out.resolve() == prompts.resolve():
        raise TurnoutError(f"--out {out}: name a file of its own, in a folder that exists")
    with journal_for(out) as journal:
        charges = plan.quote(journal)
        quoted_usd = sum(charge.cost_usd for charge in charges)
        limit_usd = 2 * quoted_usd + LEEWAY_USD if max_cost is None else max_cost
        quote = Quote(prompts=len(cases), charges=charges, cost_usd=quoted_usd, limit_usd=limit_usd)
        if dry_run:
            return show(quote, quote_page(quote, plan), as_json)
        typer.echo(plain_text(quote_page(quote, plan)), err=as_json)
        if charges and not yes:
            _agree()
        asker = Asker(config, os.environ, journal, limit_usd)
        _ask(asker, plan.unfinished(journal), concurrency)
        graded = list(plan.rows(journal))
        models = list(model_results(plan, graded, plan.unfinished(journal), asker))
        rows = [row for row in graded if application.baseline in row.outcomes]  # grades are read against it
        _write(out, rows)
    summary = Summary(
        out=str(out),
        rows=len(rows),
        calls=asker.calls,
        quoted_usd=quoted_usd,
        spent_usd=asker.spent_usd,
        stopped=asker.stopped,
        models=models,
    )
    show(summary, summary_page(summary), as_json)
    return _require_complete(summary)


def _judge(config: "Config", application: "Application", given: str | None) -> "Model":
    """Any chat model may judge, whether or not the application may choose it."""
    from turnout.domain.names import likely_mend

    name = (
        given or application.shadow_mode.judge_model or application.audit.judge_model or application.baseline
    )
    if name not in config.models:
        raise TurnoutError(f"--judge: no model is named {name!r}; {likely_mend(name, config.models)}")
    return config.models[name]


def _agree() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise TurnoutError("nothing was spent: with no terminal to ask at, agree to the cost with --yes")
    if not typer.confirm("Go ahead?", err=True):
        raise TurnoutError("nothing was spent")


def _ask(asker: "Asker", pairings: Sequence["Pairing"], concurrency: int) -> None:
    import asyncio

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    with Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=console, disable=not pairings
    ) as progress:
        bar = progress.add_task("Asking", total=len(pairings))
        asyncio.run(asker.run(pairings, concurrency, lambda: progress.advance(bar), console.print))


def _write(out: Path, rows: Sequence["GradedRow"]) -> None:
    import gzip

    import msgspec
    from boltons.fileutils import atomic_save

    if rows:
        lines = msgspec.json.Encoder().encode_lines(rows)
        with atomic_save(str(out), file_perms=0o600, overwrite_part=True) as file:
            assert file is not None
            file.write(gzip.compress(lines) if out.suffix == ".gz" else lines)


def _require_complete(summary: "Summary") -> None:
    if any(model.unfinished for model in summary.models):
        cause = summary.stopped or "some calls failed"
        raise TurnoutError(f"the calibration is not complete: {cause}. Run it again to ask only for the rest")
    if not summary.rows:
        raise TurnoutError("none of the judge's verdicts on the baseline could be read; try another --judge")
