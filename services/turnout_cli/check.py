"""`turnout check`."""

import asyncio
import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from turnout.config.catalog import FEATURES
from turnout.config.load import Config, load_config, require_callable
from turnout.config.model import Model
from turnout.domain.errors import TurnoutError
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
    """Validate the config, and say what would keep traffic on the baseline."""
    from turnout.semantics.reader import trained

    config = load_config(config_file, os.environ)
    require_callable(config, os.environ)
    trained(config.settings.semantics)
    notes = list(baseline_causes(config))
    if not as_json:
        typer.echo(f"{config_file} is valid. Models: {len(config.catalog)}. Rules: {len(config.rules)}.")
        typer.echo(f"The baseline is {config.baseline}. What would keep traffic on it:")
        for note in notes:
            typer.echo(f"  - {note}")
    findings = asyncio.run(_probe(config, quietly=as_json)) if probe else []
    if as_json:
        summary = {"baseline": config.baseline, "models": [*config.catalog], "rules": len(config.rules)}
        probes = {"probes": [finding._asdict() for finding in findings]} if probe else {}
        typer.echo(json.dumps({"valid": True, **summary, "notes": notes, **probes}, indent=2))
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
            each async for each in examine(upstream, model, is_baseline=model.name == config.baseline)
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


def baseline_causes(config: Config) -> Iterator[str]:
    settings, baseline = config.settings, config.models[config.baseline]
    cheaper = [
        model
        for model in config.models.values()
        if model.cost_per_1k_input < baseline.cost_per_1k_input
        or model.cost_per_1k_output < baseline.cost_per_1k_output
    ]
    if not cheaper:
        yield "No model is cheaper than the baseline, so there is nothing to save. Add one."
        return
    if settings.shadow_mode.enabled:
        yield "shadow_mode is on: the baseline answers every auto request."
    yield f"The holdout: {settings.routing.holdout_rate:.0%} of conversations always get the baseline."
    if settings.rule_engine.cold_start_mode == "baseline":
        yield "cold_start_mode is baseline: capabilities and strengths are not used."
    ruled = {rule.action.model for rule in config.rules}
    for model in cheaper:
        if not (model.capabilities or model.reasoning_strength is not None or model.name in ruled):
            yield (
                f"{model.name} has no capabilities, reasoning_strength or rule, so it is only explored until "
                "feedback or `turnout warm-start` speaks for it."
            )
        if idle := sorted(model.support_keys.difference(FEATURES)):
            yield f"{model.name} supports {', '.join(idle)}, but a request needs only {', '.join(FEATURES)}."
    for need in ("tools", "json_schema", "vision"):
        if not any(need in model.support_keys for model in cheaper):
            yield f"No cheaper model lists {need} under supports, so requests that need it get the baseline."
    for key in settings.auth.api_keys:
        if key.models is not None and not any(model.name in key.models for model in cheaper):
            yield f"The key {key.name} may use no cheaper model."
    if silent_sec := settings.evolution_agent.silent_period_sec:
        yield f"The silent period: learning changes nothing for {silent_sec:g} s after the first request."
    yield "Learning moves nothing down until the baseline has had both good and bad ratings on /feedback."
