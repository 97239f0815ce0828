"""The decoder's loop, in a thread."""

import asyncio
import pickle
import socket

import pytest

from cachewatch.service import decoder, messages
from cachewatch.service.channel import Channel
from cachewatch.telemetry import scattered
from cachewatch.telemetry.settings import Settings
from tests.support.sockets import until
from tests.support.telemetry import PRIVATE, intake, span


async def test_a_prompt_whose_span_never_comes_goes_while_no_order_arrives(monkeypatch):
    held = intake()
    body = {"event.name": "gen_ai.user.message", "content": PRIVATE}
    held.add([span(0, body, is_event=True, is_log=True, name="gen_ai.user.message")], 0)
    assert held.held_bytes
    monkeypatch.setattr(decoder, "Intake", lambda _: held)
    monkeypatch.setattr(decoder, "IDLE_S", 0.01)
    monkeypatch.setattr(scattered, "MAX_WAIT_S", 0)
    service, child = socket.socketpair()
    with child:
        working = asyncio.create_task(asyncio.to_thread(decoder._work, Channel(child)))
        with service:
            service.sendall(messages.framed(pickle.dumps(Settings(1, 2**20, 2**20, frozenset(), {}))))
            await until(lambda: held.held_bytes == 0)
        with pytest.raises(EOFError):
            await working
