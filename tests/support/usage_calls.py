"""Calls with usage alone, for tests of how those are judged."""

from cachewatch.apis.call import Call
from cachewatch.apis.identity import Identity
from cachewatch.apis.reply import Reply, Usage
from cachewatch.audit.auditor import Auditor

START = 1_790_000_000
SONNET, HAIKU = "claude-sonnet-4-5", "claude-haiku-4-5"
MAIN = Identity("s", "s")


def call(at_s, size, read, model=SONNET, identity=MAIN, long=0, diagnosis=None, **more):
    usage = Usage(size, read, size - read, 50, cache_write_long=long, reports_cache=True)
    reply = Reply(usage, model, f"msg_{at_s}", diagnosis=diagnosis)
    where = {"via": "telemetry", "api": "anthropic", "host": "api.anthropic.com"}
    return Call(**where, model=model, reply=reply, identity=identity, time=START + at_s, **more)


def audited(*calls):
    auditor = Auditor()
    audits = [auditor.audit_call(each) for each in calls]
    assert [audit.reason for audit in audits] == [None] * len(calls)
    return audits
