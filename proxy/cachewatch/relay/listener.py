"""Binds an aiohttp application to an address."""

import os

from aiohttp import web
from yarl import URL

from cachewatch.config import split_address
from cachewatch.errors import UserError

BACKLOG = 2048
"""A thousand streams may open in the same instant."""


async def listen(runner: web.AppRunner, address: str, option: str) -> str:
    """Starts to accept connections and returns the URL. `option` is the flag that sets this address."""
    host, port = split_address(address)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=BACKLOG).start()
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None) or 0
        reason = os.strerror(code) if code > 0 else "not an address of this machine"
        raise UserError(f"cannot listen on {address}: {reason}; choose another address with {option}") from None
    bound_host, bound_port = runner.addresses[0][:2]
    reachable_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound_host, bound_host)
    return str(URL.build(scheme="http", host=reachable_host, port=bound_port))
