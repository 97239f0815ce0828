"""Whom the relay trusts, and how it reads the last records of a connection that the event loop has given up."""

import ssl
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from cachewatch.config import Relay
from cachewatch.errors import UserError

RECORD_BYTES = 2**14

_incoming: WeakKeyDictionary[ssl.SSLObject, ssl.MemoryBIO] = WeakKeyDictionary()


class _Context(ssl.SSLContext):
    def wrap_bio(self, incoming: ssl.MemoryBIO, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        session = super().wrap_bio(incoming, *args, **kwargs)
        _incoming[session] = incoming
        return session


def client_context(settings: Relay) -> ssl.SSLContext:
    # Not VERIFY_X509_STRICT, the default from Python 3.13 on: it rejects the roots of many TLS-inspecting gateways.
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_default_certs()
    context.set_alpn_protocols(["http/1.1"])
    if settings.ca_bundle:
        try:
            context.load_verify_locations(settings.ca_bundle)
        except OSError:
            raise UserError(f"relay.ca_bundle: {settings.ca_bundle} is not a readable PEM certificate file") from None
    return context


def decrypted(session: ssl.SSLObject, records: bytearray) -> bytearray:
    """As much as is whole and sound."""
    plain = bytearray()
    with suppress(ssl.SSLError, KeyError):
        _incoming[session].write(records)
        while chunk := session.read(RECORD_BYTES):
            plain += chunk
    return plain
