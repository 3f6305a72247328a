"""`turnout loadtest`, which is also `x-loadtest`."""

import sys
import time
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turnout.reports.scope import Scope
from turnout_cli.main import run
from turnout_cli.options import DEFAULT_CONFIG, AnyApplication, AsJson
from turnout_cli.output import show
from turnout_cli.stored import state_in_force

if TYPE_CHECKING:
    from turnout.config.load import Config


def loadtest(
    scenario: Annotated[
        str, typer.Option(help="A YAML file, steady, or INTENT-spike-PERCENT such as refund-spike-300.")
    ] = "steady",
    duration: Annotated[str, typer.Option(help="The time to forecast: 300s, 5m, 1h30m, 2d.")] = "300s",
    config_file: Annotated[
        Path | None,
        typer.Option(
            "--config", metavar="FILE", help="The config file. Default: config.yaml, else sample models."
        ),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(help="Requests a second before the spike. Default: as observed.")
    ] = None,
    application: AnyApplication = None,
    as_json: AsJson = False,
) -> None:
    """Forecast a scenario's cost and the concurrency that each model needs. It calls no provider."""
    from turnout.config.document import Document
    from turnout.config.scenario import Scenario, read_duration_sec, read_scenario
    from turnout.reports.load_forecast import forecast_page, load_forecast
    from turnout.state.shared import SharedState

    plan, duration_sec = read_scenario(scenario), read_duration_sec(duration)
    if rate is not None:
        plan = Document("--rate", plan.model_dump(mode="json") | {"requests_per_sec": rate}).validate(
            Scenario
        )
    has_config = config_file is not None or DEFAULT_CONFIG.exists()
    config, shared = (
        state_in_force(config_file or DEFAULT_CONFIG) if has_config else (_sample(), SharedState())
    )
    forecast = load_forecast(plan, duration_sec, Scope(config, shared, application), int(time.time() * 1000))
    if not has_config:
        forecast.assumptions.insert(
            0, "There is no config, so the sample models of `turnout init` are assumed."
        )
    show(forecast, forecast_page(forecast), as_json)


def main() -> None:
    run(["loadtest", *sys.argv[1:]], "turnout")


def _sample() -> "Config":
    from turnout.config.document import Document
    from turnout.config.load import assemble
    from turnout.config.settings import Settings

    models = Document.parse(
        "models.yaml", (resources.files("turnout_cli") / "starter/models.yaml").read_bytes()
    )
    defaults = Document("config.yaml", {})
    return assemble(defaults.validate(Settings), defaults, models, Document("rules", []), {})
