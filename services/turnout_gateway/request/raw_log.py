"""The raw log: the one place where a gateway writes prompts, answers and user ids, and only if asked to."""

import os
from pathlib import Path

import msgspec

from turnout.domain.events import SCHEMA_VERSION, ResponseEvent
from turnout.domain.facts import Caller
from turnout_gateway.dialects import Request
from turnout_gateway.telemetry.logs import LineWriter

FILE_NAME = "raw-log.jsonl"
MAX_FILE_BYTES = 1 << 30
"""At this size the file becomes `raw-log.jsonl.1`, in place of the one before."""


class RawLog:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = folder / FILE_NAME
        self._append(b"")
        self.writer = LineWriter(self._append)

    def add(self, request: Request, caller: Caller, response: ResponseEvent, answer: str) -> None:
        entry = {
            "schema_version": SCHEMA_VERSION,
            "trace_id": response.id,
            "api": request.dialect,
            "application": response.application,
            "key_name": caller.key_name,
            "user_id": caller.user_id,
            "session_id": caller.session_id,
            "intent": caller.intent,
            "model": response.model,
            "status": response.status,
            "request": request.body,
            "answer": answer,
        }
        self.writer.add(msgspec.json.encode(entry))

    def _append(self, lines: bytes) -> None:
        with open(self.path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(lines)
            is_full = file.tell() > MAX_FILE_BYTES
        if is_full:
            self.path.replace(f"{self.path}.1")
