"""Hands each audit, or other event, to every output. The one place where an output's failure is contained."""

from collections.abc import Callable
from typing import Generic, TypeVar

import structlog

from cachewatch.errors import locate

T = TypeVar("T")

log = structlog.get_logger()


class Fanout(Generic[T]):
    def __init__(self) -> None:
        self._outputs: dict[str, Callable[[T], None]] = {}
        self._reported: set[tuple[str, str]] = set()

    def add(self, name: str, observe: Callable[[T], None]) -> None:
        self._outputs[name] = observe

    def publish(self, event: T) -> None:
        for name, observe in self._outputs.items():
            try:
                observe(event)
            except Exception as error:
                fault = (name, locate(error))
                if fault not in self._reported:
                    self._reported.add(fault)
                    log.error("output_failed", output=name, error=fault[1])
