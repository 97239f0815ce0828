"""What the demo prints. Every figure comes from the audits."""

from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console

from cachewatch.demo.agent import BROKEN_RELEASE, FIXED_APP, FIXED_RELEASE, LONG_APP
from cachewatch.errors import UserError
from cachewatch.records import Audit, FindingNews
from cachewatch.reports.terminal import heading, line, table
from cachewatch.reports.text import print_brief
from cachewatch.reports.text_findings import print_mended
from cachewatch.summary.figures import Figure
from cachewatch.summary.observed import Observed
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import summarise
from cachewatch.text import dollars, plural


def print_results(audits: Sequence[Audit], news: Sequence[FindingNews], console: Console) -> None:
    if unfinished := next((audit for audit in audits if audit.result != "ok"), None):
        raise UserError(f"a request of the demo was not audited ({unfinished.result}): {unfinished.reason}")
    releases: defaultdict[str, Observed] = defaultdict(Observed)
    for audit in audits:
        if audit.app == FIXED_APP:
            releases[audit.tags["release"]].add(audit)
    before, after = releases[BROKEN_RELEASE], releases[FIXED_RELEASE]

    print_brief(summarise(before.tally, 1, before.excerpts), console)

    heading(console, "The next release has no clock in its system prompt")
    broken, fixed = _figures(before.tally), _figures(after.tally)
    table(console, ("", BROKEN_RELEASE, FIXED_RELEASE), [(name, broken[name], fixed[name]) for name in broken])
    saved = before.tally.main.spend.usd - after.tally.main.spend.usd
    share = saved / before.tally.main.spend.usd
    line(console, f"Taking the clock out saves {dollars(saved)} a run, {share:.0%} of the cost.", "green")
    print_mended(console, news)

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
