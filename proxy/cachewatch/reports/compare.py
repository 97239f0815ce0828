"""`compare`: where each side comes from, and the text of the two side by side."""

import os
from typing import NamedTuple

from rich.console import Console

from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.history.database import Place, history_of
from cachewatch.history.reader import Selection, read_history
from cachewatch.reports.emptiness import why_empty
from cachewatch.reports.recordings import audit_files
from cachewatch.reports.terminal import heading, line, plain, table
from cachewatch.reports.text_findings import describe, print_entries
from cachewatch.summary.before_after import BeforeAfter, ComparedFinding, PerRun
from cachewatch.summary.figures import number, percent
from cachewatch.summary.observed import Observed
from cachewatch.summary.standings import Standings
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import Summary, summarise
from cachewatch.tags import parse_tag
from cachewatch.text import dollars, plural, printable
from cachewatch.vocabulary import SECTIONS

LISTED_FINDINGS = 20
_STYLES = {"new": "bold red", "worse": "bold red", "same": "bold", "better": "bold green", "gone": "bold green"}


class Traffic(NamedTuple):
    subject: str
    tally: Tally
    summary: Summary


def is_tag(argument: str) -> bool:
    return "=" in argument and not os.path.lexists(argument)


def load(argument: str, selection: Selection, config: Config) -> Traffic:
    """`argument` is a file, or a tag that narrows the selection."""
    observed = Observed()
    if is_tag(argument):
        observed.tally = _of_tag(selection._replace(tags=(*selection.tags, parse_tag(argument))), history_of(config))
    else:
        for audit in audit_files([argument], config, show_progress=True):
            observed.add(audit)
    if not observed.tally.audited:
        raise UserError(f"no request of {printable(argument)} was audited, so there is nothing to compare")
    standings = Standings(accepted=config.accepted_reasons)
    summary = summarise(observed.tally, config.what_if.runs_per_month, observed.excerpts, standings)
    return Traffic(printable(argument), observed.tally, summary)


def _of_tag(selection: Selection, place: Place) -> Tally:
    with read_history(place) as reader:
        tally = reader.tally(selection)
        if not tally.results and (reason := why_empty(reader, selection, place)):
            raise UserError(reason)
    return tally


def print_before_after(compared: BeforeAfter, console: Console) -> None:
    before, after = compared.before, compared.after
    heading(console, f"cachewatch: {before.subject} → {after.subject}")
    rows = [
        ("Runs", number(before.runs), number(after.runs), ""),
        ("Requests", number(before.requests), number(after.requests), ""),
        _in_dollars("Cost per run", before.spend_per_run, after.spend_per_run),
        ("Read from cache", percent(before.cache_share), percent(after.cache_share), ""),
        _in_dollars("Lost per run", before.lost_per_run, after.lost_per_run),
        _in_dollars("Ballast per run", before.ballast_per_run, after.ballast_per_run),
    ]
    table(console, ("", "before", "after", "change"), rows)
    if before.basis != after.basis:
        line(console, f"Before is {before.basis} and after is {after.basis}, so they may not be alike.", "yellow")
    for name, side in (("Before", before), ("After", after)):
        for note in side.notes:
            line(console, f"{name}: {note}", "yellow")
    _print_sections(compared, console)
    _print_findings(compared.findings, console)


def _in_dollars(label: str, before: PerRun, after: PerRun) -> tuple[str, str, str, str]:
    change = "" if before.usd is None or after.usd is None else _difference(before.usd, after.usd)
    return label, dollars(before.usd), dollars(after.usd), change


def _difference(before: float, after: float) -> str:
    if dollars(before) == dollars(after):
        return ""
    signed = f"{'+' if after > before else '-'}{dollars(abs(after - before))}"
    return f"{signed} ({after / before - 1:+.0%})" if before else signed


def _print_sections(compared: BeforeAfter, console: Console) -> None:
    heading(console, "Sections", "per run")
    rows = []
    for section in SECTIONS:
        was, now = (side.sections_per_run.get(section, PerRun()) for side in (compared.before, compared.after))
        if was.tokens or now.tokens:
            rows.append((section, number(was.tokens), number(now.tokens), *_in_dollars(section, was, now)[1:]))
    table(console, ("section", "tokens before", "tokens after", "cost before", "cost after", "change"), rows)


def _print_findings(findings: list[ComparedFinding], console: Console) -> None:
    heading(console, "Findings", "" if findings else "none on either side")
    entries = []
    for it in findings[:LISTED_FINDINGS]:
        is_regression = it.change in ("new", "worse") and it.finding.state != "accepted"
        lines = describe(it.finding, full=True, with_advice=is_regression)
        if it.finding.nature == "loss":
            lines.insert(1, plain(f"Lost per run: {_amount(it.before_per_run)} → {_amount(it.after_per_run)}"))
        entries.append((plain(it.change, _STYLES[it.change]), lines))
    print_entries(console, entries)
    if len(findings) > LISTED_FINDINGS:
        line(console, f"and {len(findings) - LISTED_FINDINGS:,} more in --format json", "dim")


def _amount(lost: PerRun) -> str:
    return plural(lost.tokens, "token") if lost.usd is None else dollars(lost.usd)
