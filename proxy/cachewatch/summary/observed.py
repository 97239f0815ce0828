"""All that one process saw of the traffic, for the summary that it prints at its end."""

from dataclasses import dataclass, field

from cachewatch.records import Audit, FindingNews
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.tally import Tally

MAX_CONVERSATIONS = 500


@dataclass(slots=True)
class Observed:
    tally: Tally = field(default_factory=Tally)
    excerpts: Excerpts = field(default_factory=Excerpts)
    conversations: dict[str, None] = field(default_factory=dict)
    """The ids of the first ones, in order."""
    apps: set[str] = field(default_factory=set)
    """Of those conversations."""
    news: dict[str, FindingNews] = field(default_factory=dict)
    """The latest of each finding."""

    def add(self, audit: Audit) -> None:
        self.tally.add(audit)
        self.excerpts.observe(audit)
        if audit.conversation and len(self.conversations) < MAX_CONVERSATIONS:
            self.conversations[audit.conversation] = None
            self.apps.add(audit.app)

    def add_news(self, news: FindingNews) -> None:
        self.news[news.finding] = news
