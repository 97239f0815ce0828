import random

from cachewatch.exchange import Exchange
from cachewatch.relay.capture import Capture
from cachewatch.service.backlog import Backlog

HISTORY = random.Random(0).randbytes(400_000)


def capture(body):
    return Capture(Exchange(url="http://upstream.test/v1/messages"), [body[:1000], body[1000:]], [b"reply"])


async def test_a_burst_of_growing_rounds_fits_where_its_sum_would_not_and_comes_out_whole():
    backlog, bodies = Backlog(6_000_000), [HISTORY[: 200_000 + 2000 * n] + b"]}" for n in range(100)]
    assert [backlog.add(capture(body)) for body in bodies] == [None] * 100
    for body in bodies:
        assert b"".join((await backlog.next_to_send()).chunks[1:]) == body + b"reply"
        backlog.pop_oldest()
    assert backlog.size_bytes == 0


def test_unrelated_bodies_overflow_and_a_dropped_one_leaves_nothing_behind():
    backlog = Backlog(1_050_000)
    losses = [backlog.add(capture(random.Random(n).randbytes(100_000))) for n in range(12)]
    assert [loss and loss.audit.result for loss in losses] == [None] * 10 + ["dropped"] * 2
    assert [loss.is_reply_queued for loss in losses[10:]] == [True, True]
    for _ in range(12):
        backlog.pop_oldest()
    assert backlog.size_bytes == 0
