#!/usr/bin/env python3
"""Writes schemas/: the JSON Schemas of the topics that other programs write or read."""

import json
from pathlib import Path

import msgspec

from turnout.domain.events import Gap, Outcome, RequestEvent, ResponseEvent
from turnout.feedback.schema import SCHEMA_DIALECT, feedback_schema
from turnout_streams.kafka.intake import DeadLetter

FOLDER = Path(__file__).parents[1] / "schemas"
PUBLISHED = {
    "requests": RequestEvent,
    "responses": ResponseEvent | Gap,
    "outcomes": Outcome,
    "dead-letters": DeadLetter,
}


def schema_files() -> dict[str, str]:
    schemas = {"feedback": feedback_schema()} | {
        t: msgspec.json.schema(kind) for t, kind in PUBLISHED.items()
    }
    return {
        f"{topic}.schema.json": json.dumps(
            {"$schema": SCHEMA_DIALECT, "title": f"A record of Turnout's {topic} topic", **schema}, indent=2
        )
        + "\n"
        for topic, schema in schemas.items()
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in schema_files().items():
        (FOLDER / name).write_text(text)
