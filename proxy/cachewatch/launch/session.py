"""One `cachewatch run`: a private proxy for the life of one command, and the tally of what passed through it."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from cachewatch.config import Config
from cachewatch.history.database import history_path
from cachewatch.launch.child import run_child
from cachewatch.launch.plan import Plan
from cachewatch.service.service import Service
from cachewatch.summary.tally import Tally

KEPT_LOGS = 20
STRAGGLER_GRACE_S = 5
"""Requests that outlive the command belong to something that it left running; the shell should not wait for them."""


async def run_session(plan: Plan, app: str, log_file: Path, say: Callable[[str], None]) -> tuple[int, Tally]:
    """Returns the command's exit status and the audits of its requests."""
    config, tally = plan.config, Tally()
    grace_s = min(config.relay.shutdown_grace_s, STRAGGLER_GRACE_S)
    config = config.model_copy(
        update={
            "upstreams": config.upstreams | plan.upstreams,
            "relay": config.relay.model_copy(update={"shutdown_grace_s": grace_s}),
        }
    )
    session = asyncio.current_task()
    assert session
    status = None
    try:
        async with Service(config, tally.add, log_file=log_file) as service:
            token = f" (token {service.generated_token})" if service.generated_token else ""
            say(f"live page at {service.admin_url}{token}, log in {log_file}")
            proxy_url = f"{service.url}/app/{quote(app, safe='', errors='replace')}"
            status = await run_child(plan.child_command(proxy_url), plan.child_environ(proxy_url), session.cancel)
    except asyncio.CancelledError:
        if status is None:
            raise
    return status, tally


def new_log_file(config: Config) -> Path:
    """A name in the data folder, where only the newest logs are kept."""
    folder = history_path(config).parent / "logs"
    with suppress(OSError):
        for old in sorted(folder.glob("run-????????T??????Z-*.log"))[: 1 - KEPT_LOGS]:
            old.unlink()
    return folder / f"run-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.getpid()}.log"
