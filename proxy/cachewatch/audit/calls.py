"""The first stage for a Call, which is what `reading` is for an Exchange."""

from dataclasses import replace

from msgspec import structs
from xxhash import xxh3_64_hexdigest

from cachewatch.apis.call import Call
from cachewatch.apis.identity import read_identity
from cachewatch.apis.registry import APIS
from cachewatch.apis.reply import Events
from cachewatch.apis.request import ParseMemory
from cachewatch.audit.reading import Address, Reading
from cachewatch.errors import OverLimit, Unparsed
from cachewatch.records import Audit

_APIS = {api.name: api for api in APIS}


def audit_about(call: Call, store_user: bool) -> Audit:
    """What is known of a call before its prompt is read."""
    named = call.reply.id or (call.time, call.app, call.identity.session, call.model, call.reply.usage)
    return structs.replace(
        Audit.about(call.envelope()),
        id=xxh3_64_hexdigest(ascii(named).encode()),
        via=call.via,
        reply_id=call.reply.id or None,
        session=call.identity.session or None,
        trace_id=call.trace_id,
        user=call.user if store_user else None,
    )


def address_of_call(call: Call) -> Address:
    return Address(_APIS[call.api], call.host, "", call.origin)


def read_call(call: Call, memory: ParseMemory, limit_bytes: int) -> Reading:
    if len(call.request) > limit_bytes:
        raise OverLimit(f"a prompt is larger than limits.body_bytes ({limit_bytes:,})")
    if not call.request:
        raise Unparsed("its prompt was not recorded")
    api = _APIS[call.api]
    request = api.request(call.request, {}, "", memory)
    prompt = replace(api.read_prompt(request), unrecorded=call.unrecorded)
    identity = replace(call.identity, client=call.identity.client or read_identity(request).client)
    return Reading(
        call.envelope(), api, call.host, call.origin, call.model, request, identity, prompt, call.reply, Events(b""), []
    )
