"""The tables of the text report."""

from collections.abc import Sequence
from typing import get_args

from rich.console import Console

from cachewatch.history.conversations import Conversation, Replay
from cachewatch.history.groups import MAX_GROUPS, Groups
from cachewatch.reports.terminal import heading, line, table
from cachewatch.summary.figures import effect, number, percent, times
from cachewatch.summary.tools import Tools
from cachewatch.summary.totals import Totals
from cachewatch.text import dollars, plural
from cachewatch.vocabulary import WindowState

MAX_ROWS = 10
WINDOW_SECTIONS = 2


def print_sections(console: Console, totals: Totals) -> None:
    heading(console, "Sections", "input tokens by cache state; the split between sections is a tiktoken estimate")
    rows = [
        (section, number(it.read), number(it.written), number(it.uncached), it.cost.dollars)
        for section, it in totals.sections.items()
    ]
    table(console, ("section", "read", "written", "uncached", "cost"), rows)


def print_groups(console: Console, by_tag: Groups) -> None:
    heading(console, f"By {by_tag.key}")
    rows = [
        (
            it.value,
            number(it.runs),
            number(it.totals.spend.requests),
            percent(it.totals.cache_share),
            it.totals.lost.dollars,
            dollars(it.spend_per_run_usd),
            it.totals.spend.dollars + ("" if it.totals.basis == "billed" else f" ({it.totals.basis})"),
        )
        for it in by_tag.groups
    ]
    if rows:
        table(console, (by_tag.key, "runs", "requests", "from cache", "lost", "per run", "spend"), rows)
    if by_tag.other_requests:
        older = ", or with an older value" if len(rows) == MAX_GROUPS else ""
        line(console, f"Not in the table: {plural(by_tag.other_requests, 'request')} without this tag{older}.", "dim")


def print_inserts(console: Console, totals: Totals, limit: int) -> None:
    if not totals.inserts:
        return
    heading(console, "Instructions, skills and servers", "a server is its instructions and its tools' definitions")
    rows = [
        (it.name, it.what, number(it.tokens_per_request), percent(it.share_of_spend), it.cost.dollars)
        for it in totals.inserts
    ]
    table(console, ("name", "kind", "tokens a request", "of spend", "cost"), rows, names=2, limit=limit)


def print_carriers(console: Console, totals: Totals) -> None:
    for title, carriers in (("MCP server", totals.ballast_by_server), ("tool", totals.ballast_by_tool)):
        if carriers:
            console.print()
            rows = [
                (
                    it.server or "" if it.tool is None else it.name,
                    it.kind,
                    number(it.cost.tokens),
                    number(it.rounds_carried),
                    it.cost.dollars,
                )
                for it in carriers
            ]
            table(console, (title, "kind", "tokens", "rounds carried", "cost"), rows, names=2, limit=MAX_ROWS)


def print_tools(console: Console, tools: Tools) -> None:
    if not tools.by_tool:
        return
    heading(console, "Tools", "sizes in tokens; the factor is the largest output over the definition")
    if tools.comparison:
        line(console, tools.comparison.sentence)
    for title, figures in (("MCP server", tools.by_server), ("tool", tools.by_tool)):
        if figures:
            console.print()
            rows = [
                (
                    it.name,
                    *map(number, (it.definition_tokens, it.calls, it.output_median, it.output_p95, it.output_largest)),
                    times(it.factor),
                    it.cost.dollars,
                )
                for it in figures
            ]
            columns = (title, "definition", "calls", "median", "p95", "largest", "factor", "cost")
            table(console, columns, rows, limit=MAX_ROWS)


def print_window(console: Console, totals: Totals, conversations: Sequence[Conversation]) -> None:
    rows = [
        (
            it.name,
            window.state or "–",
            ", ".join(f"{section} {tokens:,}" for section, tokens in window.sections[:WINDOW_SECTIONS]),
            number(window.used_tokens),
            "–" if window.percent is None else f"{window.percent:.0f}%",
            number(window.free_tokens),
            percent(window.from_cache),
            number(window.rounds_left),
        )
        for it in conversations
        if (window := it.window)
    ]
    if not rows:
        return
    heading(console, "Window", "the latest round of the costliest conversations")
    columns = ("conversation", "state", "largest sections", "used", "of window", "free", "from cache", "rounds left")
    table(console, columns, rows, names=3, limit=MAX_ROWS)
    if totals.window_states.keys() - {"ok"}:
        counts = (f"{totals.window_states.get(state, 0):,} {state}" for state in get_args(WindowState))
        line(console, f"All rounds: {', '.join(counts)}.")
    for event in totals.window_events:
        line(console, event.sentence)


def print_position(console: Console, conversations: Sequence[Conversation]) -> None:
    notes = [f"{it.name}: {note}" for it in conversations if it.position for note in it.position.notes]
    if notes:
        heading(console, "Position", "a heuristic: models attend most to the start and the end of a prompt")
        for note in notes[:MAX_ROWS]:
            line(console, note)


def print_what_if(console: Console, replay: Replay) -> None:
    report = replay.report
    if report is None:
        heading(console, "What if", "nothing to replay: that takes usage and a known price")
        return
    heading(console, "What if", f"{plural(report.rounds, 'round')} replayed through the cache rules; input cost only")
    rows = [("No change", "", dollars(report.baseline_usd), "", "", number(report.baseline_peak_tokens))]
    rows += [
        (
            it.title,
            effect(it.saved_usd),
            dollars(it.cost_usd),
            dollars(it.saved_usd),
            dollars(it.monthly_usd),
            number(it.peak_tokens),
        )
        for it in report.remedies
        if effect(it.saved_usd) != "none"
    ]
    table(console, ("remedy", "effect", "cost", "saved", "a month", "peak tokens"), rows, names=2)
    if idle := [it.name for it in report.remedies if effect(it.saved_usd) == "none"]:
        line(console, f"No effect: {', '.join(idle)}.", "dim")
    window = f" The window holds {report.window_tokens:,} tokens." if report.window_tokens else ""
    line(console, f"The input of these rounds cost {dollars(report.billed_usd)}.{window}", "dim")
    if replay.note:
        line(console, replay.note, "yellow")
    for assumption in report.assumptions:
        line(console, assumption, "dim")
