"""The replays of a report, kept in the history. They take most of its time, and hold until something is added."""

import sqlite3
from collections.abc import Iterable

import msgspec
from xxhash import xxh3_64_hexdigest

from cachewatch import __version__
from cachewatch.config import WhatIf
from cachewatch.history import scanned
from cachewatch.history.conversations import Replay
from cachewatch.history.reader import Reader, StoredConversation
from cachewatch.reports.replays import Replayed, replay_each
from cachewatch.summary.tally import Tally


def replay_or_recall(
    db: sqlite3.Connection,
    reader: Reader,
    costliest: Iterable[StoredConversation],
    tally: Tally,
    settings: WhatIf,
    most_rounds: int,
) -> list[Replayed]:
    """As `replay_each`. `db` is the reader's history, open for writing."""
    conversations = list(costliest)
    ids, tools = [stored.id for stored in conversations], sorted(tally.main.called_tools)
    depends_on = __version__, reader.revision(), ids, tools, settings.model_dump_json(), most_rounds
    key = xxh3_64_hexdigest(ascii(depends_on).encode())
    if packed := scanned.recall_replays(db, key):
        return list(map(Replayed, conversations, msgspec.msgpack.decode(packed, type=list[Replay])))
    parts = replay_each(reader, conversations, tally, settings, most_rounds)
    scanned.keep_replays(db, key, msgspec.msgpack.encode([part.replay for part in parts]))
    return parts
