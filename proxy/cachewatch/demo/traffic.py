"""Sends the scripted agent's requests to a proxy."""

import asyncio
from collections.abc import Iterable
from itertools import count

import aiohttp

from cachewatch.demo.agent import ScriptedRequest, broken_run, fixed_run, long_run
from cachewatch.demo.provider import SimulatedProvider
from cachewatch.errors import UserError

PAUSE_S = 0.5
LONG_RUN_EVERY = 4
"""The long run is thirty times the size of the others, and would drown them in a chart if it came as often."""


async def send(base_url: str, requests: Iterable[ScriptedRequest], pause_s: float = 0) -> None:
    """Each request waits for the whole of the reply before it, as an agent does."""
    async with aiohttp.ClientSession() as session:
        for request in requests:
            try:
                async with session.post(f"{base_url}/v1/messages", json=request.body, headers=request.headers) as reply:
                    answer = await reply.text(errors="replace")
            except (aiohttp.ClientError, TimeoutError) as error:
                raise UserError(f"cannot send demo traffic to {base_url}: {str(error) or 'timed out'}") from None
            if reply.status != 200:
                raise UserError(
                    f"{base_url} answered {reply.status}; does it lead to the simulated provider? {answer:.300}"
                )
            await asyncio.sleep(pause_s)


async def keep_sending(base_url: str, provider_listen: str) -> None:
    """Serves the simulated provider and plays the runs for ever, at a life-like pace, through someone else's proxy."""
    async with SimulatedProvider(provider_listen, slowness=1):
        for cycle in count():
            await send(base_url, broken_run(cycle + 1), PAUSE_S)
            await send(base_url, fixed_run(cycle + 1), PAUSE_S)
            if cycle % LONG_RUN_EVERY == 0:
                await send(base_url, long_run(cycle + 1), PAUSE_S)
