"""What is known of one `run` when it ends. The history adds the states of findings, and the replay of their fixes."""

from contextlib import suppress
from typing import NamedTuple

from cachewatch.config import Config
from cachewatch.history.database import HistoryError, history_of
from cachewatch.history.reader import Reader, read_history
from cachewatch.records import FindingNews
from cachewatch.reports import replays
from cachewatch.summary.observed import Observed
from cachewatch.summary.standings import Standings
from cachewatch.summary.totals import Summary, summarise

MAX_REPLAYED_ROUNDS = 2000
"""The user is waiting for the shell."""
MAX_MENDED = 3


class SessionSummary(NamedTuple):
    summary: Summary
    mended: list[FindingNews]
    """Earlier findings that are now fixed, or on their way."""


def summarise_session(observed: Observed, config: Config) -> SessionSummary:
    # The worker has already said what is wrong with the history, if anything is.
    with suppress(HistoryError):
        if config.history.enabled and observed.tally.audited:
            with read_history(history_of(config)) as reader:
                return _with_history(observed, config, reader)
    standings = Standings(accepted=config.accepted_reasons)
    return SessionSummary(summarise(observed.tally, 1, observed.excerpts, standings), [])


def _with_history(observed: Observed, config: Config, reader: Reader) -> SessionSummary:
    tally = observed.tally
    summary = summarise(tally, 1, observed.excerpts, reader.standings(tally, config.accepted_reasons))
    if summary.findings_of("loss") or "unused_tools" in tally.main.ballast:
        stored = filter(None, map(reader.conversation, observed.conversations))
        parts = replays.replay_each(reader, stored, tally, config.what_if, MAX_REPLAYED_ROUNDS)
        summary = replays.beside_findings(summary, parts)
    shown = {finding.id for finding in summary.findings_in("open")} | config.accepted_reasons.keys()
    lives = [life for app in observed.apps for life in reader.watched_findings(app) if life.id not in shown]
    fixed = [life.as_news() for life in lives if life.is_fixed and life.id in observed.news]
    mending = [life.as_news() for life in lives if life.is_mending and life.is_news]
    return SessionSummary(summary, (fixed + mending)[:MAX_MENDED])
