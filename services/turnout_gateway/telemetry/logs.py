"""Structured logs: a line of JSON for each event, written by a thread so that no request waits on them."""

import atexit
import logging
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
import structlog
from structlog.typing import EventDict

MAX_WAITING_BYTES = 64 << 20
FLUSH_SEC = 0.1

_encode = msgspec.json.Encoder(enc_hook=repr).encode


class LineWriter:
    """Lines that would overfill it, or that cannot be written, are dropped and counted."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self.dropped_lines = 0
        self._write = write
        self._lines: deque[bytes] = deque()
        self._added_bytes = self._taken_bytes = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="log", daemon=True)
        self._thread.start()

    def add(self, line: bytes) -> None:
        if self._lines and self._added_bytes - self._taken_bytes + len(line) > MAX_WAITING_BYTES:
            self.dropped_lines += 1
        else:
            self._added_bytes += len(line)
            self._lines.append(line)

    debug = info = warning = error = critical = add  # what structlog calls

    def close(self) -> None:
        self._closing.set()
        self._thread.join(timeout=2)

    def _run(self) -> None:
        while not self._closing.wait(FLUSH_SEC):
            self._flush()
        self._flush()

    def _flush(self) -> None:
        if lines := [self._lines.popleft() for _ in range(len(self._lines))]:
            try:
                self._write(b"\n".join(lines) + b"\n")
            except (OSError, ValueError):
                self.dropped_lines += len(lines)
            self._taken_bytes += sum(map(len, lines))


@cache
def log_writer() -> LineWriter:
    writer = LineWriter(lambda lines: print(lines.decode(), end="", file=sys.stderr, flush=True))
    atexit.register(writer.close)
    return writer


def configure_logging(level: str) -> None:
    """Sends structlog's events to standard error, with the warnings of libraries that use `logging`."""
    structlog.configure(
        processors=[structlog.processors.TimeStamper("iso", key="time"), _render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: log_writer(),
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Libraries()])


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        # Further lines, such as asyncio's, show objects, which may hold a prompt.
        message = record.getMessage().partition("\n")[0]
        level = logging.ERROR if record.levelno >= logging.ERROR else logging.WARNING
        structlog.get_logger().log(level, message, logger=record.name, exc_info=error)


def _render(_: Any, level: str, event: EventDict) -> bytes:
    """An exception is shown by its type and its frames. Its message could quote a prompt or a key."""
    error = event.pop("exc_info", None)
    error = sys.exception() if error is True else error
    if isinstance(error, BaseException):
        frames = traceback.extract_tb(error.__traceback__)
        event["exception"] = type(error).__qualname__
        event["frames"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return _encode({"time": event.pop("time"), "level": level, "event": event.pop("event", ""), **event})
