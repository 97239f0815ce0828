import io

import pytest
from rich.console import Console

from cachewatch.config import WhatIf
from cachewatch.history.reader import Selection, read_history
from cachewatch.records import Audit
from cachewatch.reports import report, text
from cachewatch.summary import as_json
from cachewatch.text import printable
from tests.support.audits import HOSTILE, audit, compaction, culprit, loop, miss, stored, summary_of, unpriced_miss


def printed(function, value, width=500):
    console = Console(file=io.StringIO(), width=width)
    function(value, console)
    return " ".join(console.file.getvalue().split())


def report_of(folder, audits):
    with read_history(stored(folder, audits)) as reader:
        return report.build_report(reader, Selection(), reader.tally(Selection()), "all apps", WhatIf())


def test_the_brief_gives_the_totals_and_the_three_costliest_losses_with_fixes():
    misses = [miss(culprit(finding=str(n), lost_usd=n, fix=f"Do {n}.")) for n in range(1, 6)]
    brief = printed(text.print_brief, summary_of(*misses, miss(compaction(lost_usd=9.0, fix="Compact less.")), audit()))
    assert "Spend $0.35" in brief and "Read from cache 13%" in brief and "Lost to misses $15.00" in brief
    assert brief.index("Fix: Do 5.") < brief.index("Fix: Do 4.") < brief.index("Fix: Do 3.")
    assert "Do 2." not in brief and "2 smaller findings" in brief and "Compact less." not in brief


def test_the_brief_of_nothing_says_why():
    brief = printed(text.print_brief, summary_of(Audit(result="ignored", reason="status 401")))
    assert "No request was audited" in brief and "status 401" in brief and "$" not in brief


def test_an_unpriced_model_is_never_shown_as_free():
    brief = printed(text.print_brief, summary_of(unpriced_miss()))
    assert "Spend unpriced" in brief and "$" not in brief


@pytest.mark.parametrize("width", [80, 120])
def test_the_report_has_every_part(tmp_path, width):
    output = printed(text.print_report, report_of(tmp_path, loop(20)), width)
    for part in ("Findings", "Sections", "Ballast", "Tools", "Window", "Position", "What if", "The task is buried."):
        assert part in output
    assert "$2.00 a month at 1,000 such runs" in output
    assert "…" not in output
    assert "conversation state largest sections" in output


def test_names_stay_text_in_a_terminal_and_in_json(tmp_path):
    hostile = miss(culprit(path=HOSTILE, detail=HOSTILE, fix=HOSTILE), app=HOSTILE)
    built = report_of(tmp_path, [*loop(3, tools=(HOSTILE, "fetch")), hostile])
    output = printed(text.print_report, built)
    assert output.count(printable(HOSTILE)) == 6
    assert not {"\x1b", "\x9b"} & set(output + as_json.encode(built).decode())


def test_a_capped_replay_takes_the_costliest_conversations_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_REPLAYED_ROUNDS", 10)
    built = report_of(tmp_path, [each for rounds in (2, 8, 3, 6) for each in loop(rounds, conversation=f"c{rounds}")])
    assert built.what_if.report.rounds == 8 + 6
    assert "the 2 costliest of 4 conversations" in printed(text.print_report, built)
