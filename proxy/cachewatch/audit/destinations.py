"""Which rules apply to a request, and what its reply teaches about the server."""

import dataclasses

from msgspec.structs import replace

from cachewatch.audit.reading import Reading
from cachewatch.cache.rules import Destination, Rulebook, Rules
from cachewatch.cache.servers import Server
from cachewatch.config import Config
from cachewatch.conversations.keys import key_of
from cachewatch.conversations.round import Round
from cachewatch.diagnosis.verdict import Inquiry
from cachewatch.lru import Lru
from cachewatch.prices.catalogue import find_listing
from cachewatch.records import Record
from cachewatch.sketches.store import SketchStore
from cachewatch.text import name

MAX_SERVERS = 1000
MAX_PATH_CHARS = 500


class Upstream(Record, frozen=True):
    destination: Destination
    server: Server
    rules: Rules


class KnownUpstreams:
    def __init__(self, config: Config, store: SketchStore) -> None:
        self._store = store
        self.rulebook = Rulebook(config)
        self._servers: Lru[int, Server] = Lru(MAX_SERVERS)

    def with_real_model(self, reading: Reading) -> Reading:
        """A gateway answers under its alias, and may name the model in a header."""
        rules = self.rulebook.rules(_destination(reading, marked=False))
        for header in rules.model_headers:
            if model := name(reading.exchange.response_headers.get(header)):
                return replace(reading, reply=dataclasses.replace(reading.reply, model=model))
        return reading

    def of(self, reading: Reading) -> Upstream:
        server = self._server(reading)
        if reading.reply.usage and reading.reply.usage.reports_cache:
            server.reports_cache = True
        destination = _destination(reading, marked=reading.prompt.is_marked or bool(server.takes_markers))
        return Upstream(destination, server, self.rulebook.rules(destination, server.learnt()))

    def _server(self, reading: Reading) -> Server:
        key = key_of(reading.exchange.source, reading.host, reading.api.name, reading.model, reading.reply.served_by)
        server = self._servers.get(key)
        if server is None:
            server = self._servers.setdefault(key, self._store.get("servers", key, Server) or Server())
        self._store.put("servers", key, server)
        return server

    def learn(self, upstream: Upstream, inquiry: Inquiry) -> Inquiry:
        """Returns the inquiry under the minimum and the block size as they are known with this reply."""
        new, server, usage = inquiry.new, upstream.server, inquiry.new.reply.usage
        if usage is None or usage.summed or not server.reports_cache or not upstream.rules.learns:
            return inquiry
        if "markers" not in new.prompt.unrecorded:
            server.observe_markers(usage, _marked_tokens(new))
        _observe_billing_line(server, inquiry, usage.cache_read)
        if new.rules.needs_markers:
            return inquiry
        listed = self.rulebook.rules(upstream.destination)
        server.observe_read(inquiry.lookup.tokens, usage.cache_read, listed.min_tokens)
        rules = self.rulebook.rules(upstream.destination, server.learnt())
        if rules is new.rules or rules.caching != new.rules.caching:
            return inquiry
        return replace(inquiry, new=replace(new, rules=rules))


def _destination(reading: Reading, marked: bool) -> Destination:
    path, provider = reading.request.path[:MAX_PATH_CHARS], reading.reply.served_by
    names = reading.model, reading.requested_model
    listing = find_listing(reading.origin, *names)
    predecessor = (listing.assumed_from or "") if listing else ""
    return Destination(*names, reading.host, path, reading.api.name, provider, marked, predecessor)


def _marked_tokens(new: Round) -> int:
    """As the request states it, whether or not the rules say that markers count."""
    if new.prompt.automatic_breakpoint_s is not None:
        return new.layout.prompt_tokens
    for blocks in range(len(new.slots), 0, -1):
        if new.slots[blocks - 1].breakpoint_s is not None:
            return new.layout.edges[blocks]
    return 0


def _observe_billing_line(server: Server, inquiry: Inquiry, read_tokens: int) -> None:
    if inquiry.previous is None:
        return
    changes = inquiry.previous.comparison.changes
    if len(changes) == 1 and changes[0].block and changes[0].block.form == "billing":
        server.strips_billing_line.vote(read_tokens >= changes[0].offset + inquiry.new.rules.min_tokens)
