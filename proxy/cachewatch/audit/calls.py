"""What only a Call needs: its reading and, where its prompt was not recorded, the call that it continues."""

from dataclasses import replace

from msgspec import structs
from xxhash import xxh3_64_hexdigest

from cachewatch.apis.call import Call
from cachewatch.apis.identity import Identity, read_identity
from cachewatch.apis.prompt import Prompt, Unrecorded, parameters
from cachewatch.apis.registry import APIS_BY_NAME
from cachewatch.apis.reply import Events, Usage
from cachewatch.apis.request import ParseMemory, RequestBody
from cachewatch.audit.reading import Address, Reading, reply_slots_of
from cachewatch.conversations.index import Index, Notes, Tracked
from cachewatch.conversations.threads import continued_by, fork_key, keys_before
from cachewatch.errors import OverLimit, Unparsed
from cachewatch.records import Audit
from cachewatch.vocabulary import hides_reads

_NO_REQUEST = RequestBody(b"{}", {}, "", ParseMemory())
_NO_EVENTS = Events(b"")
_ALL: frozenset[Unrecorded] = frozenset({"markers", "tools", "system"})


def id_of(call: Call) -> str:
    named = call.reply.id or call.key or (call.time, call.app, call.identity.session, call.model, call.reply.usage)
    return id_of_key(named)


def id_of_key(key: object) -> str:
    return xxh3_64_hexdigest(ascii(key).encode())


def audit_about(call: Call, store_user: bool) -> Audit:
    """What is known of a call before its prompt is read."""
    return structs.replace(
        Audit.about(call.envelope()),
        id=id_of(call),
        via=call.via,
        reply_id=call.reply.id or None,
        session=call.identity.session or None,
        client=call.identity.client or None,
        trace_id=call.trace_id,
        user=call.user if store_user else None,
        omitted=call.omitted,
    )


def address_of_call(call: Call) -> Address:
    return Address(APIS_BY_NAME[call.api], call.host, "", call.origin)


def can_be_chained(call: Call) -> bool:
    """Whether usage alone can judge it."""
    usage, identity = call.reply.usage, call.identity
    return (
        not call.request and usage is not None and usage.input_total > 0 and bool(identity.thread or identity.session)
    )


def read_without_request(call: Call) -> Reading:
    settings = parameters(call.settings)
    prompt = Prompt([], call.model, settings, unrecorded=_ALL, stands_in=True, hints=call.hints, interim=call.interim)
    return _reading(call, _NO_REQUEST, call.identity, prompt)


def read_call(call: Call, memory: ParseMemory, limit_bytes: int) -> Reading:
    if len(call.request) > limit_bytes:
        raise OverLimit(f"a prompt is larger than limits.body_bytes ({limit_bytes:,})")
    if not call.request:
        raise Unparsed("its prompt was not recorded")
    api = APIS_BY_NAME[call.api]
    request = api.request(call.request, call.headers, "", memory)
    prompt = structs.replace(api.read_prompt(request), unrecorded=call.unrecorded, interim=call.interim)
    identity = replace(call.identity, client=call.identity.client or read_identity(request).client)
    reading = _reading(call, request, identity, prompt)
    return structs.replace(reading, reply_slots=reply_slots_of(api, prompt, call.reply, memory))


def _reading(call: Call, request: RequestBody, identity: Identity, prompt: Prompt) -> Reading:
    return Reading(
        exchange=call.envelope(),
        api=APIS_BY_NAME[call.api],
        host=call.host,
        origin=call.origin,
        requested_model=call.model,
        request=request,
        identity=identity,
        prompt=structs.replace(prompt, source_hides_reads=hides_reads(call.omitted)),
        reply=call.reply,
        events=_NO_EVENTS,
        reply_slots=[],
    )


def call_before(index: Index[Notes], call: Call, usage: Usage, model: str) -> Tracked[Notes] | None:
    keys = keys_before(call, model, usage)
    for candidates in (index.at_hand(keys), index.anywhere(keys)):
        if found := continued_by(candidates, call, model, usage):
            return found
    return None


def forked_from(index: Index[Notes], call: Call) -> Tracked[Notes] | None:
    if not call.forks:
        return None
    key = fork_key((call.source, call.app), call.identity.parent)
    return next(index.anywhere([key]), None)
