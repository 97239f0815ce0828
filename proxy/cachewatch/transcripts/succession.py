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
from cachewatch.records import Audit
from cachewatch.transcripts.order import Turn


class Succession:
    def __init__(self) -> None:
        self._skipped: set[tuple[Path, int]] = set()
        """The file and the line of each thread's latest call, if that was skipped."""

    def skip(self, turn: Turn) -> None:
        """For a call that has been counted."""
        self._leave_before(turn)
        self._skipped.add((turn.source.path, turn.entry.line))

    def _leave_before(self, turn: Turn) -> bool:
        """Returns whether the call before was skipped."""
        place = turn.source.path, turn.before.line if turn.before else -1
        was_skipped = place in self._skipped
        self._skipped.discard(place)
        return was_skipped

    def audit(self, turn: Turn, auditor: Auditor) -> Audit:
        call, before = turn.call(), turn.before
        if before is None:
            return auditor.audit_call(call)
        follows_skipped = self._leave_before(turn)
        if call.request and before.rebuild:
            if follows_skipped:
                auditor.recall(turn.call_before())
            return auditor.audit_call(call)
        if follows_skipped or before.rebuild:
            auditor.recall(_by_usage(replace(before.call, source=turn.family)))
        if call.request:
            auditor.recall(call)
            call = _by_usage(call)
        return auditor.audit_call(call)


def _by_usage(call: Call) -> Call:
    identity = replace(call.identity, thread=call.identity.thread or call.identity.session)
    return replace(call, request=b"", identity=identity)
