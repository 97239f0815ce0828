"""An HTTP server and client that work on bare sockets, so that a test sees and controls every byte."""

import asyncio
import socket
import struct
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

PATIENCE_S = 30
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
STREAM_END = b"0\r\n\r\n"


@dataclass
class Message:
    line: str
    headers: list
    body: bytes = b""

    @property
    def target(self):
        return self.line.split()[1]

    @property
    def status(self):
        return int(self.line.split()[1])

    def header(self, name):
        return next((value for key, value in self.headers if key.lower() == name), None)


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def encoded(line, headers, body):
    lines = [line, *(f"{name}: {value}" for name, value in headers), f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(lines).encode(errors="surrogateescape") + body


def reply(body=b"ok", headers=(), status="200 OK"):
    return encoded(f"HTTP/1.1 {status}", headers, body)


def request(target="/v1/messages", body=b"{}", headers=(), method="POST"):
    return encoded(f"{method} {target} HTTP/1.1", [("Host", "relay"), *headers], body)


class Peer:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def send(self, data):
        self.writer.write(data)
        await self.writer.drain()

    async def head(self):
        text = (await soon(self.reader.readuntil(b"\r\n\r\n"))).decode(errors="surrogateescape")
        line, *fields = text.split("\r\n")[:-2]
        return Message(line, [tuple(field.split(": ", 1)) for field in fields])

    async def chunk(self):
        size = int(await soon(self.reader.readuntil(b"\r\n")), 16)
        return (await self.reader.readexactly(size + 2))[:-2]

    async def body(self, head):
        if head.header("transfer-encoding") != "chunked":
            return await soon(self.reader.readexactly(int(head.header("content-length") or 0)))
        chunks = []
        while data := await self.chunk():
            chunks.append(data)
        return b"".join(chunks)

    async def message(self):
        message = await self.head()
        message.body = await self.body(message)
        return message

    async def rest(self):
        """Whatever arrives until the other side closes."""
        with suppress(ConnectionError):
            return await soon(self.reader.read())
        return b""

    def reset(self):
        self.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.writer.transport.abort()


class Upstream:
    """With `answer` set, gives that reply to every request. Otherwise the test takes each connection by `accept`."""

    def __init__(self, answer=None, ssl=None):
        self.answer, self._ssl = answer, ssl
        self.requests, self.peers = [], []
        self._accepted = asyncio.Queue()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self._ssl, limit=2**20, backlog=2048)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{'https' if self._ssl else 'http'}://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for peer in self.peers:
            peer.writer.transport.abort()

    async def accept(self):
        return await soon(self._accepted.get())

    async def _serve(self, reader, writer):
        peer = Peer(reader, writer)
        self.peers.append(peer)
        if self.answer is None:
            self._accepted.put_nowait(peer)
            return
        with suppress(EOFError, ConnectionError, asyncio.CancelledError):
            while True:
                self.requests.append(await peer.message())
                await peer.send(self.answer(self.requests[-1]) if callable(self.answer) else self.answer)


@asynccontextmanager
async def connect(url):
    address = urlsplit(url)
    peer = Peer(*await asyncio.open_connection(address.hostname, address.port, limit=2**20))
    try:
        yield peer
    finally:
        peer.writer.transport.abort()


async def fetch(url, *args, **kwargs):
    async with connect(url) as client:
        await client.send(request(*args, **kwargs))
        return await client.message()


@asynccontextmanager
async def open_stream(url, upstream, *args):
    """A request whose streamed reply has begun. Gives the client's end and the provider's."""
    async with connect(url) as client:
        await client.send(request(*args))
        provider = await upstream.accept()
        await provider.message()
        await provider.send(STREAM_HEAD)
        await client.head()
        yield client, provider


async def flood_until_blocked(peer, most_mib=256):
    """Sends chunks until the other side stops taking them, and returns the bytes sent. None if it took them all."""
    for sent in range(1, most_mib):
        try:
            await asyncio.wait_for(peer.send(chunk(bytes(2**20))), 0.3)
        except TimeoutError:
            return sent * 2**20
    return None


def soon(awaitable):
    return asyncio.wait_for(awaitable, PATIENCE_S)


async def until(condition):
    async with asyncio.timeout(PATIENCE_S):
        while not (result := condition()):
            await asyncio.sleep(0.01)
    return result
