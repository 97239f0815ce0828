"""One worker process, as the service sees it."""

import asyncio
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import msgspec

from cachewatch.service import messages

# -P keeps the working directory off the import path: `cachewatch run` starts in other people's projects.
COMMAND = (sys.executable, "-P", "-m", "cachewatch.service.worker")
SOCKET_BUFFER_BYTES = 2**20
"""Room for a whole large prompt, so that handing it over takes one write."""
BATCH_BYTES = 2**20
"""The most that is written before other streams get their turn."""
EXIT_TIMEOUT_S = 20
"""Longer than the history waits for a disk that hangs."""


class WorkerProcess:
    def __init__(
        self, process: subprocess.Popen[bytes], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._process, self._reader, self._writer = process, reader, writer

    @classmethod
    async def start(cls, setup: object, command: Sequence[str] = ()) -> "WorkerProcess":
        """`setup` is its first message. Without a command it is the audit worker."""
        ours, theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER_BYTES)
        with theirs:
            reader, writer = await asyncio.open_connection(sock=ours)
            try:
                # Its own process group keeps the terminal's signals away. What it might print, such as a tokenizer's
                # panic, could quote a prompt.
                process = subprocess.Popen(
                    command or COMMAND,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    process_group=0,
                )
            except OSError:
                writer.close()
                raise
        writer.write(messages.framed(pickle.dumps(setup)))
        return cls(process, reader, writer)

    @property
    def pid(self) -> int:
        return self._process.pid

    async def send(self, chunks: Iterable[bytes]) -> None:
        batch, size = [], 0
        for chunk in chunks:
            batch.append(chunk)
            size += len(chunk)
            if size >= BATCH_BYTES:
                await self._write(batch)
                await asyncio.sleep(0)
                batch, size = [], 0
        if batch:
            await self._write(batch)

    async def _write(self, batch: list[bytes]) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.writelines(batch)
        await self._writer.drain()

    async def receive(self) -> messages.WorkerMessage:
        """Raises EOFError or ConnectionError once the worker is gone."""
        (length,) = messages.LENGTH.unpack(await self._reader.readexactly(messages.LENGTH.size))
        return messages.decode_report(await self._reader.readexactly(length))

    async def finish(self, on_message: Callable[[messages.WorkerMessage], None]) -> None:
        """Lets the worker close its files, and hears what it has to say until then."""
        with suppress(TimeoutError, EOFError, OSError, msgspec.DecodeError):
            self._writer.write_eof()
            async with asyncio.timeout(EXIT_TIMEOUT_S):
                while True:
                    on_message(await self.receive())

    async def stop(self) -> int:
        """Returns the exit status."""
        self._writer.transport.abort()
        self._process.kill()
        return await asyncio.to_thread(self._process.wait)
