"""What the demo prints. Every figure comes from the audits."""

from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console

from cachewatch.demo.agent import BROKEN_APP, FIXED_APP, LONG_APP
from cachewatch.errors import UserError
from cachewatch.records import Audit
from cachewatch.reports.terminal import heading, line, table
from cachewatch.reports.text import print_brief
from cachewatch.summary.figures import Figure
from cachewatch.summary.tally import Tally
from cachewatch.text import dollars, plural


def print_results(audits: Sequence[Audit], console: Console) -> None:
    if unfinished := next((audit for audit in audits if audit.result != "ok"), None):
        raise UserError(f"a request of the demo was not audited ({unfinished.result}): {unfinished.reason}")
    tallies: defaultdict[str, Tally] = defaultdict(Tally)
    for audit in audits:
        tallies[audit.app].add(audit)

    print_brief(tallies[BROKEN_APP], console)

    heading(console, "The same run without the clock in its system prompt")
    broken, fixed = _figures(tallies[BROKEN_APP]), _figures(tallies[FIXED_APP])
    table(console, ("", BROKEN_APP, FIXED_APP), [(name, broken[name], fixed[name]) for name in broken])
    broken_usd, fixed_usd = (sum(a.cost_usd or 0 for a in audits if a.app == app) for app in (BROKEN_APP, FIXED_APP))
    saved = broken_usd - fixed_usd
    line(console, f"Taking the clock out saves {dollars(saved)} a run, {saved / broken_usd:.0%} of the cost.", "green")

    heading(console, "A long run", LONG_APP)
    line(console, _story_of_the_window([audit for audit in audits if audit.app == LONG_APP]))


def _figures(tally: Tally) -> dict[str, str]:
    ledger = tally.main
    return {
        "Requests": f"{ledger.spend.count}",
        "Input tokens": f"{ledger.spend.tokens:,}",
        "Read from cache": f"{ledger.cache_share or 0:.0%}",
        "Misses": f"{ledger.verdicts.get('miss', 0)}",
        "Lost to misses": dollars(Figure.of(ledger.lost).usd),
        "Cost": dollars(Figure.of(ledger.spend).usd),
    }


def _story_of_the_window(audits: Sequence[Audit]) -> str:
    windows = [audit.window for audit in audits if audit.window]
    peak = max(windows, key=lambda window: window.used_tokens)
    stale_usd = sum(audit.ballast["stale_results"].usd or 0 for audit in audits if "stale_results" in audit.ballast)
    events = "".join(
        f" Its history was then {window.event.kind}, which freed {plural(window.event.tokens_freed, 'token')}."
        for window in windows
        if window.event
    )
    return (
        f"It filled {peak.percent or 0:.0f}% of the context window, paid {dollars(stale_usd)} to carry old logs,"
        f" and polled for {plural(sum(audit.polling for audit in audits), 'round')}.{events}"
    )
