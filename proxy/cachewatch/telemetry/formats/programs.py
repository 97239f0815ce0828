"""What the events of agent programs have in common. They count calls under names of their own, and name the thread."""

from dataclasses import replace

from cachewatch.apis.identity import Identity
from cachewatch.telemetry.account import Origin, span_of_time
from cachewatch.telemetry.labels import origin_of
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.usage import whole_number


def count_in(record: TelemetryRecord, key: str) -> int:
    return whole_number(record.first(key)) or 0


def seconds_in(record: TelemetryRecord, key_of_ms: str) -> float | None:
    milliseconds = whole_number(record.first(key_of_ms))
    return None if milliseconds is None else span_of_time(milliseconds / 1000)


def origin_of_event(event: TelemetryRecord) -> Origin:
    """It is logged when the call has ended, within whichever span is open. That span may hold many other calls."""
    duration_s = seconds_in(event, "duration_ms")
    start = event.end - duration_s if event.end and duration_s is not None else None
    return replace(origin_of(event), span_id="", parent_id="", start=start)


def on_the_side(main: Identity, record: TelemetryRecord, asks_for_summary: bool = False) -> Identity:
    """A title, a route or a summary is no round of its thread, and would be taken for a miss or a compaction of it."""
    return replace(main, thread=f"side {record.end}", parent=main.thread, asks_for_summary=asks_for_summary)
