"""Findings and candidates as entries in a terminal: an amount, and lines beside it."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cachewatch.exchange import DEFAULT_APP
from cachewatch.records import FindingNews
from cachewatch.reports.terminal import heading, plain
from cachewatch.summary.figures import when
from cachewatch.summary.findings import Finding, beyond_title
from cachewatch.text import plural


def print_findings(console: Console, findings: Sequence[Finding], full: bool) -> None:
    entries = []
    for finding in findings:
        is_open = finding.state == "open"
        amount = "" if finding.nature == "note" else finding.cost.dollars
        style = "bold red" if is_open and finding.nature == "loss" else "bold"
        entries.append((plain(amount, style), describe(finding, full, with_advice=is_open)))
    print_entries(console, entries)


def describe(finding: Finding, full: bool, with_advice: bool) -> list[Text]:
    lines = [plain(finding.title, "bold"), plain("; ".join(_facts(finding, full)), "dim")]
    if finding.state_detail:
        lead = "Accepted: " if finding.state == "accepted" else ""
        lines.append(plain(lead + finding.state_detail, "green" if finding.state == "fixed" else "yellow"))
    if not with_advice:
        return lines
    if finding.source:
        lines.append(Text.assemble(plain("Source: ", "bold cyan"), plain(str(finding.source))))
    if detail := beyond_title(finding.detail, finding.title):
        lines.append(plain(detail))
    lines += map(plain, finding.remarks)
    if full:
        lines += changed_line(finding)
    if finding.fix:
        lines.append(_fix(finding.fix))
    if finding.accept_line:
        lines.append(plain("Or accept it, under `accepted:` in the configuration:", "dim"))
        lines.append(plain(finding.accept_line, "dim"))
    return lines


def _facts(finding: Finding, full: bool) -> list[str]:
    facts = [finding.label, finding.place, finding.reach, finding.in_rounds]
    if finding.app != DEFAULT_APP:
        facts.append(f"app {finding.app}")
    if finding.basis != "billed":
        facts.append(finding.basis)
    if full and finding.cost.tokens:
        facts.append(plural(finding.cost.tokens, "token"))
    if full and finding.first_seen:
        facts.append(" to ".join(dict.fromkeys((when(finding.first_seen), when(finding.last_seen)))))
    facts.append(finding.row)
    if finding.cause:
        facts.append(f"id {finding.id}")
    return [fact for fact in facts if fact]


def changed_line(finding: Finding) -> list[Text]:
    sides = (("before", finding.before, "red"), ("after ", finding.after, "green"))
    return [plain(f"{label}  {excerpt}", colour) for label, excerpt, colour in sides if excerpt is not None]


def print_mended(console: Console, mended: Iterable[FindingNews]) -> None:
    entries = []
    for news in mended:
        label = plain("fixed", "bold green") if news.state == "fixed" else plain("not yet", "bold")
        entries.append((label, [plain(news.title, "bold"), plain(news.detail)]))
    if entries:
        heading(console, "Earlier findings")
        print_entries(console, entries)


def advice(title: str, detail: str, fix: str) -> list[Text]:
    lines = [plain(title, "bold")]
    if detail:
        lines.append(plain(detail))
    if fix:
        lines.append(_fix(fix))
    return lines


def _fix(text: str) -> Text:
    return Text.assemble(plain("Fix: ", "bold cyan"), plain(text))


def print_entries(console: Console, entries: Sequence[tuple[Text, list[Text]]]) -> None:
    grid = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    grid.add_column(justify="right", no_wrap=True)
    grid.add_column(overflow="fold")
    for index, (amount, lines) in enumerate(entries):
        if index:
            grid.add_row()
        grid.add_row(amount, Text("\n").join(lines))
    console.print(grid)
