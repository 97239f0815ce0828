"""How log events become lines, and what other libraries may say in them."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import structlog
from structlog.typing import EventDict, Processor

from cachewatch.errors import UserError
from cachewatch.outputs.log_console import ConsoleLines
from cachewatch.outputs.log_writer import LogWriter
from cachewatch.text import printable

STDERR = 2
FLUSH_TIMEOUT_S = 2
"""The longest that a blocked reader can delay shutdown."""
_LIBRARIES = ("aiohttp", "asyncio")


@contextmanager
def logging_to(path: Path | None, log_format: str) -> Iterator[LogWriter]:
    """Sends structlog's events to a file, or to standard error, while the block runs."""
    fd = _open(path) if path else STDERR
    colours = os.isatty(fd) and not os.environ.get("NO_COLOR")
    render: Processor = _json_line if log_format == "json" else ConsoleLines(colours)

    def describe_gap(lines: int) -> str:
        return str(render(None, "warning", {"event": "log_lines_dropped", "lines": lines}))

    writer = LogWriter(fd, describe_gap)
    before = dict(structlog.get_config())
    structlog.configure(
        processors=[_as_text, render],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: writer,
    )
    try:
        with _libraries_muffled():
            yield writer
    finally:
        structlog.configure(**before)
        writer.close(FLUSH_TIMEOUT_S)
        if path:
            os.close(fd)


def _open(path: Path) -> int:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError as error:
        raise UserError(f"cannot write the log to {path}: {error.strerror}; choose a file with --log-file") from None


def _as_text(_logger: object, _level: str, event: EventDict) -> EventDict:
    return {key: _printable(value) for key, value in event.items()}


def _printable(value: Any) -> Any:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, dict):
        return {key: _printable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_printable(item) for item in value]
    return value


def _json_line(_logger: object, level: str, event: EventDict) -> str:
    stamp = datetime.fromtimestamp(time.time(), UTC)
    return msgspec.json.encode({"timestamp": stamp, "level": level, **event}, enc_hook=str).decode()


class _Muffler(logging.Handler):
    """aiohttp and asyncio quote URLs, headers and bodies in their messages. Only the kind of trouble gets through."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[0].__name__ if record.exc_info and record.exc_info[0] else None
        structlog.get_logger().warning(
            "library_warning", logger=record.name, error=error, at=f"{record.filename}:{record.lineno}"
        )


@contextmanager
def _libraries_muffled() -> Iterator[None]:
    muffler = _Muffler(logging.WARNING)
    loggers = {logger: logger.propagate for logger in map(logging.getLogger, _LIBRARIES)}
    for logger in loggers:
        logger.addHandler(muffler)
        logger.propagate = False
    try:
        yield
    finally:
        for logger, propagated in loggers.items():
            logger.removeHandler(muffler)
            logger.propagate = propagated
