"""Posts warnings to a Slack-compatible webhook, for people without Prometheus."""

import asyncio
import html
import time
from collections import deque
from collections.abc import Callable

import aiohttp
import structlog

from cachewatch import text
from cachewatch.config import Config
from cachewatch.records import Audit, FindingNews, ZeroReadWarning

HOUR_S = 3600
POST_TIMEOUT_S = 5
"""Also the longest that a silent receiver can delay shutdown."""

log = structlog.get_logger()


class Webhook:
    """Does nothing unless `warnings.webhook_url` is set. Call it from the event loop's thread."""

    def __init__(self, config: Config, clock: Callable[[], float] = time.monotonic) -> None:
        self._url = config.warnings.webhook_url
        self._clock = clock
        self._post_times: deque[float] = deque(maxlen=config.warnings.webhook_per_hour)
        self._held_back = 0
        self._posts: set[asyncio.Task[None]] = set()

    def observe(self, audit: Audit) -> None:
        if audit.warning:
            self._send(_of_zero_reads(audit, audit.warning))

    def observe_finding(self, news: FindingNews) -> None:
        if news.state == "open":
            heading = f"cachewatch: a fixed finding is back (app {news.app}, finding {news.finding})"
            self._send([heading, news.title + (f" at {news.detail}" if news.detail else ""), f"Fix: {news.fix}"])

    def _send(self, lines: list[str]) -> None:
        if self._url is None:
            return
        now = self._clock()
        if len(self._post_times) == self._post_times.maxlen and now - self._post_times[0] < HOUR_S:
            self._held_back += 1
            return
        self._post_times.append(now)
        message = _message(lines, self._held_back)
        self._held_back = 0
        post = asyncio.create_task(_post(self._url.get_secret_value(), message))
        self._posts.add(post)
        post.add_done_callback(self._posts.discard)

    async def close(self) -> None:
        await asyncio.gather(*self._posts)


def _of_zero_reads(audit: Audit, warning: ZeroReadWarning) -> list[str]:
    lines = [
        f"cachewatch: no cache reads for {text.plural(warning.requests, 'request')} in a row"
        f" (app {audit.app}, model {audit.model or 'unknown'})",
        f"Lost so far: {text.plural(warning.lost_tokens, 'token')}, {text.dollars(warning.lost_usd)}",
    ]
    culprit = next((c for c in audit.cache.causes if not (c.deliberate or c.accepted)), None) if audit.cache else None
    if culprit:
        lines.append(f"Cause: {culprit.label}" + (f" at {culprit.place}" if culprit.place else ""))
        if culprit.fix:
            lines.append(f"Fix: {culprit.fix}")
    return lines


def _message(lines: list[str], held_back: int) -> str:
    if held_back:
        lines.append(f"The rate limit held back {text.plural(held_back, 'earlier warning')}; see the log.")
    # Slack reads <...> as a mention or a link even where formatting is off, and asks for these three entities.
    return "\n".join(html.escape(text.printable(line), quote=False) for line in lines)


async def _post(url: str, message: str) -> None:
    payload = {"text": message, "mrkdwn": False, "unfurl_links": False}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=POST_TIMEOUT_S), trust_env=True) as session,
            session.post(url, json=payload, allow_redirects=False) as reply,
        ):
            if reply.status >= 300:
                log.warning("webhook_failed", status=reply.status)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        # The URL is a secret, and the text of these errors quotes it.
        log.warning("webhook_failed", error=type(error).__name__)
