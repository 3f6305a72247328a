"""`turnout dead-letters`."""

import json
import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

import msgspec
import typer

from turnout.domain.times import HOUR_MS
from turnout_cli.options import DEFAULT_CONFIG, AsJson, ConfigFile


def dead_letters(
    config_file: ConfigFile = DEFAULT_CONFIG,
    reason: Annotated[str | None, typer.Option(help="Only these, such as forged_trace_id.")] = None,
    hours: Annotated[float | None, typer.Option(min=0, help="Only those of the last so many hours.")] = None,
    show: Annotated[int, typer.Option(min=0, help="How many of the newest to list.")] = 20,
    resend: Annotated[
        bool, typer.Option("--resend", help="Send again those that would now be taken.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the records that the workers rejected, with their reasons, or send them again."""
    from turnout_cli.stored import load_kafka_config
    from turnout_streams.kafka import dead_letters as kafka
    from turnout_streams.kafka.offline import with_cluster
    from turnout_streams.transports import keyring_for

    config = load_kafka_config(config_file)
    since_ms = 0 if hours is None else time.time() * 1000 - hours * HOUR_MS
    letters = [
        letter
        for letter in with_cluster(config.settings.kafka, kafka.read_letters)
        if letter.time_ms >= since_ms and reason in (None, letter.reason)
    ]
    if resend:
        job = partial(
            kafka.resend, letters=letters, keyring=keyring_for(config), settings=config.settings.feedback
        )
        results = with_cluster(config.settings.kafka, job)
        resent = results.pop("resent", 0)
        summary = f"Sent {resent} of {len(letters)} again." + _counted(" Not sent:", results)
        typer.echo(json.dumps({"resent": resent, "not_sent": results}, indent=2) if as_json else summary)
        return
    reasons, newest = Counter(letter.reason for letter in letters), letters[max(0, len(letters) - show) :]
    if as_json:
        listing = {"total": len(letters), "reasons": reasons, "letters": msgspec.to_builtins(newest)}
        typer.echo(json.dumps(listing, indent=2))
        return
    for letter in newest:
        when = datetime.fromtimestamp(letter.time_ms / 1000, UTC)
        line = f"{when:%Y-%m-%d %H:%M:%SZ}  {letter.id}  {letter.reason}: {letter.message}"
        typer.echo("".join(filter(str.isprintable, line)))
    typer.echo(f"Dead letters: {len(letters)}." + _counted(" By reason:", reasons))


def _counted(title: str, counts: Counter[str]) -> str:
    return (
        f"{title} {', '.join(f'{name} {count}' for name, count in counts.most_common())}." if counts else ""
    )
