"""The replays of a report, kept in the history. They take most of its time, and most conversations are over."""

from collections.abc import Iterable

import msgspec
from xxhash import xxh3_64_hexdigest

from cachewatch import __version__
from cachewatch.config import WhatIf
from cachewatch.databases import Database
from cachewatch.history import scanned
from cachewatch.history.conversations import Replay
from cachewatch.history.reader import Reader, StoredConversation
from cachewatch.reports.replays import ReplayedConversation, replay_each
from cachewatch.summary.tally import Tally


def replay_or_recall(
    db: Database,
    reader: Reader,
    costliest: Iterable[StoredConversation],
    tally: Tally,
    settings: WhatIf,
    most_rounds: int,
) -> list[ReplayedConversation]:
    """As `replay_each`. `db` is the reader's history, open for writing."""
    in_common = ascii((__version__, settings.model_dump_json(), sorted(tally.main.called_tools)))
    known = _recalled(db)
    used: dict[str, Replay] = {}
    parts, rounds = [], 0
    for stored in costliest:
        if rounds >= most_rounds:
            break
        own = stored.id, stored.tally.audited, stored.tally.last_seen, reader.lent_pieces(stored.id)
        key = xxh3_64_hexdigest(f"{in_common} {own}".encode())
        used[key] = known.get(key) or replay_each(reader, [stored], tally, settings, most_rounds)[0].replay
        parts.append(ReplayedConversation(stored, used[key]))
        rounds += stored.tally.audited
    if used.keys() - known.keys():
        scanned.keep_replays(db, msgspec.msgpack.encode(used))
    return parts


def _recalled(db: Database) -> dict[str, Replay]:
    try:
        return msgspec.msgpack.decode(scanned.recall_replays(db), type=dict[str, Replay])
    except msgspec.DecodeError:
        return {}  # There are none yet, or they are another version's.
