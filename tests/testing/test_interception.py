"""The caller gets what it would have got without a watch."""

import gzip
from contextlib import contextmanager, suppress

import httpx
import httpx2
import pytest

from cachewatch.testing.interception import Interception

URL = "http://127.0.0.1:9/v1/messages?key=secret"
PLAIN = b'{"usage": {"input_tokens": 5}}'
PACKED = gzip.compress(PLAIN)
CHUNKS = [PACKED[:7], PACKED[7:20], PACKED[20:]]
GZIP = {"content-encoding": "gzip"}

each_library = pytest.mark.parametrize("library", [httpx, httpx2], ids=lambda library: library.__name__)
each_ending = pytest.mark.parametrize("ending", ["complete", "client_abort", "upstream_abort"])


@contextmanager
def intercepting():
    interception = Interception()
    interception.start()
    try:
        yield interception.calls
    finally:
        interception.stop()


def transport_of(library, events, ending):
    class Stream(library.SyncByteStream, library.AsyncByteStream):
        def __iter__(self):
            for chunk in CHUNKS:
                events.append("sent")
                yield chunk
                if ending == "upstream_abort":
                    raise library.ReadError("cut")

        async def __aiter__(self):
            for chunk in self:
                yield chunk

        def close(self):
            events.append("closed")

        async def aclose(self):
            self.close()

    return library.MockTransport(lambda _: library.Response(200, headers=GZIP, stream=Stream()))


def read_sync(library, ending):
    events = []
    client = library.Client(transport=transport_of(library, events, ending))
    try:
        with client.stream("POST", URL, json={}) as response:
            events.append("opened")
            for chunk in response.iter_raw():
                events.append(chunk)
                if ending == "client_abort":
                    break
    except library.ReadError:
        events.append("failed")
    return events, response.num_bytes_downloaded, response.elapsed.total_seconds() > 0


async def read_async(library, ending):
    events = []
    client = library.AsyncClient(transport=transport_of(library, events, ending))
    try:
        async with client.stream("POST", URL, json={}) as response:
            events.append("opened")
            async for chunk in response.aiter_raw():
                events.append(chunk)
                if ending == "client_abort":
                    break
    except library.ReadError:
        events.append("failed")
    return list(events), response.num_bytes_downloaded, response.elapsed.total_seconds() > 0


def check_copy(calls, ending):
    [exchange] = [call.exchange("app", 1) for call in calls]
    assert (exchange.outcome, exchange.response_body) == (ending, PACKED if ending == "complete" else CHUNKS[0])
    assert "secret" not in repr(exchange)


@each_library
@each_ending
def test_a_stream_is_sent_read_and_closed_in_the_same_order(library, ending):
    unwatched = read_sync(library, ending)
    with intercepting() as calls:
        assert read_sync(library, ending) == unwatched
    check_copy(calls, ending)


@each_library
@each_ending
async def test_an_async_stream_is_sent_read_and_closed_in_the_same_order(library, ending):
    unwatched = await read_async(library, ending)
    with intercepting() as calls:
        assert await read_async(library, ending) == unwatched
    check_copy(calls, ending)


@each_library
def test_a_body_that_was_decoded_is_not_called_compressed(library):
    with intercepting() as calls:
        response = library.Client(transport=transport_of(library, [], "complete")).post(URL, json={})
    exchange = calls[0].exchange("app", 1)
    assert response.content == exchange.response_body == PLAIN
    assert ("content-encoding" in response.headers, "content-encoding" in exchange.response_headers) == (True, False)


def test_a_call_that_fails_to_connect_has_no_answer():
    def refuse(_request):
        raise httpx2.ConnectError("refused")

    with intercepting() as calls, suppress(httpx2.ConnectError):
        httpx2.Client(transport=httpx2.MockTransport(refuse)).post(URL, json={})
    assert [call.was_answered for call in calls] == [False]


def test_watches_may_overlap_and_leave_the_clients_as_they_were():
    original, first, second = httpx2.Client.send, Interception(), Interception()
    for step in (first.start, second.start, first.stop, second.stop):
        step()
        read_sync(httpx2, "complete")
    assert (len(first.calls), len(second.calls)) == (2, 2)
    assert httpx2.Client.send is original
