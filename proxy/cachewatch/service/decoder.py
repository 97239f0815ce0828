"""The process that decodes telemetry and holds its calls. It answers each order with one message.

It is apart from the audit worker, so that an exporter gets its answer while the audit is busy, and so that a prompt
which costs the worker its life takes no held call with it.
"""

import pickle
import time
from collections.abc import Iterator
from dataclasses import replace
from http import HTTPStatus

from cachewatch.apis.call import Call
from cachewatch.errors import NotAuditable, OverLimit
from cachewatch.service import messages
from cachewatch.service.channel import Channel, run_child
from cachewatch.service.messages import ENTRY_OVERHEAD_BYTES, Batch, Collect, Collected, Decoded, PackedCall
from cachewatch.telemetry import bodies
from cachewatch.telemetry.intake import Intake
from cachewatch.telemetry.settings import Settings

IDLE_S = 60.0
"""No order comes while no call is held, and the prompts that wait for a span must still go in time."""
FULL = "the audit has fallen behind, and ingest.memory_bytes are taken; send it again later"


def _decode(intake: Intake, batch: Batch, body: bytes, limit_bytes: int) -> Decoded:
    if intake.is_full:
        return Decoded(HTTPStatus.TOO_MANY_REQUESTS, FULL, {}, intake.held_calls)
    try:
        entries = bodies.entries_in(bodies.Post(*batch.post), body, limit_bytes)
    except NotAuditable as error:
        status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE if isinstance(error, OverLimit) else HTTPStatus.BAD_REQUEST
        return Decoded(status, str(error), {}, intake.held_calls)
    receipt = intake.add(entries, time.monotonic())
    return Decoded(
        HTTPStatus.OK,
        receipt.problem,
        {str(fate): records for fate, records in receipt.fates.items()},
        intake.held_calls,
    )


def _collect(intake: Intake, order: Collect) -> Collected:
    calls = intake.flush() if order.everything else intake.due(time.monotonic())
    return Collected(list(_packed(calls, order.room_bytes)), intake.held_calls)


def _packed(calls: Iterator[Call], room_bytes: int) -> Iterator[PackedCall]:
    """The last one may overrun the room, or a large call would never leave."""
    while room_bytes > 0 and (call := next(calls, None)):
        packed = PackedCall(call.envelope(), call.request, pickle.dumps(replace(call, request=b"")))
        room_bytes -= ENTRY_OVERHEAD_BYTES + len(packed.request) + len(packed.rest)
        yield packed


def _work(channel: Channel) -> None:
    settings: Settings = pickle.loads(channel.read_frame())
    intake = Intake(settings)
    while True:
        while not channel.has_more(IDLE_S):
            intake.expire(time.monotonic())
        order = messages.decode_ingest_order(channel.read_frame())
        if isinstance(order, Batch):
            channel.send(_decode(intake, order, channel.read(order.body_bytes), settings.body_bytes))
        else:
            channel.send(_collect(intake, order))


if __name__ == "__main__":
    run_child(_work)
