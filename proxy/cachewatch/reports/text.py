"""The text report, and the short summary that closes `cachewatch run`."""

from collections.abc import Iterable

from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from cachewatch.records import FindingNews
from cachewatch.reports import text_tables
from cachewatch.reports.report import Report
from cachewatch.reports.terminal import heading, line, plain
from cachewatch.reports.text_findings import advice, changed_line, print_entries, print_findings, print_mended
from cachewatch.summary.figures import percent
from cachewatch.summary.totals import Summary
from cachewatch.text import plural

BRIEF_FINDINGS = 3
BRIEF_INSERTS = 5
REPORT_FINDINGS = 20


def print_brief(summary: Summary, console: Console, mended: Iterable[FindingNews] = ()) -> None:
    """`mended` are earlier findings that this traffic has shown to be fixed, or is beginning to."""
    _print_headline(console, summary, "")
    losses = summary.findings_of("loss")
    first = losses[:BRIEF_FINDINGS] or summary.findings_of("note")[:1]
    if first:
        heading(console, "Fix first" if losses else "Worth knowing")
        print_findings(console, first, full=False)
    if len(losses) > BRIEF_FINDINGS:
        line(console, f"and {plural(len(losses) - BRIEF_FINDINGS, 'smaller finding')}", "dim")
    _print_folded(console, summary.shown_findings.line)
    if accepted := summary.findings_in("accepted"):
        heading(console, "Accepted", "in the totals, but no alarm")
        print_findings(console, accepted[:BRIEF_FINDINGS], full=False)
    print_mended(console, mended)
    if fixable := [candidate for candidate in summary.main.candidates if candidate.fix]:
        heading(console, "Largest ballast candidate")
        largest = min(fixable, key=lambda candidate: candidate.cost.rank)
        print_entries(console, [(plain(largest.cost.dollars), advice(largest.title, largest.detail, largest.fix))])
    text_tables.print_inserts(console, summary.main, BRIEF_INSERTS)
    if summary.main.sections:
        text_tables.print_sections(console, summary.main)
    # Last, since it is what people search their code for.
    for finding in first:
        if change := changed_line(finding):
            heading(console, "Changed line", str(finding.source or finding.place))
            for text in change:
                console.print(Padding(text, (0, 0, 0, 2), expand=False))


def _print_folded(console: Console, folded: str) -> None:
    if folded:
        console.print()
        line(console, folded, "dim")


def print_report(report: Report, console: Console) -> None:
    summary = report.summary
    _print_headline(console, summary, report.subject)
    if not summary.audited:
        return
    if report.by_tag:
        text_tables.print_groups(console, report.by_tag)
    for findings, title, aside in (
        (summary.findings_of("loss"), "Findings", "money lost to cache misses, largest first"),
        (summary.findings_of("deliberate"), "Deliberate", "the price of making room; not counted as lost"),
        (summary.findings_of("note"), "Notes", "no loss was measured"),
        (summary.findings_in("accepted"), "Accepted", "in the totals, but no alarm"),
        (summary.findings_in("fixed"), "Fixed", "what they cost before"),
    ):
        if findings:
            heading(console, title, aside)
            print_findings(console, findings[:REPORT_FINDINGS], full=True)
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


def _print_candidates(console: Console, summary: Summary) -> None:
    if not summary.main.candidates:
        return
    heading(console, "Ballast", "candidates: the proxy cannot know what the model needed")
    entries = []
    for candidate in summary.shown_candidates.listed:
        lines = advice(candidate.title, candidate.detail, candidate.fix)
        facts = f"{candidate.kind}; {candidate.cost.tokens:,} tokens in {plural(candidate.cost.requests, 'request')}"
        if candidate.monthly_usd is not None:
            facts += f"; {candidate.monthly} a month at {plural(summary.runs_per_month, 'such run')}"
        lines.insert(1, plain(facts, "dim"))
        entries.append((plain(candidate.cost.dollars, "bold yellow"), lines))
    print_entries(console, entries)
    _print_folded(console, summary.shown_candidates.line)
    text_tables.print_carriers(console, summary.main)
