"""Audits each call of a transcript against the one before it in its thread, wherever and however that was audited.

The auditor may lack that one. It was counted from a copy of the file, or under another path, or by the relay. Or only
one of the two has its request, after an upgrade of the client or a damaged row, and a request is never compared with
usage. The auditor is then made to *recall* what it lacks. For example, where call 3 cannot be rebuilt:

    call 2    audited by its request
    call 3    call 2 is recalled by its usage, and call 3 is audited by its usage
    call 4    audited by its usage, and recalled by its request
    call 5    audited by its request
"""

from dataclasses import replace
from pathlib import Path

from cachewatch.apis.call import Call
from cachewatch.audit.auditor import Auditor
from cachewatch.audit.calls import id_of
from cachewatch.records import Audit
from cachewatch.transcripts.format import Entry
from cachewatch.transcripts.order import Turn


def name_of(call: Call) -> str:
    """As the history knows it."""
    return call.reply.id or id_of(call)


class Succession:
    def __init__(self) -> None:
        self.counted: set[str] = set()
        """The names of calls. A caller adds those that were counted before."""
        self._skipped: set[tuple[Path, str]] = set()
        """The threads whose latest call was skipped."""

    def skips(self, turn: Turn) -> bool:
        """Whether the call has been counted. If not, it is to be audited next."""
        name = name_of(turn.entry.call)
        if name in self.counted:
            self._skipped.add((turn.source.path, turn.entry.thread))
            return True
        self.counted.add(name)
        return False

    def audit(self, turn: Turn, auditor: Auditor) -> Audit:
        thread = turn.source.path, turn.entry.thread
        # A subagent's file may replay a reply of its parent, whose prompt was another.
        follows_skipped = thread in self._skipped and not turn.entry.call.identity.parent
        self._skipped.discard(thread)
        call, before = turn.call(), turn.before
        if before is None:
            return auditor.audit_call(call)

        both_have_requests = bool(call.request and before.rebuild)
        if both_have_requests:
            if follows_skipped:
                auditor.recall(before.whole_call(turn.family))
            return auditor.audit_call(call)

        if follows_skipped or before.rebuild:
            auditor.recall(_by_usage(before, turn.family))
        if call.request:
            auditor.recall(call)
            call = _by_usage(turn.entry, turn.family)
        return auditor.audit_call(call)


def _by_usage(entry: Entry, source: str) -> Call:
    identity = replace(entry.call.identity, thread=entry.thread)
    return replace(entry.call, request=b"", identity=identity, source=source)
