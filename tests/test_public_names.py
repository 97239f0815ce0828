"""Other people's code imports these names."""

import subprocess
import sys
from importlib import import_module

import pytest

import cachewatch

RELEASED = {
    "config": (
        "split_address Relay Limits Warnings Ballast Window WhatIf History TokenPrices Price Model Config load_config"
    ),
    "errors": "UserError NotAuditable Unparsed OverLimit locate",
    "exchange": "Exchange",
    "vocabulary": (
        "Section State Verdict Cause Kind BallastKind WindowState Result Level SECTIONS STATES VERDICTS CAUSES "
        "KINDS BALLAST_KINDS RESULTS VOLATILE_KINDS ACCIDENTAL_KINDS WINDOW_KINDS"
    ),
    "audit.auditor": "Auditor",
    "audit.record": (
        "Record TokenUsage SectionTokens Culprit ProviderDiagnosis CacheReport Amount ToolBallast ToolUse "
        "WindowEvent WindowReport PositionReport ZeroReadWarning Rates Piece Edit Trace Audit"
    ),
    "cli.main": "main",
    "cli.gate": "Gate",
    "counting.report": "Counts count_files print_counts",
    "demo.provider": "SimulatedProvider",
    "history.reader": "Selection StoredConversation read_history Reader",
    "history.writer": "HistoryWriter",
    "outputs.metrics": "Metrics",
    "recordings.reader": "BrokenRow read",
    "recordings.writer": "RecordingWriter",
    "reports.formats": "print_report",
    "reports.recordings": "audit_files print_records print_summary",
    "reports.report": "Report build_report",
    "service.service": "Service",
    "whatif.remedies": "Remedy WhatIfReport compare combine",
}
"""The Python interface of the first release, by module."""


@pytest.mark.parametrize("module", RELEASED)
def test_a_released_name_still_imports_from_its_old_path(module):
    imported = import_module(f"cachewatch.{module}")
    assert [name for name in RELEASED[module].split() if not hasattr(imported, name)] == []


@pytest.mark.parametrize("name", cachewatch.__all__)
def test_an_exported_name_is_the_very_object_of_its_old_path(name):
    [module] = [module for module, names in RELEASED.items() if name in names.split()] or [None]
    exported = getattr(cachewatch, name)
    assert exported.__name__ == name
    if module:
        assert exported is getattr(import_module(f"cachewatch.{module}"), name)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Auditer"):
        _ = cachewatch.Auditer


def test_importing_the_package_loads_nothing_else():
    script = "import sys; before = set(sys.modules); import cachewatch; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names] == ["cachewatch"]
