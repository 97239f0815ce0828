"""Runs real servers on loopback, and waits for them."""

import asyncio
import socket
import subprocess
import time
from contextlib import contextmanager

import aiohttp
import pytest

PATIENCE_S = 90


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def running(*command, **options):
    """Its output goes to pytest's capture, which shows it when a test fails."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


async def eventually(what, check):
    """The first true result of `await check()`. A server that is still starting counts as false."""
    deadline = asyncio.get_running_loop().time() + PATIENCE_S
    while asyncio.get_running_loop().time() < deadline:
        try:
            if result := await check():
                return result
        except aiohttp.ClientError:
            pass
        await asyncio.sleep(0.1)
    pytest.fail(f"gave up waiting for {what}")


async def get_json(url, **params):
    async with aiohttp.request("GET", url, params=params, raise_for_status=True) as reply:
        return await reply.json()


def wait_until(condition):
    """For a test that has no event loop."""
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
