"""Brings the history up to date with transcripts.

A file that has not changed is not opened. One that has is parsed again, and only its calls that the history lacks are
audited: the stored sketch of a conversation stands for all that came before.

Retention may since have removed a file's older calls from the history. They are then audited again, apart from the
sketches, which are already past them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cachewatch.audit.auditor import Auditor
from cachewatch.audit.calls import id_of_key
from cachewatch.config import Config
from cachewatch.databases import Database
from cachewatch.history import once, scanned, store
from cachewatch.history.database import Place
from cachewatch.history.scanned import Scanned
from cachewatch.records import Audit
from cachewatch.sketches.home import home_beside, key_of
from cachewatch.sketches.key import DigestKey
from cachewatch.sketches.store import SketchStore
from cachewatch.text import name
from cachewatch.transcripts.discovery import is_private
from cachewatch.transcripts.format import EarlierScan, Entry
from cachewatch.transcripts.formats import FORMATS, Source, recognise
from cachewatch.transcripts.order import Gaps, Turn, in_order, read_whole
from cachewatch.transcripts.succession import Succession, name_of

BATCH = 500
SETTLED_S = 600.0
"""A reply that has not grown for this long never will."""

_BY_CLIENT = {each.client: each for each in FORMATS}


class _Stamp(NamedTuple):
    """What shows that a file has changed, without opening it."""

    size: int
    modified_ns: int

    @property
    def modified_s(self) -> float:
        return self.modified_ns / 1e9


class Scan:
    def __init__(self, config: Config, db: Database, place: Place, now: float) -> None:
        """`db` is open on the history at `place`."""
        self.gaps = Gaps()
        self.files = self.other_files = 0
        self._config, self._db, self._place, self._now = config, db, place, now
        self._before: dict[Path, Scanned] = {}
        self._after: dict[Path, Scanned] = {}
        self._stamps: dict[Path, _Stamp] = {}
        self._succession = Succession()
        self._resources = ExitStack()

    def changed(self, files: Sequence[Path], since: float | None) -> list[Source]:
        """The transcripts among the files that have something to add."""
        sources = []
        for path in files:
            try:
                if source := self._if_changed(path, since):
                    sources.append(source)
            except OSError as error:
                self.gaps.problems.append(f"Cannot read {path}: {error.strerror or error}.")
        return sources

    def _if_changed(self, path: Path, since: float | None) -> Source | None:
        stamp = self._stamps[path] = _stamp(path)
        known = scanned.find(self._db, path)
        if known and known.client in _BY_CLIENT:
            self._before[path] = known
            if (known.size, known.modified_ns) == stamp and not self._was_pruned(known):
                self.files += 1
                self.gaps.add(_BY_CLIENT[known.client], known.skipped)
                return None
        source = None if is_private(path) else recognise(path)
        if source is None:
            self.other_files += 1
            return None
        self.files += 1
        if since is not None and stamp.modified_s < since:
            return None
        return source

    def _was_pruned(self, known: Scanned) -> bool:
        return known.first_call is not None and not once.is_counted(self._db, known.first_call)

    def add(
        self, sources: Sequence[Source], on_read: Callable[[Source], None], on_audit: Callable[[Audit], None]
    ) -> None:
        def read(source: Source) -> list[Entry]:
            on_read(source)
            return self._read(source)

        if not sources:
            return
        with self._resources:
            audits = self._audits(in_order(sources, read))
            while batch := list(islice(audits, BATCH)):
                store.append(self._db, self._place, batch)
                # Should the scan be cut short, the next one carries on from these sketches.
                self._auditor.save()
                for audit in batch:
                    on_audit(audit)
        store.settle(self._db, self._place)
        scanned.note(self._db, self._after)

    def _read(self, source: Source) -> list[Entry]:
        known = self._before.get(source.path)
        is_intact = known is not None and not self._was_pruned(known)
        read_until = known.last_time - SETTLED_S if known and is_intact else 0
        transcript = read_whole(source, self.gaps, EarlierScan(read_until, self._has_counted))
        if transcript is None:
            return []
        entries = [entry for entry in transcript.entries if self._has_ended(entry)]
        self._succession.counted |= once.counted_among(self._db, [name_of(entry.call) for entry in entries])
        size, modified_ns = self._stamps[source.path]
        first = min(entries, key=lambda entry: entry.call.time or math.inf, default=None)
        first_call = name_of(first.call) if first else None
        self._after[source.path] = Scanned(
            client=source.format.client,
            # With a reply still to come, the file counts as changed next time.
            size=size if len(entries) == len(transcript.entries) else -1,
            modified_ns=modified_ns,
            first_call=known.first_call if known and is_intact and known.first_call else first_call,
            last_time=max([read_until, *(entry.call.time or 0 for entry in entries)]),
            skipped=dict(transcript.skipped),
        )
        if known and is_intact:
            del self._before[source.path]
        return entries

    def _has_counted(self, key: str) -> bool:
        return once.is_counted(self._db, id_of_key(key))

    def _has_ended(self, entry: Entry) -> bool:
        last_written = (entry.call.time or 0) + (entry.call.duration_s or 0)
        return entry.is_whole or abs(self._now - last_written) > SETTLED_S

    def _audits(self, turns: Iterator[Turn]) -> Iterator[Audit]:
        for turn in turns:
            if self._succession.skips(turn):
                continue
            call = turn.entry.call
            pruned = self._before.get(turn.source.path)
            auditor = self._auditor_apart if pruned and (call.time or 0) <= pruned.last_time else self._auditor
            audit = self._succession.audit(turn, auditor)
            time = self._stamps[turn.source.path].modified_s if audit.time is None else audit.time
            yield replace(audit, source=name(turn.source.path.name), seq=turn.entry.line, time=time)

    @cached_property
    def _key(self) -> DigestKey:
        return key_of(self._config, home_beside(self._place))

    @cached_property
    def _auditor(self) -> Auditor:
        sketches = SketchStore(self._config, self._key, home_beside(self._place), self.gaps.problems.append)
        return Auditor(self._config, self._resources.enter_context(closing(sketches)))

    @cached_property
    def _auditor_apart(self) -> Auditor:
        return Auditor(self._config, SketchStore(self._config, self._key))


def _stamp(path: Path) -> _Stamp:
    """SQLite writes to a log beside a database first."""
    log = path.with_name(f"{path.name}-wal")
    states = [each.stat() for each in ([path, log] if path.suffix == ".db" and log.exists() else [path])]
    return _Stamp(sum(state.st_size for state in states), max(state.st_mtime_ns for state in states))
