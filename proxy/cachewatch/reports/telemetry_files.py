"""Audits the telemetry in files. All files share one intake, since a call's spans and events may lie in several."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

from cachewatch.apis.call import Call
from cachewatch.audit.auditor import Auditor
from cachewatch.config import Config
from cachewatch.errors import NotAuditable
from cachewatch.files import label_of, open_input
from cachewatch.recordings.reader import BODIES_PER_ROW, Claimed
from cachewatch.records import Audit
from cachewatch.telemetry import stored
from cachewatch.telemetry.intake import Intake, Payload
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.settings import Fate, settings_of
from cachewatch.text import plural, printable

_LEFT_OUT: dict[Fate, str] = {
    "failed": "of calls that failed without usage",
    "empty": "with neither usage nor prompt",
    "late": "of calls that had been audited to make room (ingest.memory_bytes)",
}
_NO_TIME_PASSES = 0.0
"""A file has no times of arrival, so calls are held until its end or until room is needed."""


class TelemetryFiles:
    def __init__(self, config: Config, auditor: Auditor) -> None:
        self._intake, self._auditor = Intake(settings_of(config, {})), auditor
        self._limit_bytes = config.limits.body_bytes * BODIES_PER_ROW
        self._fates: Counter[Fate] = Counter()
        self._seq = count()

    @property
    def has_calls(self) -> bool:
        return self._fates["taken"] > 0

    def add(self, row: Claimed) -> Iterator[Audit]:
        try:
            entries = stored.entries_in(row.value, self._limit_bytes)
        except NotAuditable as error:
            yield self._broken(row.file, row.line, str(error))
        else:
            yield from self._take(entries, row.file, row.line)

    def add_protobuf(self, path: str) -> Iterator[Audit]:
        """Its requests are numbered as lines are."""
        label, number = label_of(path), 0
        with open_input(path) as file:
            try:
                for number, records in enumerate(stored.protobuf_batches(file, self._limit_bytes), 1):
                    yield from self._take(records, label, number)
            except NotAuditable as error:
                yield self._broken(label, number + 1, str(error))

    def _take(self, entries: Iterable[TelemetryRecord | Payload], file: str, line: int) -> Iterator[Audit]:
        receipt = self._intake.add(entries, _NO_TIME_PASSES)
        self._fates += receipt.fates
        for _ in range(receipt.fates["unreadable"]):
            yield self._broken(file, line, receipt.problem)
        if self._intake.is_full:
            yield from self._audited(self._intake.due(_NO_TIME_PASSES))

    def finish(self) -> Iterator[Audit]:
        yield from self._audited(self._intake.flush())
        for fate, words in _LEFT_OUT.items():
            if self._fates[fate]:
                print(f"Left out {plural(self._fates[fate], 'telemetry record')} {words}.", file=sys.stderr)
        if dropped := self._intake.dropped_prompts:
            advice = "Give the file of spans first, or raise ingest.memory_bytes."
            print(f"Left out the log records of {plural(dropped, 'span')} to make room. {advice}", file=sys.stderr)
        if self._fates["other"] and not self.has_calls:
            print("No record of the telemetry tells of a call to a model in a known format.", file=sys.stderr)

    def _audited(self, calls: Iterable[Call]) -> Iterator[Audit]:
        return (self._auditor.audit_call(replace(call, seq=next(self._seq))) for call in calls)

    def _broken(self, file: str, line: int, problem: str) -> Audit:
        print(printable(f"{file}:{line}: {problem}"), file=sys.stderr)
        return Audit(source=file, seq=next(self._seq), result="unparsed", reason=problem)
