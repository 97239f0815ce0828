"""Hands each audit to every output. The one place where an output's failure is contained."""

from collections.abc import Callable

import structlog

from cachewatch.errors import locate
from cachewatch.records import Audit

log = structlog.get_logger()


class Fanout:
    def __init__(self) -> None:
        self._outputs: dict[str, Callable[[Audit], None]] = {}
        self._reported: set[tuple[str, str]] = set()

    def add(self, name: str, observe: Callable[[Audit], None]) -> None:
        self._outputs[name] = observe

    def publish(self, audit: Audit) -> None:
        for name, observe in self._outputs.items():
            try:
                observe(audit)
            except Exception as error:
                fault = (name, locate(error))
                if fault not in self._reported:
                    self._reported.add(fault)
                    log.error("output_failed", output=name, error=fault[1])
