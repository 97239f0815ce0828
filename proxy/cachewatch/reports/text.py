"""The text report, and the short summary that closes `cachewatch run`."""

from collections.abc import Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from cachewatch.exchange import DEFAULT_APP
from cachewatch.reports import text_tables
from cachewatch.reports.report import Report
from cachewatch.reports.terminal import heading, line, plain
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.figures import percent, when
from cachewatch.summary.findings import Finding, beyond_title
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import Summary, summarise
from cachewatch.text import plural

BRIEF_FINDINGS = 3
BRIEF_INSERTS = 5
REPORT_FINDINGS = 20


def print_brief(tally: Tally, console: Console, excerpts: Excerpts | None = None) -> None:
    summary = summarise(tally, 1, excerpts)
    _print_headline(console, summary, "")
    losses = summary.findings_of("loss")
    first = losses[:BRIEF_FINDINGS] or summary.findings_of("note")[:1]
    if first:
        heading(console, "Fix first" if losses else "Worth knowing")
        _print_findings(console, first, full=False)
    if len(losses) > BRIEF_FINDINGS:
        line(console, f"and {plural(len(losses) - BRIEF_FINDINGS, 'smaller finding')}", "dim")
    _print_folded(console, summary.shown_findings.line)
    if fixable := [candidate for candidate in summary.main.candidates if candidate.fix]:
        heading(console, "Largest ballast candidate")
        largest = min(fixable, key=lambda candidate: candidate.cost.rank)
        _print_entries(console, [(plain(largest.cost.dollars), _advice(largest.title, largest.detail, largest.fix))])
    text_tables.print_inserts(console, summary.main, BRIEF_INSERTS)
    if summary.main.sections:
        text_tables.print_sections(console, summary.main)
    # Last, since it is what people search their code for.
    for finding in first:
        if change := _change(finding):
            heading(console, "Changed line", finding.place)
            for text in change:
                console.print(Padding(text, (0, 0, 0, 2), expand=False))


def _print_folded(console: Console, folded: str) -> None:
    if folded:
        console.print()
        line(console, folded, "dim")


def _change(finding: Finding) -> list[Text]:
    sides = (("before", finding.before, "red"), ("after ", finding.after, "green"))
    return [plain(f"{label}  {excerpt}", colour) for label, excerpt, colour in sides if excerpt is not None]


def print_report(report: Report, console: Console) -> None:
    summary = report.summary
    _print_headline(console, summary, report.subject)
    if not summary.audited:
        return
    for nature, title, aside in (
        ("loss", "Findings", "money lost to cache misses, largest first"),
        ("deliberate", "Deliberate", "the price of making room; not counted as lost"),
        ("note", "Notes", "nothing was lost"),
    ):
        if findings := summary.findings_of(nature):
            heading(console, title, aside)
            _print_findings(console, findings[:REPORT_FINDINGS], full=True)
            if len(findings) > REPORT_FINDINGS:
                line(console, f"and {len(findings) - REPORT_FINDINGS:,} more in --format json", "dim")
    _print_folded(console, summary.shown_findings.line)
    text_tables.print_sections(console, summary.main)
    text_tables.print_inserts(console, summary.main, text_tables.MAX_ROWS)
    _print_candidates(console, summary)
    text_tables.print_tools(console, summary.main.tools)
    text_tables.print_window(console, summary.main, report.costliest_conversations)
    text_tables.print_position(console, report.costliest_conversations)
    text_tables.print_what_if(console, report.what_if)


def _print_headline(console: Console, summary: Summary, subject: str) -> None:
    heading(console, "cachewatch" + (subject and f": {subject}"), summary.reach if summary.audited else "")
    if summary.main.spend.requests:
        totals = summary.main
        basis = "" if totals.basis == "billed" else f" ({totals.basis})"
        verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in totals.verdicts.items())
        volume = f"{totals.spend.tokens:,} tokens in, {totals.output_tokens:,} out"
        rows = [
            (summary.spend_label, totals.spend.dollars, f"{volume}; {summary.per_run}" if summary.per_run else volume),
            ("Read from cache", percent(totals.cache_share), verdicts),
            ("Lost to misses" + basis, totals.lost.dollars, plural(totals.lost.tokens, "token")),
        ]
        if totals.deliberate.requests:
            rows.append(("Deliberate breaks", totals.deliberate.dollars, "not counted as lost"))
        if totals.ballast.tokens:
            rows.append(("Ballast candidates", totals.ballast.dollars, plural(totals.ballast.tokens, "token")))
        grid = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
        for justify in ("left", "right", "left"):
            grid.add_column(justify=justify, overflow="fold")
        for label, value, aside in rows:
            grid.add_row(plain(label), plain(value, "bold"), plain(aside, "dim"))
        console.print(grid)
    else:
        line(console, "No request was audited.")
    for note in summary.notes:
        line(console, note, "yellow")


def _print_findings(console: Console, findings: Sequence[Finding], full: bool) -> None:
    entries = []
    for finding in findings:
        lines = _advice(finding.title, beyond_title(finding.detail, finding.title), finding.fix)
        facts = [finding.label, finding.place, finding.reach, finding.app != DEFAULT_APP and f"app {finding.app}"]
        if finding.basis != "billed":
            facts.append(finding.basis)
        if full and finding.cost.tokens:
            facts.append(plural(finding.cost.tokens, "token"))
        if full and finding.first_seen:
            facts.append(" to ".join(dict.fromkeys((when(finding.first_seen), when(finding.last_seen)))))
        facts.append(finding.row)
        lines.insert(1, plain("; ".join(fact for fact in facts if fact), "dim"))
        evidence = [plain(remark) for remark in finding.remarks]
        if full:
            evidence += _change(finding)
        ahead_of_fix = len(lines) - bool(finding.fix)
        lines[ahead_of_fix:ahead_of_fix] = evidence
        amount = "" if finding.nature == "note" else finding.cost.dollars
        entries.append((plain(amount, "bold red" if finding.nature == "loss" else "bold"), lines))
    _print_entries(console, entries)


def _print_candidates(console: Console, summary: Summary) -> None:
    if not summary.main.candidates:
        return
    heading(console, "Ballast", "candidates: the proxy cannot know what the model needed")
    entries = []
    for candidate in summary.shown_candidates.listed:
        lines = _advice(candidate.title, candidate.detail, candidate.fix)
        facts = f"{candidate.kind}; {candidate.cost.tokens:,} tokens in {plural(candidate.cost.requests, 'request')}"
        if candidate.monthly_usd is not None:
            facts += f"; {candidate.monthly} a month at {plural(summary.runs_per_month, 'such run')}"
        lines.insert(1, plain(facts, "dim"))
        entries.append((plain(candidate.cost.dollars, "bold yellow"), lines))
    _print_entries(console, entries)
    _print_folded(console, summary.shown_candidates.line)
    text_tables.print_carriers(console, summary.main)


def _advice(title: str, detail: str, fix: str) -> list[Text]:
    lines = [plain(title, "bold")]
    if detail:
        lines.append(plain(detail))
    if fix:
        lines.append(Text.assemble(plain("Fix: ", "bold cyan"), plain(fix)))
    return lines


def _print_entries(console: Console, entries: Sequence[tuple[Text, list[Text]]]) -> None:
    grid = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    grid.add_column(justify="right", no_wrap=True)
    grid.add_column(overflow="fold")
    for index, (amount, lines) in enumerate(entries):
        if index:
            grid.add_row()
        grid.add_row(amount, Text("\n").join(lines))
    console.print(grid)
