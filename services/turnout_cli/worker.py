"""`turnout worker`."""

import asyncio
import gc
import os
import signal
import threading
import time
from typing import Annotated, NoReturn

import typer

from turnout.config.load import Config
from turnout.domain.errors import TurnoutError
from turnout.pipeline.transport import Clock
from turnout_cli.options import DEFAULT_CONFIG, ConfigFile


def worker(
    config_file: ConfigFile = DEFAULT_CONFIG,
    host: Annotated[str, typer.Option(help="The address of the probes and the metrics.")] = "127.0.0.1",
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Their port. Default: the first free one after prometheus_port."),
    ] = None,
) -> None:
    """Run the Faust agents that join feedback with requests and learn from it."""
    from turnout_cli.stored import load_kafka_config

    run_worker(load_kafka_config(config_file), host, port)


def run_worker(config: Config, host: str, port: int | None, clock: Clock = time.time) -> NoReturn:
    import structlog
    import uvloop

    from turnout_cli.critic import critic_schedule
    from turnout_gateway.telemetry.logs import configure_logging, log_writer
    from turnout_streams.kafka.probes import Listen, serving_probes
    from turnout_streams.kafka.worker import Worker, state_folder
    from turnout_streams.transports import keyring_for

    configure_logging(config.settings.observability.log_level)
    log, metrics_port = structlog.get_logger(), config.settings.observability.prometheus_port
    threading.excepthook = lambda failure: log.warning("thread_failed", exc_info=failure.exc_value)

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        with state_folder(config.settings.data_dir) as (slot, folder):
            running = Worker(config, os.environ, keyring_for(config), folder, clock)
            usual_port = metrics_port and min(65535, metrics_port + 1 + slot)
            listen = Listen(host, usual_port if port is None else port, or_any_port=port is None)
            async with serving_probes(listen, running.health) as bound:
                log.info("worker_started", probes=f"http://{host}:{bound}", state=str(folder))
                gc.freeze()
                schedule = asyncio.create_task(
                    critic_schedule(
                        lambda: running.config,
                        lambda: running.shared.control if running.is_learner else None,
                    )
                )
                try:
                    await running.run(stop)
                finally:
                    schedule.cancel()
                    await asyncio.wait([schedule])
        log.info("stopped")

    problem = None
    try:
        uvloop.new_event_loop().run_until_complete(main())
    except (TurnoutError, OSError) as error:
        problem = f"Error: {error}"
    except Exception as error:
        log.error("worker_failed", exc_info=error)
        problem = "Error: the worker failed; see the log"
    log_writer().close()
    if problem:
        typer.echo(problem, err=True)
    os._exit(1 if problem else 0)  # in an outage Faust's consumer thread never ends, and Python would wait
