"""Knows two accounts for one call where the provider's id of the reply cannot.

Some transcripts and emitters record no id, and some gateways make up their own. Two accounts are then of one call if
they came by different ways, at about the same time, with the very same token counts. Two ids of the provider that
differ always mean two calls, and so do two accounts that came the same way: an agent may well repeat itself.

Sources often differ on the output of a stream, above all of one that was cut. So within one session of a coding agent,
whose prompts grow, the counts of the prompt are enough. There, two records of telemetry are also of one call if just
one has an id. An app may send many prompts of one size in a session, so this does not hold for it.

Whoever counts a call keeps its *marks*, and leaves out a call if it has one of the *marks of its twins*. Say the relay
counts `msg_1`, and marks "relayed (4940, 4530, 40) 2996666". LiteLLM then logs `chatcmpl-f75de2d6-…` with those counts.
That id is made up, so the mark is among those of its twins.
"""

import re
from typing import get_args

from cachewatch.apis.clients import PROGRAMS
from cachewatch.records import Audit
from cachewatch.vocabulary import Via

PERIOD_S = 600
"""Two accounts of one call differ in their times by its duration at most."""

_MADE_UP_ID = re.compile(r"chatcmpl-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|aitxt-\w+")
"""By LiteLLM where it translates a reply, and by the Vercel AI SDK where a reply has none."""
_WAYS: tuple[Via, ...] = get_args(Via)
_RELAYED = "relayed"
"""Histories hold this mark for each call of the relay, whatever its id."""


def marks_of(audit: Audit) -> list[str]:
    is_named = _has_providers_id(audit)
    kinds = [_kind(audit.via, is_named)]
    if audit.via == "relay" and not is_named:
        kinds.append(_RELAYED)
    return _marks(audit, kinds, periods_later=(0,)) + _marks_in_session(audit, kinds[:1])


def marks_of_twins(audit: Audit) -> list[str]:
    others = [via for via in _WAYS if via != audit.via]
    kinds = [_kind(via, is_named=False) for via in others]
    is_named = _has_providers_id(audit)
    if not is_named:
        kinds += [_kind(via, is_named=True) for via in others]
    own_way = [_kind(audit.via, not is_named)] if audit.via == "telemetry" else []
    return _marks(audit, kinds, periods_later=(0, -1, 1)) + _marks_in_session(audit, kinds + own_way)


def _has_providers_id(audit: Audit) -> bool:
    return bool(audit.reply_id and not _MADE_UP_ID.fullmatch(audit.reply_id))


def _kind(via: Via, is_named: bool) -> str:
    if not is_named:
        return f"unnamed by {via}"
    return _RELAYED if via == "relay" else f"named by {via}"


def _marks(audit: Audit, kinds: list[str], periods_later: tuple[int, ...]) -> list[str]:
    if audit.usage is None:
        return []
    counts = str((audit.usage.input_total, audit.usage.cache_read, audit.usage.output))
    period = int((audit.time or 0) // PERIOD_S)
    return [f"{kind} {counts} {period + later}" for kind in kinds for later in periods_later]


def _marks_in_session(audit: Audit, kinds: list[str]) -> list[str]:
    if audit.usage is None or not audit.session or audit.client not in PROGRAMS:
        return []
    return [f"{kind} {(audit.usage.input_total, audit.usage.cache_read)} in {audit.session}" for kind in kinds]
