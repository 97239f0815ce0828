"""One `cachewatch run`: a private proxy for the life of one command, and the tally of what passed through it."""

import asyncio
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from cachewatch.config import Config
from cachewatch.history.database import history_path
from cachewatch.launch.child import run_child
from cachewatch.launch.plan import Plan
from cachewatch.service.service import Service
from cachewatch.source.finder import SourceFinder
from cachewatch.summary.observed import Observed

KEPT_LOGS = 20
STRAGGLER_GRACE_S = 5
"""Requests that outlive the command belong to something that it left running; the shell should not wait for them."""


class SessionEnd(NamedTuple):
    status: int
    observed: Observed
    problems: list[str]
    """With the history or the recording. They are in the log too, which nobody reads after a run that looked fine."""


async def run_session(
    plan: Plan, app: str, log_file: Path, say: Callable[[str], None], source: Path | None = None
) -> SessionEnd:
    def new_finder() -> SourceFinder | None:
        """The page and the closing summary search from different threads, so each has its own."""
        return SourceFinder(source, left_out=filter(None, (log_file, plan.config.record))) if source else None

    config, observed = plan.config, Observed()
    observed.excerpts.finder = new_finder()
    grace_s = min(config.relay.shutdown_grace_s, STRAGGLER_GRACE_S)
    relay = config.relay.model_copy(
        update={"shutdown_grace_s": grace_s, "ca_bundle": plan.ca_bundle or config.relay.ca_bundle}
    )
    config = config.model_copy(update={"upstreams": config.upstreams | plan.upstreams, "relay": relay})
    # The relay reads its forward proxy from our own environment. The command's is a copy that was made before.
    os.environ.update(plan.relay_variables)
    session = asyncio.current_task()
    assert session
    status = None
    try:
        async with Service(
            config, observed.add, log_file=log_file, finder=new_finder(), on_finding=observed.add_news
        ) as service:
            token = f" (token {service.generated_token})" if service.generated_token else ""
            say(f"live page at {service.admin_url}{token}, log in {log_file}")
            proxy_url = f"{service.url}/app/{quote(app, safe='', errors='replace')}"
            plan.write_files(proxy_url)
            status = await run_child(plan.child_command(proxy_url), plan.child_environ(proxy_url), session.cancel)
    except asyncio.CancelledError:
        if status is None:
            raise
    return SessionEnd(status, observed, service.problems)


def new_log_file(config: Config, say: Callable[[str], None]) -> Path:
    """A file in the data folder, where only the newest logs are kept. A full disk must not keep the command back."""
    if not config.history.enabled:
        return Path(os.devnull)
    folder = history_path(config).parent / "logs"
    path = folder / f"run-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.getpid()}.log"
    try:
        for each in (folder.parent, folder):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
        for old in sorted(folder.glob("run-????????T??????Z-*.log"))[: 1 - KEPT_LOGS]:
            old.unlink(missing_ok=True)
        path.touch(mode=0o600)
    except OSError as error:
        say(f"cannot write a log in {folder}: {error.strerror}; going on without one")
        return Path(os.devnull)
    return path
