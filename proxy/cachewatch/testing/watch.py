"""`CacheWatch`: captures the model calls of a block of code, audits them, and fails on a finding."""

import os
from pathlib import Path
from types import TracebackType
from typing import Self, get_args

from cachewatch.cli.gate import ANY, Gate
from cachewatch.config import Config, load_config
from cachewatch.errors import UserError
from cachewatch.exchange import DEFAULT_APP
from cachewatch.records import Audit
from cachewatch.source.finder import SourceFinder
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.findings import Finding
from cachewatch.summary.standings import Standings
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import Summary, summarise
from cachewatch.testing.belief import Usage, audit_calls
from cachewatch.testing.interception import Interception
from cachewatch.testing.message import NO_CALLS, describe_failure
from cachewatch.vocabulary import CAUSES, KINDS

DEFAULT_GATE = Gate(fail_on=(ANY, "timestamp"))
"""A test is over before a clock in its prompt has ticked, so the note about such a clock fails it too."""


class CacheFailure(AssertionError):
    """The watched calls did not pass the gate."""


class CacheWatch:
    """`with CacheWatch():` raises CacheFailure as the block ends. `gate`, `usage` and `app` can be set until then."""

    def __init__(
        self,
        gate: Gate = DEFAULT_GATE,
        *,
        config: Config | str | os.PathLike[str] | None = None,
        source: str | os.PathLike[str] | None = ".",
        usage: Usage = "auto",
        app: str = DEFAULT_APP,
    ) -> None:
        self.gate, self.usage, self.app = gate, usage, app
        if not isinstance(config, Config):
            path = config or os.environ.get("CACHEWATCH_CONFIG")
            config = load_config(Path(path) if path else None)
        self._config = config
        # The code under test may change the working directory.
        self._source = None if source is None else Path(source).absolute()
        if self._source and not self._source.is_dir():
            raise UserError(f"source={os.fspath(self._source)!r} is not a folder")
        self._interception = Interception()
        self._check_settings()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, _error: object, _trace: TracebackType | None) -> None:
        __tracebackhide__ = True
        self.stop()
        if kind is None:
            self.check()

    def start(self) -> None:
        self._interception.start()

    def stop(self) -> None:
        self._interception.stop()

    def audits(self) -> list[Audit]:
        """Of the calls so far, in the order in which they ended."""
        self._check_settings()
        return audit_calls(self._interception.calls, self._config, self.app, self.usage)

    def findings(self) -> list[Finding]:
        return self._summary(*self._observed()).findings

    def check(self) -> None:
        __tracebackhide__ = True
        if message := self.failure():
            raise CacheFailure(message)

    def failure(self) -> str | None:
        """What a failed check would say. The project is searched only then."""
        tally, excerpts = self._observed()
        reasons = self.gate.failures(tally)
        if not reasons:
            return None
        if not tally.results:
            return NO_CALLS
        return describe_failure(reasons, self._summary(tally, excerpts), self.gate)

    def _observed(self) -> tuple[Tally, Excerpts]:
        tally, excerpts = Tally(), Excerpts(SourceFinder(self._source) if self._source else None)
        for audit in self.audits():
            tally.add(audit)
            excerpts.observe(audit)
        return tally, excerpts

    def _summary(self, tally: Tally, excerpts: Excerpts) -> Summary:
        standings = Standings(accepted=self._config.accepted_reasons)
        return summarise(tally, self._config.what_if.runs_per_month, excerpts, standings)

    def _check_settings(self) -> None:
        """A misspelt word would otherwise make a test that cannot fail."""
        if self.usage not in get_args(Usage):
            raise UserError(f"usage={self.usage!r} is none of {', '.join(get_args(Usage))}")
        for word in self.gate.fail_on:
            if word not in (ANY, *CAUSES, *KINDS):
                raise UserError(f"fail_on has {word!r}, which is no cause or kind; write a tuple such as ('any',)")
