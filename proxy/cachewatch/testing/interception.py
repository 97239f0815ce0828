"""Wraps `send` on the clients of httpx and httpx2, which lies above every transport, mock and cassette.

The caller gets the library's own response. A stream is copied chunk by chunk as the caller reads it, never ahead.
"""

import functools
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from cachewatch.apis.registry import find_api
from cachewatch.testing.calls import InterceptedCall, content_of

LIBRARIES = ("httpx", "httpx2")

Send = Callable[..., Any]

_patching = threading.Lock()
_retired: dict[Send, Send] = {}
"""Wrappers that have stopped but lie under a later one, each with what it wraps."""


class Interception:
    """Sees the calls of every thread and task of the process, also those of clients that exist already."""

    def __init__(self) -> None:
        self.calls: list[InterceptedCall] = []
        self._installed: list[tuple[Any, Send, Send]] = []

    def start(self) -> None:
        with _patching:
            if self._installed:
                return
            for library in _libraries():
                for client, wrap in ((library.Client, self._wrap_sync), (library.AsyncClient, self._wrap_async)):
                    send = client.send
                    client.send = wrapper = functools.wraps(send)(wrap(send, library))
                    self._installed.append((client, wrapper, send))

    def stop(self) -> None:
        """Watches may end in any order. A wrapper that cannot be taken off yet only passes calls on."""
        with _patching:
            installed, self._installed = self._installed, []
            for client, wrapper, send in installed:
                _retired[wrapper] = send
                while client.send in _retired:
                    client.send = _retired.pop(client.send)

    def _begin(self, request: Any) -> InterceptedCall | None:
        if not self._installed or request.method != "POST" or find_api(request.url.path) is None:
            return None
        call = InterceptedCall(request)
        self.calls.append(call)
        return call

    def _wrap_sync(self, send: Send, library: ModuleType) -> Send:
        def watched_send(client: Any, request: Any, *args: Any, **options: Any) -> Any:
            call = self._begin(request)
            response = send(client, request, *args, **options)
            if call:
                _follow(call, response, _SyncCopy, library.SyncByteStream)
            return response

        return watched_send

    def _wrap_async(self, send: Send, library: ModuleType) -> Send:
        async def watched_send(client: Any, request: Any, *args: Any, **options: Any) -> Any:
            call = self._begin(request)
            response = await send(client, request, *args, **options)
            if call:
                _follow(call, response, _AsyncCopy, library.AsyncByteStream)
            return response

        return watched_send


def _libraries() -> list[ModuleType]:
    """One of them may be an alias of the other."""
    by_client = {}
    for name in LIBRARIES:
        with suppress(ImportError):
            library = import_module(name)
            by_client[library.Client] = library
    return list(by_client.values())


def _follow(call: InterceptedCall, response: Any, copy: type, stream_type: type) -> None:
    call.answer(response)
    body = content_of(response)
    if body is None:
        response.stream = _as_stream_of(copy, stream_type)(response.stream, call)
    else:
        call.add_decoded(body)


@functools.cache
def _as_stream_of(copy: type, stream_type: type) -> type:
    """Each library insists on its own base class."""
    return type(copy.__name__, (copy, stream_type), {})


class _Copy:
    def __init__(self, stream: Any, call: InterceptedCall) -> None:
        self._stream, self._call = stream, call

    def __getattr__(self, name: str) -> Any:
        """httpx2 keeps a response's `elapsed` on its stream."""
        return getattr(self._stream, name)


class _SyncCopy(_Copy):
    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._call.add(chunk)
                yield chunk
        except Exception:
            self._call.end("upstream_abort")
            raise
        self._call.end("complete")

    def close(self) -> None:
        self._stream.close()


class _AsyncCopy(_Copy):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        try:
            async for chunk in chunks:
                self._call.add(chunk)
                yield chunk
        except Exception:
            self._call.end("upstream_abort")
            raise
        finally:
            if isinstance(chunks, AsyncGenerator):
                await chunks.aclose()
        self._call.end("complete")

    async def aclose(self) -> None:
        await self._stream.aclose()
