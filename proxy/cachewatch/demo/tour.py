"""The demo from start to end: the scripted agent, through the real proxy, to the simulated provider."""

import asyncio
import signal
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from cachewatch.config import Config
from cachewatch.demo.agent import FIXED_APP, broken_run, fixed_run, long_run
from cachewatch.demo.comparison import print_results
from cachewatch.demo.provider import SimulatedProvider
from cachewatch.demo.traffic import send
from cachewatch.errors import UserError
from cachewatch.records import Audit, FindingNews
from cachewatch.service.service import Service

FREE_PORT = "127.0.0.1:0"
SLOWNESS = 0.03
"""Enough for a miss to be visibly slower than a hit, and for the whole demo to wait about a second."""


async def run_demo(console: Console, admin_listen: str | None, keep_serving: bool) -> None:
    """Reads none of the user's settings and keeps its history in a temporary folder, so nothing real is touched."""
    async with AsyncExitStack() as parts:
        task = asyncio.current_task()
        assert task
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        folder = Path(parts.enter_context(TemporaryDirectory(prefix="cachewatch-demo-")))
        provider = await parts.enter_async_context(SimulatedProvider(slowness=SLOWNESS))
        audits: list[Audit] = []
        news: list[FindingNews] = []

        async def start(admin_address: str) -> Service:
            # Never the usual relay port: a real agent that points there would get simulated replies.
            config = Config(listen=FREE_PORT, admin_listen=admin_address, upstream=provider.url, data_dir=folder)
            proxy = Service(config, audits.append, log_file=folder / "log", on_finding=news.append)
            return await parts.enter_async_context(proxy)

        try:
            service = await start(admin_listen or (Config().admin_listen if keep_serving else FREE_PORT))
        except UserError:
            if admin_listen:
                raise
            service = await start(FREE_PORT)

        console.print("A scripted agent calls a simulated provider through the real proxy.")
        # One app keeps its clock, so that the page has an open finding beside the fixed one.
        for requests in (broken_run(), broken_run(app=FIXED_APP), fixed_run(), long_run()):
            await send(service.url, requests)
        await service.drain()
        print_results(audits, news, console)

        if keep_serving:
            token = f" (token {service.generated_token})" if service.generated_token else ""
            console.print(f"\nSee it all at {service.admin_url}/{token} until you press Ctrl-C.", soft_wrap=True)
            await asyncio.Event().wait()
