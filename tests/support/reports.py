"""From exchanges to the report that `cachewatch audit` would print for them."""

import tempfile
from pathlib import Path

from cachewatch.audit.auditor import Auditor
from cachewatch.config import WhatIf
from cachewatch.history.reader import Selection, read_history
from cachewatch.reports.report import build_report
from tests.support.audits import stored


def audited(exchanges):
    auditor = Auditor()
    audits = [auditor.audit(exchange) for exchange in exchanges]
    assert [audit.reason for audit in audits if audit.result != "ok"] == []
    return audits


def report_from(path, app=None):
    selection = Selection(app=app)
    with read_history(path) as reader:
        return build_report(reader, selection, reader.tally(selection), "", WhatIf())


def report_of(audits):
    with tempfile.TemporaryDirectory() as folder:
        return report_from(stored(Path(folder), audits))


def savings(report):
    return {remedy.name: remedy.saved_usd for remedy in report.what_if.report.remedies}
