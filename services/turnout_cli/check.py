"""`turnout check`."""

import asyncio
import json
import os
from typing import TYPE_CHECKING, Annotated

import typer

from turnout.config.load import Config, load_config, require_callable
from turnout.config.model import Model
from turnout.domain.errors import TurnoutError
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout_cli.check_notes import application_notes, notes_text
from turnout_cli.options import DEFAULT_CONFIG, AsJson, ConfigFile

if TYPE_CHECKING:
    from turnout_gateway.providers.probes import Finding


def check(
    config_file: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    probe: Annotated[
        bool, typer.Option("--probe", help="Also try each model and what it supports, with six small calls.")
    ] = False,
) -> None:
    """Validate the config, and say what would keep each application's traffic on its baseline."""
    from turnout.semantics.reader import trained

    config = load_config(config_file, os.environ)
    require_callable(config, os.environ)
    trained(config.settings.semantics)
    applications = {name: application_notes(config, each) for name, each in config.applications.items()}
    if not as_json:
        typer.echo(f"{config_file} is valid. Models: {len(config.catalog)}. Rules: {len(config.rules)}.")
        typer.echo("\n".join(notes_text(list(applications.values()))))
    findings = asyncio.run(_probe(config, quietly=as_json)) if probe else []
    if as_json:
        default = applications[DEFAULT_APPLICATION]
        summary = {
            "baseline": default.baseline,
            "models": [*config.catalog],
            "rules": len(config.rules),
            "notes": default.notes,
            "applications": [each._asdict() for each in applications.values()],
        }
        probes = {"probes": [finding._asdict() for finding in findings]} if probe else {}
        typer.echo(json.dumps({"valid": True, **summary, **probes}, indent=2))
    elif probe:
        typer.echo(f"The probes cost ${sum(finding.cost_usd for finding in findings):.6f}.")
    if failed := [
        f"{finding.model} ({finding.check})" for finding in findings if finding.verdict == "failed"
    ]:
        raise TurnoutError(f"these probes failed: {', '.join(failed)}")


async def _probe(config: Config, *, quietly: bool) -> list["Finding"]:
    from turnout_gateway.providers.probes import examine
    from turnout_gateway.providers.upstream import Upstream

    async def of(model: Model) -> list["Finding"]:
        findings = [
            each async for each in examine(upstream, model, is_baseline=model.name in config.baselines)
        ]
        if not quietly:
            lines = [f"  {each.check:<12} {each.verdict:<7} {each.detail}" for each in findings]
            typer.echo("\n".join([f"{model.name}:", *lines]))
        return findings

    upstream = Upstream(config.settings.timeouts, os.environ)
    try:
        return [each for found in await asyncio.gather(*map(of, config.catalog.values())) for each in found]
    finally:
        await upstream.close()
