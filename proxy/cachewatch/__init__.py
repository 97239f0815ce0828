"""cachewatch: a reverse proxy that audits LLM requests.

The public Python names are exported here. Each is imported on first use, so that `cachewatch --help` stays instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cachewatch.audit.auditor import Auditor
    from cachewatch.cli.gate import Gate
    from cachewatch.config import Config, load_config
    from cachewatch.errors import UserError
    from cachewatch.exchange import Exchange
    from cachewatch.history.database import history_of
    from cachewatch.history.reader import Selection, read_history
    from cachewatch.recordings.writer import RecordingWriter
    from cachewatch.records import Audit, CacheReport, Culprit
    from cachewatch.reports.recordings import audit_files
    from cachewatch.service.service import Service
    from cachewatch.summary.tally import Tally
    from cachewatch.testing.watch import CacheFailure, CacheWatch

__version__ = "0.1.0"

__all__ = [
    "Audit",
    "Auditor",
    "CacheFailure",
    "CacheReport",
    "CacheWatch",
    "Config",
    "Culprit",
    "Exchange",
    "Gate",
    "RecordingWriter",
    "Selection",
    "Service",
    "Tally",
    "UserError",
    "audit_files",
    "history_of",
    "load_config",
    "read_history",
]

_HOMES = {
    "Audit": "records",
    "Auditor": "audit.auditor",
    "CacheFailure": "testing.watch",
    "CacheReport": "records",
    "CacheWatch": "testing.watch",
    "Config": "config",
    "Culprit": "records",
    "Exchange": "exchange",
    "Gate": "cli.gate",
    "RecordingWriter": "recordings.writer",
    "Selection": "history.reader",
    "Service": "service.service",
    "Tally": "summary.tally",
    "UserError": "errors",
    "audit_files": "reports.recordings",
    "load_config": "config",
    "history_of": "history.database",
    "read_history": "history.reader",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
