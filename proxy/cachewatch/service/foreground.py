"""Runs the service until a signal says to stop."""

import asyncio
import signal

import structlog

from cachewatch.config import Config
from cachewatch.service.service import Service

log = structlog.get_logger()


async def serve_until_signalled(config: Config) -> int:
    """The first SIGINT or SIGTERM stops gently, a second at once. Returns the exit status."""
    stop = asyncio.Event()
    serving = asyncio.create_task(_serve(config, stop))

    def on_signal() -> None:
        if stop.is_set():
            serving.cancel()
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    await asyncio.wait([serving])
    if serving.cancelled():
        return 1
    serving.result()
    return 0


async def _serve(config: Config, stop: asyncio.Event) -> None:
    async with Service(config) as service:
        ingest = {"ingest_url": service.ingest_url} if service.ingest_url else {}
        log.info("listening", url=service.url, admin_url=service.admin_url, **ingest)
        for route in service.routes:
            base_url = service.url if config.upstream else f"{service.url}/{route.name}"
            log.info("route", base_url=base_url, upstream=route.origin)
        if service.generated_token:
            log.info("admin_token", token=service.generated_token, note="the web page and API ask for this token")
        await stop.wait()
        log.info("stopping", note="open requests may finish; signal again to stop at once")
