from cachewatch.relay.capture import NO_ROOM, TOO_LARGE, Allowance, BodyCopy
from tests.support.sockets import fetch, reply


def test_a_copy_holds_exactly_the_limit():
    allowance = Allowance(body_bytes=4, total_bytes=100)
    full, over = BodyCopy(allowance), BodyCopy(allowance)
    for copy, chunks in ((full, [b"ab", b"cd"]), (over, [b"ab", b"cde", b"f"])):
        for chunk in chunks:
            copy.add(chunk)
    assert (full.take(), full.loss) == ([b"ab", b"cd"], None)
    assert (over.take(), over.loss) == ([], TOO_LARGE)
    assert allowance.free_bytes == 100


def test_open_copies_share_their_room():
    allowance = Allowance(body_bytes=10, total_bytes=10)
    first, second, third = (BodyCopy(allowance) for _ in range(3))
    first.add(bytes(6))
    second.add(bytes(6))
    first.take()
    third.add(bytes(10))
    assert (first.loss, second.loss, third.loss) == (None, NO_ROOM, None)


def test_the_queue_takes_from_the_same_room_and_a_reply_has_a_reserve():
    allowance = Allowance(body_bytes=100, total_bytes=10, queued_bytes=lambda: 8)
    request, answer = BodyCopy(allowance), BodyCopy(allowance, reserve_bytes=2)
    request.add(bytes(3))
    answer.add(bytes(4))
    assert (request.loss, answer.loss) == (NO_ROOM, None)


async def test_a_reply_past_the_limit_is_forwarded_whole(start_relay, upstream):
    relay = await start_relay(upstream.url, limits={"body_bytes": 100})
    upstream.answer = reply(bytes(101))
    assert (await fetch(relay.url)).body == bytes(101)
    await relay.exchange()
    assert relay.captures[0].loss == TOO_LARGE


async def test_the_exchange_has_identity_but_no_credential(relay, upstream):
    upstream.answer = reply(headers=[("Set-Cookie", "CANARY"), ("Request-Id", "r")])
    for key in ("CANARY-1", "CANARY-2"):
        await fetch(relay.url, f"/v1?key={key}&alt=sse", headers=[("X-Api-Key", key), ("Session-Id", "s\udce9")])
    first, second = await relay.exchange(0), await relay.exchange(1)
    assert "CANARY" not in repr(first)
    assert first.url == f"{upstream.url}/v1?alt=sse"
    assert (first.request_headers["session-id"], first.response_headers["request-id"]) == ("s\\udce9", "r")
    assert first.credential != second.credential
